"""A clip's pictures as Review and its exports show them: with their contrast and their facts."""

from contextlib import suppress
from dataclasses import dataclass, replace

from uncomb.app.storage.exports.content import DisplayedPicture
from uncomb.app.workflows.live.captions import caption
from uncomb.app.workflows.live.contrast import FieldSampler, SteadyLevels, measure_covered
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.models.arrays import Mask
from uncomb.models.errors import UncombError
from uncomb.models.restoration.restored import Restored

_FRAMES_IN_A_STEP = 8
"""How far fusion catches up before Review looks whether the user has moved on: about a tenth of a second."""


@dataclass(frozen=True)
class ContrastSetting:
    """The user's change to the automatic contrast. Each part runs from -1 to 1, and 0 changes nothing."""

    brightness: float = 0
    """At 1, the window lies half its width lower."""
    contrast: float = 0
    """At 1, the window is a third as wide, and at -1 three times as wide."""

    def apply(self, picture: DisplayedPicture) -> DisplayedPicture:
        if self == ContrastSetting():
            return picture
        low, high = picture.window
        half = (high - low) / 2 * 3**-self.contrast
        middle = (low + high) / 2 - self.brightness * (high - low) / 2
        return replace(picture, window=(middle - half, middle + half))


class Screen:
    """Sets the contrast of a player's pictures, for one thread at a time. Any thread may `describe`."""

    def __init__(self, player: Player) -> None:
        self.player, self._levels = player, SteadyLevels()
        self._samplers: dict[str | None, FieldSampler] = {}
        self._fields: dict[str | None, Mask | None] = {}
        self._warnings = player.clip.warnings

    def show(self, index: int, treatment: Treatment, playing: bool) -> tuple[DisplayedPicture, bool]:
        """Returns a frame's picture without a long wait, and whether it is final.

        After a jump in a fused clip it is a draft, and each further call for it brings the final one nearer.
        """
        player = self.player
        is_final = player.catch_up(index, treatment, 0 if playing else _FRAMES_IN_A_STEP)
        restored = player.render(index, treatment) if is_final else player.draft(index, treatment, playing)
        return self.display(index, restored, playing), is_final

    def display(self, index: int, restored: Restored, playing: bool) -> DisplayedPicture:
        """Adds the automatic contrast, which while `playing` glides from that of the picture before."""
        header, entry = self.player.clip.header, self.player.clip.entries[index]
        if header.kind == "mosaic":
            brightness = measure_covered(restored.image, header.white_level)
        else:
            brightness = self._sampler(entry.conditions.calibration).measure(
                restored.image, header.white_level
            )
        if not playing:
            self._levels = SteadyLevels()
        low, high = self._levels.follow(brightness, entry.time_s)
        return DisplayedPicture(restored, (low * header.white_level, high * header.white_level))

    def caption(self, restored: Restored) -> str:
        """Returns the words on how one of this clip's pictures was made."""
        header, provenance = self.player.clip.header, restored.provenance
        if header.kind == "mosaic":
            return f"Mosaic, restored by {provenance.method}"
        if header.kind == "snapshot" and header.seen is None and provenance.fuse > 1:
            # Version 1 did not keep the count of frames.
            return f"Restored by {provenance.method}\nFused"
        return caption(provenance)

    def describe(self, index: int) -> str:
        """Returns a few lines on the clip, and on the settings of the frame at `index`."""
        clip = self.player.clip
        conditions = clip.entries[index].conditions
        exposure_ms, light = conditions.camera.exposure_ms, conditions.light_percent
        settings = [
            f"Exposure {exposure_ms:.3g} ms" if exposure_ms else "",
            "" if light is None else f"Light {light:.3g}%",
            f"Channel {conditions.light_channel}" if conditions.light_channel else "",
        ]
        lines = [
            f"{clip.header.started:%d %b %Y, %H:%M:%S}",
            f"{clip.seconds:.1f} s at {clip.frame_rate_hz:.1f} frames/s" if len(clip) > 1 else "",
            " · ".join(filter(None, settings)),
            *(f"▲ {warning}" for warning in self._warnings),
        ]
        return "\n".join(filter(None, lines))

    def field(self, index: int) -> Mask | None:
        """Returns the bundle's mask in a frame that has been displayed, or None if it is not known."""
        return self._fields.get(self.player.clip.entries[index].conditions.calibration)

    def _sampler(self, calibration: str | None) -> FieldSampler:
        if calibration not in self._samplers:
            shape, bundle = self.player.clip.header.shape[:2], None
            # The raw frames can still be shown if the calibration's file is lost.
            with suppress(UncombError):
                bundle = self.player.bundle(calibration)
            mask = self._fields[calibration] = bundle.mask if bundle and bundle.shape == shape else None
            self._samplers[calibration] = FieldSampler(shape, mask)
        return self._samplers[calibration]
