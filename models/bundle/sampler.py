"""From a raw frame to one value for each core: the first step of every method that works on cores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uncomb.models.arrays import Floats, Image, Scratch, drop_unused_channels, require_image
from uncomb.models.bundle.bayer import demosaic, find_mosaic, mimics_mosaic
from uncomb.models.bundle.black_level import BlackLevel
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.flat_texture import SampleInFlat
from uncomb.models.bundle.glow import GlowMeter
from uncomb.models.bundle.hot_pixels import LEAST_EXCESS, find_hot_pixels, mend_pixels, near_bundle
from uncomb.models.bundle.layout import CoreLayout
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.posed import BundleTraits, FramePixels, PosedBundle
from uncomb.models.bundle.readout import mean_plane, to_planes
from uncomb.models.bundle.search import PoseSearch
from uncomb.models.bundle.tracking import DriftFit
from uncomb.models.bundle.turning import fit_distortion
from uncomb.models.errors import FrameMismatchError
from uncomb.models.levels import Levels, LevelTracker
from uncomb.models.runtime.backend import grey

__all__ = ["CoreLayout", "CoreSampler", "LocatedFrame"]

_EARLY_INSPECTIONS, _INSPECTION_PERIOD = (16, 64), 256
"""In lit frames. Hot pixels, a mosaic and a sample in the flat last, so few frames are searched for them."""
_TEXTURE_PERIOD = 4
"""Frames this far apart go into the mean that shows a sample in the flat, while there may be one."""
_EXCESS_PER_GRAIN = 7
"""The most by which a sharp spot's top pixel stands out, for its response to the noise filter."""
_SHADING_STEP = 0.2
"""The weight of each frame's evidence on the shading while the probe turns, so that it does not flicker."""


@dataclass(frozen=True)
class LocatedFrame:
    """A frame that fits the calibration."""

    planes: Image
    """(channels, height, width): the frame's pixels, with hot ones mended and a mosaic's colours apart."""
    layout: CoreLayout
    black: Floats
    """(channels,): how far this frame's black level lies above the layout's offsets, in counts."""
    gain: float
    """A factor on the layout's scales. It is 1 unless the black level had to come from the spots alone."""
    noise: float
    """The deviation of one channel's core values."""
    read_share: float
    """The share of that variance which a dark core has too. The rest grows with a core's light."""
    levels: Levels
    sharpness: float | None
    """How sharply the cores' spots peak, over the flat's: 1 in focus, and None if it cannot be told."""
    cores_seen: bool = True
    """False if the frame is too dark to show which probe it is of, or where that lies."""
    glow: float = 0.0
    """The bundle's own light that is taken out, over that in the calibration's background."""

    @property
    def pose(self) -> BundlePose:
        """Where the calibration's pixels, and so the picture's, lie in the frame."""
        return self.layout.pose

    @property
    def drift_px(self) -> tuple[float, float]:
        """How far the bundle's middle lies from its place in the calibration, as (x, y)."""
        return self.layout.drift_px


