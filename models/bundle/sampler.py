"""From a raw frame to one value for each core: the first step of every method that works on cores."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Scratch, drop_unused_channels, require_image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.calibration import read_dark
from uncomb.models.bundle.depth import depth_factor
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, shifted, to_places, to_planes
from uncomb.models.bundle.ripple import Ripple, RippleChange
from uncomb.models.bundle.tracking import DriftTracker
from uncomb.models.errors import FrameMismatchError
from uncomb.models.levels import Levels, LevelTracker

_KEPT_LAYOUTS = 16


@dataclass(frozen=True)
class CoreLayout:
    """How to read the cores at one drift: value = (reading - offsets) * scales."""

    shift: tuple[int, int]
    windows: Indices
    offsets: Floats
    scales: Floats
    """(channels, cores), like `offsets`."""
    peak: Floats
    """(channels,): the restored level of a value of 1."""


_Rippled = tuple[RippleChange, CoreLayout]


@dataclass(frozen=True)
class LocatedFrame:
    """A frame that fits the calibration."""

    planes: Image
    layout: CoreLayout
    noise: float
    """The deviation of one channel's core values."""
    levels: Levels
    sharpness: float | None
    """How sharply the cores' spots peak, over the flat's: 1 in focus, and None if too dim to tell."""

    @property
    def drift_px(self) -> tuple[float, float]:
        return self.layout.shift[0] / SUBPIXELS, self.layout.shift[1] / SUBPIXELS


class CoreSampler:
    """For one thread at a time: it starts each search from the last frame's drift."""

    def __init__(self, bundle: Bundle, white_level: float | None = None) -> None:
        """`white_level` is the frames', where it is not the flat's."""
        self.bundle, self._white_level = bundle, white_level
        self._levels = LevelTracker(white_level, bundle.white_level)
        self.reader = CoreReader(bundle.pitch_px)
        self._tracker = DriftTracker(bundle, self.reader)
        self._places = to_places(bundle.centres)
        self._scales, self._dark = 1 / bundle.flat_readings, to_planes(bundle.dark.transpose(1, 2, 0))
        self._planes, self._mean = Scratch(), Scratch()
        self._layouts: dict[tuple[tuple[int, int], int, int], tuple[CoreLayout, _Rippled | None]] = {}

    def locate(self, frame: Image, *, lend: bool = False) -> LocatedFrame:
        """Raises FrameMismatchError for a frame that the calibration does not fit.

        With `lend`, which is quicker, the next call may overwrite the result's planes.
        """
        bundle = self.bundle
        require_image(frame, "frame", FrameMismatchError)
        if frame.shape[:2] != bundle.shape:
            raise FrameMismatchError(
                f"The frame is {frame.shape[1]} x {frame.shape[0]} px but the calibration is for "
                f"{bundle.shape[1]} x {bundle.shape[0]} px: calibrate with the same region and binning."
            )
        levels = self._levels.follow(frame)
        depth = depth_factor(frame, bundle, self._white_level)
        # Channels compare ten times as fast once they are planes.
        frame = drop_unused_channels(to_planes(frame, self._planes if lend else np.empty).transpose(1, 2, 0))
        # A colour camera's frame is grey when it is black or saturated.
        planes = to_planes(np.dstack([frame] * 3) if frame.ndim == 2 and bundle.channels == 3 else frame)
        grey = planes[0] if len(planes) == 1 else self._mean_plane(planes)
        lock = self._tracker.locate(grey)
        layout, rippled = self._recall(lock.shift, len(planes), depth)
        if rippled and rippled[0].shows_in(grey, self.reader, bundle.black * depth):
            layout = rippled[1]
        return LocatedFrame(planes, layout, lock.noise * len(planes) ** 0.5, levels, None)

    def reset(self) -> None:
        """Forgets what was settled from earlier frames, for the start of another clip."""
        self._levels.reset()

    def values(self, located: LocatedFrame) -> Floats:
        """(channels, cores), where an empty field lit like the flat is 1."""
        layout = located.layout
        values = self.reader.read(located.planes, layout.windows)
        values -= layout.offsets
        values *= layout.scales
        return values

    def _mean_plane(self, planes: Image) -> Image:
        mean = cv2.addWeighted(planes[0], 0.5, planes[2], 0.5, 0, self._mean(planes.shape[1:], planes.dtype))
        return np.asarray(to_planes(cv2.addWeighted(mean, 2 / 3, planes[1], 1 / 3, 0, mean))[0])

    @cached_property
    def _ripple(self) -> Ripple:
        return Ripple(self.bundle)

    def _recall(
        self, shift: tuple[int, int], channels: int, depth: int
    ) -> tuple[CoreLayout, _Rippled | None]:
        """A bundle at rest jitters among a few drifts, so the latest layouts are kept."""
        found = self._layouts.pop((shift, channels, depth), None) or self._lay_out(shift, channels, depth)
        self._layouts[shift, channels, depth] = found
        if len(self._layouts) > _KEPT_LAYOUTS:
            del self._layouts[next(iter(self._layouts))]
        return found

    def _lay_out(
        self, shift: tuple[int, int], channels: int, depth: int
    ) -> tuple[CoreLayout, _Rippled | None]:
        bundle = self.bundle
        places = shifted(self._places, shift)
        windows = self.reader.windows(places, bundle.shape)
        shape = channels, bundle.cores
        layout = CoreLayout(
            shift,
            windows,
            # The dark belongs to the sensor, so it stays put while the cores move.
            np.broadcast_to(read_dark(self.reader, self._dark, windows) * depth, shape),
            np.broadcast_to(self._scales, shape),
            np.broadcast_to(bundle.peak, channels),
        )
        change = self._ripple.change(shift, places) if any(shift) else None
        return layout, (change, replace(layout, scales=layout.scales / change.factors)) if change else None
