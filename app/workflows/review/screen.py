"""A clip's pictures as Review shows them: with their contrast, their check and their facts."""

from dataclasses import dataclass

from uncomb.app.workflows.live.contrast import SteadyLevels
from uncomb.app.workflows.review.player import Player, Rendered, Treatment


@dataclass(frozen=True, eq=False)
class Still:
    rendered: Rendered
    levels: tuple[float, float]
    disagrees: bool


class Screen:
    """`still` is for one thread at a time. Any thread may `describe`."""

    def __init__(self, player: Player) -> None:
        self.player, self._levels = player, SteadyLevels()
        self._warnings = player.clip.warnings

    def still(self, index: int, treatment: Treatment, playing: bool) -> Still:
        player, white = self.player, self.player.clip.header.white_level
        rendered = player.render(index, treatment, playing)
        if not playing:
            self._levels = SteadyLevels()
        low, high = self._levels.follow(
            player.brightness(index, rendered.image), player.clip.entries[index].time_s
        )
        return Still(rendered, (low * white, high * white), player.disagrees(index, rendered))

    def describe(self, index: int) -> str:
        clip = self.player.clip
        conditions = clip.entries[index].conditions
        exposure_ms, light = conditions.camera.exposure_ms, conditions.light_percent
        settings = [
            f"Exposure {exposure_ms:.3g} ms" if exposure_ms else "",
            "" if light is None else f"Light {light:.3g}%",
        ]
        lines = [
            f"{clip.header.started:%d %b %Y, %H:%M:%S}",
            f"{clip.seconds:.1f} s at {clip.frame_rate_hz:.1f} frames/s" if len(clip) > 1 else "",
            " · ".join(filter(None, settings)),
            *(f"▲ {warning}" for warning in self._warnings),
        ]
        return "\n".join(filter(None, lines))
