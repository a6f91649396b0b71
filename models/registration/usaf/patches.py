"""Upright patches of a picture, measured in bar widths.

Points are complex numbers, x + iy. An element's `axis` is one bar width long, and points from its horizontal
triplet to its vertical one.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur, enlargement, shrink

TRIPLET_OFFSET = 3.5
"""The distance from an element's centre to either triplet's, in bar widths."""
ELEMENT_SIZE = (14, 7)
"""An element's size in bar widths, with a clear margin of one bar."""


@dataclass(frozen=True)
class ElementMatch:
    """Where an element lies."""

    centre: complex
    axis: complex
    score: float
    """The correlation with the drawn element, which is negative for dark bars."""


class TargetImage:
    def __init__(self, image: Image, mask: Mask | None) -> None:
        grey = to_grey(image)
        self.mask = np.ones(grey.shape, np.bool_) if mask is None else mask
        self.grey = np.where(self.mask, grey, np.median(grey[self.mask][::17]))
        self._levels = {1: self.grey}
        self.faint = 0.05 * float(self.grey.std()) + 1e-12
        """A deviation too small to be bars."""

    def patch(self, centre: complex, axis: complex, size: tuple[float, float], density: int) -> Floats:
        """Returns `size` bars along and across `axis`, at `density` points a bar."""
        width, height = (round(side * density) for side in size)
        along = axis / density
        corner = centre - along * complex(width - 1, height - 1) / 2
        matrix = np.array(
            [[along.real, -along.imag, corner.real], [along.imag, along.real, corner.imag], [0, 0, 1]]
        )
        step = int(np.clip(round(abs(along)), 1, min(self.grey.shape) // 8))
        if step not in self._levels:
            self._levels[step] = shrink(self.grey, step)
        patch = cv2.warpAffine(
            self._levels[step],
            (np.linalg.inv(enlargement(step)) @ matrix)[:2],
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(patch, np.float32)

    def shows(self, centre: complex, axis: complex) -> bool:
        """Returns whether all of an element's bars are in view."""
        height, width = self.mask.shape
        corners = (centre + axis * corner for corner in (6 + 2.5j, 6 - 2.5j, -6 + 2.5j, -6 - 2.5j))
        pixels = ((round(corner.imag), round(corner.real)) for corner in corners)
        return all(0 <= y < height and 0 <= x < width and self.mask[y, x] for y, x in pixels)

    def best_match(
        self, centre: complex, axis: complex, reach: float, sign: int, density: int = 4
    ) -> ElementMatch:
        """Returns the likeliest element within `reach` bars.

        `sign` is 1 for bright bars, -1 for dark, 0 for both.
        """
        patch = self.patch(centre, axis, (ELEMENT_SIZE[0] + 2 * reach, ELEMENT_SIZE[1] + 2 * reach), density)
        scores = correlate(patch, _drawn_element(density), self.faint)
        row, column = np.unravel_index(np.argmax(scores * sign if sign else abs(scores)), scores.shape)
        x = column + _vertex(scores[row], int(column)) - (scores.shape[1] - 1) / 2
        y = row + _vertex(scores[:, column], int(row)) - (scores.shape[0] - 1) / 2
        return ElementMatch(centre + axis * complex(x, y) / density, axis, float(scores[row, column]))


def correlate(patch: Floats, template: Floats, faint: float) -> Floats:
    """Returns the normalised cross-correlation, near zero where the patch deviates by under `faint`."""
    patch, template = patch - patch.mean(), template - template.mean()
    products = cv2.matchTemplate(patch, template / np.linalg.norm(template), cv2.TM_CCORR)
    rows, columns = products.shape
    mean, mean_square = (
        cv2.blur(each, template.shape[::-1], anchor=(0, 0))[:rows, :columns]
        for each in (patch, patch * patch)
    )
    variance = np.maximum(mean_square - mean * mean, 0) + faint**2
    return np.asarray(products / np.sqrt(variance * template.size), np.float32)


@cache
def _drawn_element(density: int) -> Floats:
    triplet = np.zeros((7, 7), np.float32)
    triplet[1:6:2, 1:6] = 1
    drawn = np.hstack([triplet, triplet.T]).repeat(density, axis=0).repeat(density, axis=1)
    return blur(drawn, 0.3 * density)


def _vertex(values: Floats, index: int) -> float:
    """Returns the offset of the parabola's tip through a peak and its neighbours."""
    if not 0 < index < len(values) - 1:
        return 0.0
    before, peak, after = values[index - 1 : index + 2].tolist()
    curvature = before - 2 * peak + after
    return (before - after) / (2 * curvature) if curvature else 0.0
