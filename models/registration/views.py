"""The two cameras' frames, made ready to be compared."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask, drop_unused_channels, require_image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.errors import FrameMismatchError
from uncomb.models.interpolation.linear import kriging
from uncomb.models.interpolation.plain import smooth_honeycomb
from uncomb.models.interpolation.upsampler import Upsampler
from uncomb.models.levels import Levels
from uncomb.models.registration.core_focus import focus_has_changed
from uncomb.models.registration.filters import blur, enlargement, erode, shrink, shrink_mask
from uncomb.models.registration.focus import edge_width_px
from uncomb.models.registration.geometry import Circle, Shape, invert, transform
from uncomb.models.registration.refusal import CannotMeasureError, Reason

MOST_CLIPPED = 0.25
"""The share of the lit cores, or of the lit GT pixels, that may be at full scale."""
SMOOTHED_PITCHES = 0.65
"""The blur of the scene in a picture from `smooth_honeycomb`."""

_SMALLEST_SIDE = 64
_ENOUGH_POINTS, _MOST_POINTS = 200, 32_000
_PITCH_WITHOUT_CORES = 3.0
_FEWEST_GRAINS = 55
_LIT_FROM = 0.2  # Of the picture's range: above the surround, and below the vignetted rim.
_CLIP_STRIDE = 7
"""Every seventh core is enough to tell the clipped share."""
_CORE_SIGMA_PITCHES = 0.3
"""The width of the Gaussian that stands for the area that one core sees."""
_DARK = 0.006
"""The brightest cores' share of the flat's light, below which a view counts as blank."""
_EVEN_WITHIN_NOISES = 1.5
"""Cores that vary by less than this many times their noise show no scene."""


@dataclass(frozen=True)
class Samples:
    """Measurements of the scene, each a Gaussian-weighted mean round a point of the FB grid."""

    points: Doubles
    values: Floats
    sigma_px: float

    def thinned(self) -> "Samples":
        stride = -(-len(self.values) // _MOST_POINTS) or 1
        return Samples(self.points[::stride], self.values[::stride], self.sigma_px)


class Field:
    """The part of the FB grid that shows the scene."""

    def __init__(self, mask: Mask, pitch_px: float, grain_pitches: float = 1) -> None:
        self.mask, self.pitch_px = mask, pitch_px
        self.shape: Shape = (mask.shape[0], mask.shape[1])
        self.grain_px = grain_pitches * pitch_px
        """The size of the finest detail that stands clear of the cores' flaws."""
        self.step = round(self.grain_px)
        """The side of a block in the small pictures."""
        self.small_mask = erode(shrink_mask(mask, self.step), 1)
        outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        (x, y), radius = cv2.minEnclosingCircle(np.vstack(outlines))
        self.circle: Circle = (x, y, radius)


@dataclass(frozen=True, eq=False)
class FbView:
    image: Floats
    """The grey picture with no honeycomb, on the calibration's grid."""
    field: Field
    finest: Samples
    dark: bool = False
    pose: BundlePose | None = None
    """Where the bundle lay on the sensor, if it is calibrated."""
    has_defocused_cores: bool = False
    """Whether the cores' spots have spread since the calibration."""
    is_even: bool = False
    """Whether the cores differ by little more than their noise."""

    @cached_property
    def small(self) -> Floats:
        return shrink(self.image, self.field.step)

    @cached_property
    def edge_width_px(self) -> float | None:
        """The focus of the scene at the bundle's input, as `focus.edge_width_px` gives it."""
        # Interpolation smooths the noise and clips it at black, so that it would pass for a scene.
        if self.dark or self.is_even:
            return None
        width = edge_width_px(self.small, self.field.small_mask)
        return width and width * self.field.step

    def smoothed(self, sigma: float, stride: int) -> Samples:
        """Samples the small picture every `stride` points, or closer if it has few, blurred by `sigma`."""
        field = self.field
        inside = erode(field.small_mask, round(sigma))
        stride = int(np.clip(np.sqrt(np.count_nonzero(inside) / _ENOUGH_POINTS), 1, stride))
        chosen = inside[::stride, ::stride]
        points = transform(enlargement(field.step), stride * np.argwhere(chosen)[:, ::-1].astype(np.float64))
        values = blur(self.small, sigma, field.small_mask)[::stride, ::stride][chosen]
        return Samples(points, values, field.step * float(np.hypot(sigma, 0.45))).thinned()


class HoneycombFilter:
    """Turns raw FB frames into views, for one thread at a time.

    With no calibration it blurs the honeycomb away and finds the field from the light, which is less exact.
    """

    def __init__(self, bundle: Bundle | None) -> None:
        self.bundle = bundle
        self._calibrated = None if bundle is None else _CalibratedFilter(bundle)

    def __call__(self, frame: Image, *, even_if_clipped: bool = False) -> FbView:
        """Raises CannotMeasureError for a clipped frame, and FrameMismatchError for another bundle's."""
        frame = _checked(frame, "FB frame")
        if not even_if_clipped and self._clipped_share(frame) > MOST_CLIPPED:
            raise clipped_view("FB")
        return self._calibrated.view(frame) if self._calibrated else _uncalibrated_view(frame)

    def _clipped_share(self, frame: Image) -> float:
        # Cores' peaks take up about half of the lit pixels.
        return self._calibrated.clipped_share(frame) if self._calibrated else 2 * clipped_share(frame)


