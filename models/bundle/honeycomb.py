"""Whether a faint honeycomb in a frame is the calibrated one."""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Image, Indices, Mask
from uncomb.models.bundle.pitch import find_ring
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape

COMPRESSED = 1.2
"""The `blockiness` that shows lossy compression."""

_CROP_PITCHES = 100
"""Enough cores to show a honeycomb that is far below the noise."""
_LIGHT_PITCHES = 2
"""An average over this width follows the scene, and not the cores."""
_SAME_PITCH = 1.25
"""The factor within which a ring may be the bundle's own."""
_BLOCK_PX = 8
"""The side of the blocks in which JPEG and most video codecs work."""


@dataclass(frozen=True)
class HoneycombMatch:
    """How well a frame's honeycomb agrees with the calibrated cores."""

    strength: float
    """The mean curvature at the cores over the honeycomb's amplitude: near zero for another probe."""
    amplitude: float
    """The honeycomb's deviation in counts, without the noise."""
    same_pitch: bool
    """If not, the pattern is another probe's or the scene's own."""


def honeycomb_match(
    plane: Image, mask: Mask, reader: CoreReader, places: Indices, pitch_px: float
) -> HoneycombMatch | None:
    """Measures how much of the honeycomb in the bundle's middle peaks at `places`, if any shows.

    Noise adds nothing to either side of this ratio, so it holds where no single core can be seen.
    """
    corner, size = [], []
    for axis in (0, 1):
        inside = np.flatnonzero(mask.any(axis=axis))
        side = min(int(_CROP_PITCHES * pitch_px), inside[-1] - inside[0])
        corner.append((inside[0] + inside[-1] - side) // 2)
        size.append(side)
    crop = plane[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]].astype(np.float32)
    ring = find_ring(crop)
    if ring is None:
        return None
    local = places // SUBPIXELS - corner
    within = ((local >= 0) & (local < size)).all(axis=1)
    shapes = reader.shapes(plane, places[within])
    bends = -(shapes[Shape.DXX] + shapes[Shape.DYY])
    # A sparse scene has its honeycomb only where it is lit, so there the lit cores speak for all.
    light = cv2.blur(crop, (round(_LIGHT_PITCHES * pitch_px),) * 2)
    weights = np.maximum(light[local[within, 1], local[within, 0]] - np.median(light), 0)
    count = max(len(bends), 1)
    where_lit = bends @ weights / (np.linalg.norm(weights) * count**0.5) if weights.any() else 0
    same_pitch = 1 / _SAME_PITCH < ring.pitch_px / pitch_px < _SAME_PITCH
    return HoneycombMatch(float(max(bends.sum() / count, where_lit) / ring.rms), ring.rms, same_pitch)


def blockiness(plane: Image) -> float:
    """Returns the step between compression blocks over the mean step between pixels, which is 1 if raw."""
    ratios = []
    for lines in (plane[::3], plane.T[::3]):
        steps = np.abs(np.diff(lines.astype(np.float32))).mean(axis=0)
        by_phase = steps[: len(steps) // _BLOCK_PX * _BLOCK_PX].reshape(-1, _BLOCK_PX).mean(axis=0)
        ratios.append(float(by_phase.max() / by_phase.mean()) if by_phase.any() else 1.0)
    return min(ratios)
