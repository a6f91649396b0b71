"""Whether a faint honeycomb in a frame is the calibrated one."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Image, Indices, Mask
from uncomb.models.bundle.pitch import find_ring
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape

_CROP_PITCHES = 100


@dataclass(frozen=True)
class Match:
    strength: float
    same_pitch: bool
    """If not, the pattern is another probe's or the scene's own."""


def honeycomb_match(
    plane: Image, mask: Mask, reader: CoreReader, places: Indices, pitch_px: float
) -> Match | None:
    """How much of the honeycomb in the middle of the bundle peaks at `places`; None if there is none.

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
    shapes = reader.shapes(plane, places[((local >= 0) & (local < size)).all(axis=1)])
    bends = -(shapes[Shape.DXX] + shapes[Shape.DYY])
    return Match(float(bends.sum() / max(len(bends), 1) / ring.rms), 0.8 < ring.pitch_px / pitch_px < 1.25)