class _CalibratedFilter:
    """Uses kriging, since a learned method could move an edge and fixed weights cannot."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._sampler, self._kriging = bundle, CoreSampler(bundle), kriging(bundle)
        self._upsampler, self._blocks = Upsampler(self._kriging.grid, bundle.mask), self._kriging.new_blocks()
        self._field = Field(bundle.mask, bundle.pitch_px)
        self._pose = BundlePose()

    def clipped_share(self, frame: Image) -> float:
        height, width = self._bundle.shape
        if frame.shape[:2] != (height, width):
            return 0
        columns, rows = np.rint(self._pose.apply(self._bundle.centres[::_CLIP_STRIDE])).astype(int).T
        return clipped_share(frame[rows.clip(0, height - 1), columns.clip(0, width - 1)][None])

    def view(self, frame: Image) -> FbView:
        bundle, located = self._bundle, self._sampler.locate(frame, lend=True)
        self._pose, channels = located.pose, self._sampler.values(located)
        planes = np.zeros(located.planes.shape, np.float32)
        for values, peak, plane in zip(channels, located.layout.peak, planes, strict=True):
            blocks = self._kriging.apply(values, self._blocks, located.noise)
            self._upsampler.upsample(blocks, peak, located.levels.ceiling, plane)
        grey = channels.mean(axis=0)
        cores = Samples(bundle.centres, grey, _CORE_SIGMA_PITCHES * bundle.pitch_px)
        dark = bool(np.percentile(grey, 99.5) < _DARK)
        image = planes[0] if len(planes) == 1 else planes.mean(axis=0)
        defocused = focus_has_changed(located.sharpness)
        is_even = bool(grey.std() < _EVEN_WITHIN_NOISES * located.noise / len(channels) ** 0.5)
        return FbView(image, self._field, cores.thinned(), dark, self._pose, defocused, is_even)


def _uncalibrated_view(frame: Image) -> FbView:
    found = find_pitch(frame)
    pitch = found or _PITCH_WITHOUT_CORES
    image = to_grey(smooth_honeycomb(to_grey(frame), pitch))
    darkest, brightest = np.percentile(image[::4, ::4], [0.5, 99.5])
    lit = (image > darkest + _LIT_FROM * (brightest - darkest)).astype(np.uint8)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros(image.shape, np.uint8)
    # Hot pixels, and the counters that some cameras stamp in a corner, are not the bundle's light.
    if patches := [each for each in outlines if cv2.contourArea(each) > (3 * pitch) ** 2]:
        cv2.fillConvexPoly(mask, cv2.convexHull(np.vstack(patches)), (1,))
    inside = erode(mask > 0, round(2 * pitch))
    if not inside.any():
        raise blank_view("FB")
    # The cores' unequal gains remain, and would drown faint tissue at their own scale.
    grain = float(np.clip(np.sqrt(np.count_nonzero(inside)) / pitch / _FEWEST_GRAINS, 1, 2.3)) if found else 1
    return smoothed_view(image, Field(inside, pitch, grain))


def smoothed_view(image: Floats, field: Field) -> FbView:
    """Returns the view of a picture from `smooth_honeycomb`."""
    stride = round(field.pitch_px)
    chosen = field.mask[::stride, ::stride]
    points = stride * np.argwhere(chosen)[:, ::-1].astype(np.float64)
    finest = Samples(points, image[::stride, ::stride][chosen], SMOOTHED_PITCHES * field.pitch_px)
    return FbView(image, field, finest.thinned())


class GtView:
    def __init__(self, frame: Image) -> None:
        frame = _checked(frame, "GT frame")
        self.image = to_grey(frame)
        self.shape: Shape = (frame.shape[0], frame.shape[1])
        self.clipped = clipped_share(frame[::4, ::4])
        self._blurred: dict[int, tuple[Floats, Doubles]] = {}

    def blurred(self, sigma_px: float) -> tuple[Floats, Doubles]:
        """Returns the GT blurred by about `sigma_px` and shrunk, and the 3 x 3 matrix onto its pixels."""
        level = round(8 * np.log2(max(sigma_px, 0.4)))
        if level not in self._blurred:
            sigma = 2 ** (level / 8)
            step = int(np.clip(sigma / 1.1, 1, min(self.shape) // 8))
            remaining = np.sqrt(sigma**2 - (step**2 - 1) / 12) / step
            self._blurred[level] = blur(shrink(self.image, step), remaining), invert(enlargement(step))
        return self._blurred[level]


def clipped_share(image: Image) -> float:
    """Returns the share of lit pixels that pile up on the largest value, if that is a clipped one."""
    top = image.max()
    if top < Levels.of(image).clipped_from:
        return 0.0
    brightest = (
        image if image.ndim == 2 else np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    )
    # The floor keeps a few hot pixels in a dark view from counting as all of its light.
    lit = max(float(np.count_nonzero(brightest > top / 4)), brightest.size / 20)
    return float(np.count_nonzero(brightest == top) / lit)


def blank_view(camera: str) -> CannotMeasureError:
    return CannotMeasureError(
        Reason.BLANK, f"the {camera} view is blank. Put a target in view, light it and bring it near focus."
    )


def clipped_view(camera: str) -> CannotMeasureError:
    return CannotMeasureError(
        Reason.CLIPPED, f"the {camera} view is clipped. Lower the light or that camera's exposure."
    )


def _checked(frame: Image, name: str) -> Image:
    require_image(frame, name, FrameMismatchError)
    if min(frame.shape[:2]) < _SMALLEST_SIDE:
        raise FrameMismatchError(
            f"The {name} is only {frame.shape[1]} x {frame.shape[0]} px: "
            f"use at least {_SMALLEST_SIDE} px a side."
        )
    return drop_unused_channels(frame)
