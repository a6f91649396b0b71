"""Averaging a B-scan with its neighbours in a volume, wherever they show the same thing.

Each scan is denoised alone first. A neighbour is then aligned by a smooth flow, and counts only where it
differs from the scan by less than the scan's own noise. So whatever stands clear of the noise in one scan
stays, and a scan with no noise is left alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image

_LEAST_SIDE_PX = 64
"""Optical flow needs a few patches each way at a quarter of the resolution."""
_LARGEST_SIDE_PX = 32_000
"""OpenCV's remap addresses pixels in 16 bits."""
_NOISE_CELL_PX = 16
_FLOW_SIGMA = (4.0, 2.0)
"""The flow is smoothed across and down, in quarter-size pixels, so that it cannot follow a small lesion."""
_PATCH_STRIDE = 8
"""The flow is smoothed anyway, so patches of 8 px need not overlap."""
_FINE_TOLERANCE = 0.6
"""A neighbour counts half where a spot of a few pixels differs by this many deviations of the noise."""
_COARSE_TOLERANCE, _COARSE_BOX = 0.35, 7
"""The same for a box this many half-size pixels wide, in which a fainter difference is already certain."""
_SHADING_BOX = (9, 5)
"""Brightness is matched over about this many cells of 8 px, across and down, so each scan keeps its own."""
_PADDING_LEVEL = 0.97
"""The share of a scan's range above which a pixel may be padding."""
_LEAST_LIKENESS = 0.87
"""Most simulated neighbours score above this. Of 276 pairs of different healthy eyes, none did."""