class CoreSampler:
    """Reads the cores of a clip's frames. It is for one thread at a time, as it remembers the last pose."""

    def __init__(self, bundle: CalibratedBundle, white_level: float | None = None) -> None:
        """`white_level` is the one stated for the frames, if any. The bundle's own is found here."""
        self.bundle, self._traits = bundle, BundleTraits(bundle)
        self.reader = self._traits.reader
        self._levels = LevelTracker(white_level, bundle.white_level)
        self._home = self._posed = PosedBundle(self._traits)
        self._search = PoseSearch(bundle, self.reader)
        self._glow_meter = GlowMeter(bundle) if bundle.has_glow else None
        self._hot_pixels, self._lit_frames = bundle.hot_pixels, 0
        self._planes, self._mean, self._mended = Scratch(), Scratch(), Scratch()
        self._read_ahead: tuple[LocatedFrame, Floats] | None = None
        """Values that `locate` needed itself, which the next call of `values` hands over."""

    def locate(self, frame: Image, *, lend: bool = False) -> LocatedFrame:
        """Finds a frame's levels, pose, glow, noise and sharpness.

        Args:
            frame: (height, width) or (height, width, 3), of the calibration's size and any numeric type.
            lend: Whether the next call may overwrite the result's planes, which is quicker.

        Raises:
            FrameMismatchError: The calibration does not fit the frame.
        """
        pixels = self._unpack(frame, lend)
        located = self._locate(pixels)
        if not located.cores_seen:
            return located
        count = self._lit_frames
        is_due = count in _EARLY_INSPECTIONS or not count % _INSPECTION_PERIOD
        found_hot = is_due and self._inspect(pixels)
        found_sample = not count % _TEXTURE_PERIOD and self._weigh_texture(located, is_due)
        self._lit_frames += 1
        return self._locate(self._unpack(frame, lend)) if found_hot or found_sample else located

    def reset(self) -> None:
        """Forgets the levels and the drift of earlier frames, for the start of another clip.

        What lasts is kept: the sensor's hot pixels, and where the probe was last plugged in.
        """
        self._levels.reset()
        self._home.tracker.reset()
        self._posed.tracker.reset()

    def values(self, located: LocatedFrame) -> Floats:
        """Returns each core's light as (channels, cores), where an empty field lit like the flat is 1."""
        read_ahead, self._read_ahead = self._read_ahead, None
        if read_ahead and read_ahead[0] is located:
            return read_ahead[1]
        layout = located.layout
        values = self.reader.read(located.planes, layout.windows)
        values -= layout.offsets
        values -= located.black[:, None]
        values *= layout.scales
        if located.gain != 1:
            values *= located.gain
        return values

    def _unpack(self, frame: Image, lend: bool) -> FramePixels:
        bundle = self.bundle
        require_image(frame, "frame", FrameMismatchError)
        if frame.shape[:2] != bundle.shape:
            raise FrameMismatchError(
                f"The frame is {frame.shape[1]} x {frame.shape[0]} px but the calibration is for "
                f"{bundle.shape[1]} x {bundle.shape[0]} px: calibrate with the same region and binning."
            )
        levels = self._levels.follow(frame[..., :3] if frame.shape[2:] == (4,) else frame)
        if frame.ndim == 3:
            # Channels compare ten times as fast once they are planes.
            planes = to_planes(frame, self._planes if lend else np.empty)
            frame = drop_unused_channels(planes.transpose(1, 2, 0))
        if frame.ndim == 2 and bundle.channels == 3:
            # A colour camera's frame is grey when it is black or saturated.
            frame = demosaic(frame, bundle.bayer) if bundle.bayer else np.dstack([frame] * 3)
        planes = mend_pixels(to_planes(frame), self._hot_pixels, self._mended if lend else np.empty)
        return FramePixels(planes, planes[0] if len(planes) == 1 else mean_plane(planes, self._mean), levels)

    def _locate(self, pixels: FramePixels) -> LocatedFrame:
        posed = self._posed
        frame, black = posed.prepare(pixels)
        fit, is_sure = posed.tracker.follow(frame)
        if is_sure and not posed.tracker.has_turned(fit):
            return self._measure(pixels, posed, fit, black)
        if not is_sure:
            self._search.refuse_again(pixels.grey)
        turn = posed.tracker.find_turn(frame, fit)
        if turn and (located := self._move_to(pixels, posed.pose.then(turn), posed)):
            return located
        if not is_sure and posed is not self._home and (located := self._return_home(pixels)):
            return located
        try:
            fit = posed.tracker.settle(frame, fit, is_sure)
        except FrameMismatchError:
            if located := self._find_again(pixels):
                return located
            raise
        # The old place may be dark only because the bundle now lies elsewhere.
        if not fit.shows_cores and posed.tracker.has_light_beside(frame):
            return self._find_again(pixels) or self._measure(pixels, posed, fit, black)
        return self._measure(pixels, posed, fit, black)

    def _return_home(self, pixels: FramePixels) -> LocatedFrame | None:
        frame, black = self._home.prepare(pixels)
        self._home.tracker.reset()
        fit, is_sure = self._home.tracker.follow(frame)
        if not is_sure or self._home.tracker.has_turned(fit):
            return None
        self._posed = self._home
        return self._measure(pixels, self._home, fit, black)

    def _find_again(self, pixels: FramePixels) -> LocatedFrame | None:
        self._require_no_mosaic(pixels)
        pose = self._search.find(pixels.grey)
        return self._move_to(pixels, pose, None) if pose else None

    def _move_to(
        self, pixels: FramePixels, pose: BundlePose, last: PosedBundle | None
    ) -> LocatedFrame | None:
        """Reads this frame and the next at another pose, unless the frame does not fit there either.

        `last` is where the bundle has turned from, or None if it was plugged in again.
        """
        floor = self._posed.prepare(pixels)[0].floor
        posed = PosedBundle(self._traits, fit_distortion(pixels.grey, floor, self.reader, self.bundle, pose))
        frame, black = posed.prepare(pixels)
        try:
            fit = posed.tracker.settle(frame, *posed.tracker.follow(frame))
        except FrameMismatchError:
            return None
        values = self.values(self._measure(pixels, posed, fit, black)).mean(axis=0)
        chances = posed.weigh_shading(values)
        if last:
            posed.set_light(
                last.shading_chances + _SHADING_STEP * (chances - last.shading_chances), last.lacking
            )
        else:
            changed = self._traits.texture.gains_lacking_in(values)
            posed.set_light(chances, self._home.lacking if changed is None else changed)
            self._lit_frames = 0
        self._posed = posed
        return self._measure(pixels, posed, fit, black)

    def _measure(
        self, pixels: FramePixels, posed: PosedBundle, fit: DriftFit, black: BlackLevel | None
    ) -> LocatedFrame:
        planes, levels, tracker, shift = pixels.planes, pixels.levels, posed.tracker, fit.whole_shift
        tracker.remember(fit)
        black = black or posed.meter.among_cores(planes, levels, shift)
        noise = tracker.noise(fit, black.mean) * len(planes) ** 0.5 * black.gain
        layout, noise = posed.layout(pixels, shift, black, noise)
        sharpness = tracker.sharpness(fit, pixels.grey, black.mean, levels.clipped_from)
        read_share = tracker.read_share(fit, black.mean)
        located = LocatedFrame(
            planes, layout, black.excess, black.gain, noise, read_share, levels, sharpness, fit.shows_cores
        )
        if not self._glow_meter:
            return located
        # The glow's pattern was measured against the flat as it was.
        values = self.values(located)
        if posed.lacking is not None:
            values /= np.exp(posed.lacking)
        glow = self._glow_meter.measure(values, posed.in_view)
        offsets: Image = layout.offsets + np.float32(glow / black.gain) * posed.glow
        return replace(located, layout=replace(layout, offsets=offsets), glow=glow)

    def _inspect(self, pixels: FramePixels) -> bool:
        """Looks for the camera's faults in a lit frame. Returns whether it must be read again."""
        self._require_no_mosaic(pixels)
        # A colour camera spreads a hot pixel over its neighbours, where it is no longer one.
        return len(pixels.planes) == 1 and self._find_hot_pixels(pixels)

    def _require_no_mosaic(self, pixels: FramePixels) -> None:
        patterns = None if self.bundle.bayer else find_mosaic(pixels.grey)
        if patterns and not mimics_mosaic(self._posed.view.centres):
            raise FrameMismatchError(
                f"The frame is a colour camera's raw Bayer mosaic ({patterns}) saved as grey: "
                "calibrate from a flat in the same format, and give the camera's pattern with --bayer."
            )

    def _find_hot_pixels(self, pixels: FramePixels) -> bool:
        bundle = self.bundle
        sharp = _EXCESS_PER_GRAIN * float(np.quantile(np.abs(bundle.flat_grain[::7]), 0.95))
        found = find_hot_pixels(pixels.grey, bundle.pitch_px, max(LEAST_EXCESS, sharp))
        found = near_bundle(found, self._posed.view.mask, bundle.pitch_px)
        if len(found) and bundle.dark.shape[1:] != (1, 1):
            # The dark takes out those that it holds.
            in_dark = find_hot_pixels(bundle.dark.mean(axis=0), bundle.pitch_px)
            found = found[~np.isin(found @ [1, 1j], in_dark @ [1, 1j])]
        if len(found):
            self._hot_pixels = np.unique(np.r_[self._hot_pixels, found], axis=0)
        return bool(len(found))

    def _weigh_texture(self, located: LocatedFrame, is_due: bool) -> bool:
        """Adds a frame to the evidence on a sample in the flat. Returns whether it must be read again."""
        home = self._home
        if self._posed is not home or self.bundle.self_calibrated or not self._sample_in_flat.is_open:
            return False
        self._read_ahead = located, self.values(located)
        values = grey(self._read_ahead[1])
        values = values if home.lacking is None else values / np.exp(home.lacking)
        self._sample_in_flat.add(values)
        if not is_due:
            return False
        lacking = self._sample_in_flat.judge(values)
        if lacking is None and home.lacking is None:
            return False
        home.set_light(home.shading_chances, lacking)
        return True

    @cached_property
    def _sample_in_flat(self) -> SampleInFlat:
        return SampleInFlat(self._traits.texture)
