"""From a raw frame to one value for each core: the first step of every method that works on cores."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Indices, Scratch, drop_unused_channels, require_image
from uncomb.models.bundle.black_level import BlackMeter
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.calibration import read_dark
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, shifted, to_places, to_planes
from uncomb.models.bundle.ripple import Ripple, RippleChange
from uncomb.models.bundle.tracking import DriftTracker, GreyFrame
from uncomb.models.errors import FrameMismatchError
from uncomb.models.levels import Levels, LevelTracker

_KEPT_LAYOUTS = 16
"""A bundle at rest jitters among a few drifts."""


@dataclass(frozen=True)
class CoreLayout:
    """How to read the cores at one drift: value = (reading - offsets - the frame's `black`) * scales."""

    shift: tuple[int, int]
    """The drift as (x, y), in 1/32 px."""
    windows: Indices
    """The pixels of each core, from `CoreReader.windows`."""
    offsets: Floats
    """(channels, cores): the dark's readings."""
    scales: Floats
    """(channels, cores): one over the flat's readings."""
    peak: Floats
    """(channels,): the restored level of a value of 1."""


@dataclass(frozen=True)
class LocatedFrame:
    """A frame that fits the calibration."""

    planes: Image
    """(channels, height, width): the frame's pixels."""
    layout: CoreLayout
    black: Floats
    """(channels,): how far this frame's black level lies above the layout's offsets, in counts."""
    gain: float
    """A factor on the layout's scales. It is 1 unless the black level had to come from the spots alone."""
    noise: float
    """The deviation of one channel's core values."""
    levels: Levels
    sharpness: float | None
    """How sharply the cores' spots peak, over the flat's: 1 in focus, and None if it cannot be told."""

    @property
    def drift_px(self) -> tuple[float, float]:
        """How far the bundle lies from its calibration, as (x, y)."""
        return self.layout.shift[0] / SUBPIXELS, self.layout.shift[1] / SUBPIXELS


class CoreSampler:
    """Reads the cores of a clip's frames. It is for one thread at a time, as it remembers the last drift."""

    def __init__(self, bundle: Bundle, white_level: float | None = None) -> None:
        """`white_level` is the one stated for the frames, if any. The bundle's own is found here."""
        self.bundle = bundle
        self.reader = CoreReader(bundle.pitch_px)
        self._levels = LevelTracker(white_level, bundle.white_level)
        self._black_meter = BlackMeter(bundle, self.reader)
        self._tracker = DriftTracker(bundle, self.reader)
        self._planes, self._mean = Scratch(), Scratch()
        # Caching a method of this object would tie it in a cycle, which only the garbage collector frees.
        self._layouts = lru_cache(_KEPT_LAYOUTS)(_LayoutMaker(bundle, self.reader).make)

    def locate(self, frame: Image, *, lend: bool = False) -> LocatedFrame:
        """Finds a frame's levels, drift, noise and sharpness.

        Args:
            frame: (height, width) or (height, width, 3), of the calibration's size and any numeric type.
            lend: Whether the next call may overwrite the result's planes, which is quicker.

        Raises:
            FrameMismatchError: The calibration does not fit the frame.
        """
        bundle, meter, tracker = self.bundle, self._black_meter, self._tracker
        require_image(frame, "frame", FrameMismatchError)
        if frame.shape[:2] != bundle.shape:
            raise FrameMismatchError(
                f"The frame is {frame.shape[1]} x {frame.shape[0]} px but the calibration is for "
                f"{bundle.shape[1]} x {bundle.shape[0]} px: calibrate with the same region and binning."
            )
        levels = self._levels.follow(frame[..., :3] if frame.shape[2:] == (4,) else frame)
        # Channels compare ten times as fast once they are planes.
        frame = drop_unused_channels(to_planes(frame, self._planes if lend else np.empty).transpose(1, 2, 0))
        # A colour camera's frame is grey when it is black or saturated.
        planes = to_planes(np.dstack([frame] * 3) if frame.ndim == 2 and bundle.channels == 3 else frame)
        grey = planes[0] if len(planes) == 1 else self._mean_plane(planes)
        black = meter.beside_bundle(planes, levels)
        lowest, floor = (black.mean, black.mean) if black else meter.bounds(grey, levels)
        fit = tracker.locate(GreyFrame(grey, lowest, floor, meter.count_scale(levels)))
        shift = fit.whole_shift
        black = black or meter.among_cores(planes, levels, shift)
        layout, rippled = self._layouts(shift, len(planes), black.dark_scale)
        if rippled and rippled[0].shows_in(grey, self.reader, black.mean):
            layout = rippled[1]
        noise = tracker.noise(fit, black.mean) * len(planes) ** 0.5
        sharpness = tracker.sharpness(fit, grey, black.mean, levels.clipped_from)
        return LocatedFrame(planes, layout, black.excess, black.gain, noise * black.gain, levels, sharpness)

    def reset(self) -> None:
        """Forgets the levels and the drift of earlier frames, for the start of another clip."""
        self._levels.reset()
        self._tracker.reset()

    def values(self, located: LocatedFrame) -> Floats:
        """Returns each core's light as (channels, cores), where an empty field lit like the flat is 1."""
        layout = located.layout
        values = self.reader.read(located.planes, layout.windows)
        values -= layout.offsets
        values -= located.black[:, None]
        values *= layout.scales
        if located.gain != 1:
            values *= located.gain
        return values

    def _mean_plane(self, planes: Image) -> Image:
        mean = cv2.addWeighted(planes[0], 0.5, planes[2], 0.5, 0, self._mean(planes.shape[1:], planes.dtype))
        return np.asarray(to_planes(cv2.addWeighted(mean, 2 / 3, planes[1], 1 / 3, 0, mean))[0])


class _LayoutMaker:
    def __init__(self, bundle: Bundle, reader: CoreReader) -> None:
        self._bundle, self._reader, self._places = bundle, reader, to_places(bundle.centres)
        self._scales, self._dark = 1 / bundle.flat_readings, to_planes(bundle.dark.transpose(1, 2, 0))

    @cached_property
    def _ripple(self) -> Ripple:
        return Ripple(self._bundle)

    def make(
        self, shift: tuple[int, int], channels: int, dark_scale: float
    ) -> tuple[CoreLayout, tuple[RippleChange, CoreLayout] | None]:
        """Returns the plain layout, and one for frames that show the drift's change of ripple, if any."""
        bundle = self._bundle
        places = shifted(self._places, shift)
        windows = self._reader.windows(places, bundle.shape)
        shape = channels, bundle.cores
        layout = CoreLayout(
            shift,
            windows,
            # The dark belongs to the sensor, so it stays put while the cores move.
            np.broadcast_to(read_dark(self._reader, self._dark, windows) * dark_scale, shape),
            np.broadcast_to(self._scales, shape),
            np.broadcast_to(bundle.peak, channels),
        )
        change = self._ripple.change(shift, places) if any(shift) else None
        return layout, (change, replace(layout, scales=layout.scales / change.factors)) if change else None