@dataclass(frozen=True, eq=False)
class DenoisedScan:
    """A grey scan that has been denoised alone, with what comparing it to its neighbours takes."""

    image: Floats
    half: Floats
    """The image at half size."""
    guide: Image
    """The image at a quarter size, stretched to uint8 for optical flow."""
    noise: Floats
    """The local deviation of what denoising removed, at half size."""

    @classmethod
    def of(cls, original: Floats, denoised: Floats) -> "DenoisedScan":
        """Takes a (height, width) scan before and after denoising, on any one scale."""
        half = _shrunk(denoised, 2)
        quarter = _shrunk(half, 2)
        variance = cv2.blur(_shrunk(np.square(original - denoised), _NOISE_CELL_PX), (3, 3))
        noise = cv2.resize(np.sqrt(variance.clip(0)), half.shape[::-1])
        guide = cv2.normalize(quarter, quarter.copy(), 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
        return cls(denoised, half, guide, noise)


@dataclass(frozen=True, eq=False)
class NeighbourMatch:
    """How a neighbour lies on a scan."""

    places: Floats
    """For each pixel of the scan, its (x, y) in the neighbour."""
    weights: Floats
    """For each pixel of the scan, from 0 to 1, how far the neighbour agrees."""
    shading: Floats
    """How much brighter the scan is around each pixel. Focus and pupil change from one scan to the next."""

    def aligned(self, image: Floats) -> Floats:
        """Returns an image of the neighbour, moved onto the scan and brought to its brightness."""
        moved = _sampled(image, self.places)
        return np.add(moved, self.shading, out=moved)


def match_neighbour(scan: DenoisedScan, neighbour: DenoisedScan) -> NeighbourMatch | None:
    """Aligns a neighbour to a scan. Returns None if it shows something else, or cannot be aligned."""
    shape = scan.image.shape
    if neighbour.image.shape != shape or min(shape) < _LEAST_SIDE_PX or max(shape) > _LARGEST_SIDE_PX:
        return None
    flow = _smooth_flow(scan.guide, neighbour.guide)
    places = _places(flow, scan.half.shape)
    moved = _sampled(neighbour.half, places)
    height, width = moved.shape
    inside = cv2.inRange(places, np.array([-0.5, -0.5]), np.array([width - 0.5, height - 0.5]))
    if not _likeness(scan.half, moved, inside) >= _LEAST_LIKENESS:
        return None
    difference = scan.half - moved
    # Clipping keeps a lesion from passing for a change in brightness.
    limited = np.clip(difference, -scan.noise, scan.noise)
    shading = cv2.blur(cv2.blur(_shrunk(limited, 4), _SHADING_BOX), _SHADING_BOX)
    difference -= cv2.resize(shading, (width, height))
    fine = np.abs(cv2.GaussianBlur(difference, (3, 3), 0.6)) / _FINE_TOLERANCE
    coarse = np.abs(cv2.blur(difference, (_COARSE_BOX, _COARSE_BOX))) / _COARSE_TOLERANCE
    # Widening the mismatch keeps a lesion's faint rim along with its core.
    mismatch = cv2.dilate(np.maximum(fine, coarse), np.ones((3, 3), np.uint8))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        weights = 1 / (1 + np.square(np.square(np.square(mismatch / scan.noise))))
    weights[(inside == 0) | (scan.noise == 0)] = 0
    full_size = (np.asarray(cv2.resize(each, shape[::-1]), np.float32) for each in (weights, shading))
    return NeighbourMatch(_places(flow, shape), *full_size)


def average_with_neighbours(scan: DenoisedScan, neighbours: Sequence[DenoisedScan]) -> tuple[Floats, int]:
    """Returns the weighted mean of a scan and its aligned neighbours, and how many of them took part."""
    total, weight, used = scan.image.copy(), np.ones_like(scan.image), 0
    for neighbour in neighbours:
        if match := match_neighbour(scan, neighbour):
            cv2.accumulateProduct(match.aligned(neighbour.image), match.weights, total)
            weight += match.weights
            used += 1
    return np.divide(total, weight, out=total), used


def _smooth_flow(scan: Image, neighbour: Image) -> Floats:
    """Returns the (x, y) step from each pixel of one guide to the same tissue in the other."""
    # The eye jumps in depth between scans, further than optical flow can follow.
    ours, theirs = (np.diff(each.mean(axis=1)) for each in (scan, neighbour))
    drop = int(np.correlate(theirs, ours, "full").argmax()) - (len(ours) - 1)
    level = neighbour[np.clip(np.arange(len(neighbour)) + drop, 0, len(neighbour) - 1)]
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setPatchStride(_PATCH_STRIDE)
    flow = search.calc(scan, level, None)  # type: ignore[call-overload]
    # Flow means something only on edges, so it is spread from them into the even parts.
    edges = np.square(cv2.Sobel(scan, cv2.CV_32F, 0, 1)) + 1
    weighted = np.dstack([flow[..., 0] * edges, flow[..., 1] * edges, edges])
    spread = cv2.GaussianBlur(weighted, (0, 0), _FLOW_SIGMA[0], sigmaY=_FLOW_SIGMA[1])
    return np.dstack([spread[..., 0] / spread[..., 2], spread[..., 1] / spread[..., 2] + drop])


def _places(flow: Floats, shape: tuple[int, ...]) -> Floats:
    """Returns where a coarse flow takes each pixel of an image of `shape`, as (height, width, 2)."""
    height, width = shape
    scales = np.array([width / flow.shape[1], height / flow.shape[0]], np.float32)
    places = np.asarray(cv2.resize(cv2.transform(flow, np.diag(scales)), (width, height)), np.float32)
    places += _grid(height, width)
    return places


@lru_cache(maxsize=4)
def _grid(height: int, width: int) -> Floats:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def _likeness(scan: Floats, moved: Floats, inside: Image) -> float:
    """Returns 1 less the share of two images' layered detail that differs, where both have pixels."""
    smooth = (cv2.GaussianBlur(each, (9, 3), 2, sigmaY=0.6) for each in (scan, moved))
    ours, theirs = (each - cv2.blur(each, (1, 9)) for each in smooth)
    # The edge of white padding would outweigh all the layers, and look alike in any two scans.
    padding = np.maximum(scan, moved) >= scan.min() + _PADDING_LEVEL * np.ptp(scan)
    inside = np.where(cv2.dilate(padding.astype(np.uint8), np.ones((11, 9), np.uint8)), np.uint8(0), inside)
    energy = cv2.norm(ours, cv2.NORM_L2SQR, inside) + cv2.norm(theirs, cv2.NORM_L2SQR, inside)
    return 1 - cv2.norm(ours - theirs, cv2.NORM_L2SQR, inside) / energy if energy else 0.0


def _sampled(image: Floats, places: Floats) -> Floats:
    moved = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)


def _shrunk(image: Floats, factor: int) -> Floats:
    size = [max(1, side // factor) for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)
