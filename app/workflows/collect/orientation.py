"""Showing the GT the way round that the FB shows the sample. Stored frames are never turned."""

from typing import NamedTuple

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.registration.geometry import Affine, angle_of


class Orientation(NamedTuple):
    mirrored: bool = False
    quarter_turns: int = 0
    """The turns from x toward y, which is clockwise on a screen, after any mirroring in x."""

    @classmethod
    def of(cls, gt_to_fb: Affine) -> "Orientation":
        """Returns the mirroring and quarter turns that come nearest to a 2 x 3 matrix."""
        matrix = np.array(gt_to_fb)
        return cls(bool(np.linalg.det(matrix[:, :2]) < 0), round(angle_of(matrix) / 90) % 4)

    def apply(self, gt: Image) -> Image:
        return np.ascontiguousarray(np.rot90(gt[:, ::-1] if self.mirrored else gt, -self.quarter_turns))
