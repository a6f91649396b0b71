"""What must survive denoising: small foci, small cysts and the edges of layers. PSNR alone rewards blur."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Floats

FOCUS_PX, CYST_PX = 5, 9
"""The diameters of a hyperreflective focus and of a microcyst, in a scan of about 4 by 10 um a pixel."""
CLEAR, FAINT = 3.0, 1.5
"""A focus's contrast, in deviations of the noise around it."""

_LESIONS_A_SCAN, _SPACING_PX = 16, 28
_MOST_TRIES = 5000
_HOST_BRIGHTNESS = (0.25, 0.6)
"""Lesions go into the middle of the range from vitreous to pigment epithelium, as the inner layers are."""
_EDGE_SHARE = 0.005
"""This share of pixels, with the steepest change in depth, traces the two or three sharpest boundaries."""


@dataclass(frozen=True, eq=False)
class PlantedLesions:
    """A real scan, and a copy with discs put into its tissue. Both are grey in 0..1."""

    scan: Floats
    planted: Floats
    discs: NDArray[np.bool_]

    def contrast_kept(self, denoised: Floats, denoised_planted: Floats) -> float:
        """Returns the share of the discs' contrast that is left between the two scans once denoised."""
        before = (self.planted - self.scan)[self.discs].sum()
        return float((denoised_planted - denoised)[self.discs].sum() / before) if before else float("nan")


def plant_foci(scan: Floats, contrast: float, rng: np.random.Generator) -> PlantedLesions:
    """Brightens discs by `contrast` times the deviation of the noise there, up to white."""
    discs = _discs(scan, FOCUS_PX, rng)
    variance = cv2.blur(np.square(scan - cv2.GaussianBlur(scan, (0, 0), 3, sigmaY=2)), (25, 15))
    # A box filter's running sums can fall just below zero over padding.
    noise = np.sqrt(variance.clip(0))
    return PlantedLesions(scan, np.clip(scan + contrast * noise * discs, 0, 1, dtype=np.float32), discs)


def plant_cysts(scan: Floats, rng: np.random.Generator) -> PlantedLesions:
    """Fills discs with the darkest speckle that lies within the scan, as fluid shows the noise floor."""
    discs = _discs(scan, CYST_PX, rng)
    side = _SPACING_PX
    means = cv2.blur(scan, (side, side), anchor=(0, 0))[:-side, :-side]
    if not means.size:
        return PlantedLesions(scan, scan, discs)
    top, left = np.unravel_index(means.argmin(), means.shape)
    rows, columns = np.indices(scan.shape)
    return PlantedLesions(scan, np.where(discs, scan[top + rows % side, left + columns % side], scan), discs)


def edge_slope_kept(scan: Floats, denoised: Floats, average: Floats) -> float:
    """Returns the slope across the sharpest layer edges in a denoised scan, as a share of that in the scan.

    The edges are found in the `average`, whose noise is independent, so the scan's speckle averages out.
    """
    slopes = np.gradient(np.asarray(cv2.GaussianBlur(average, (0, 0), 3, sigmaY=1)), axis=0)
    edges = np.abs(slopes) >= np.quantile(np.abs(slopes), 1 - _EDGE_SHARE)
    before, after = (
        np.sum((np.gradient(each, axis=0) * np.sign(slopes))[edges]) for each in (scan, denoised)
    )
    return float(after / before) if before else float("nan")


def _discs(scan: Floats, diameter: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Returns a mask of discs that lie well apart in tissue of middling brightness."""
    smooth = cv2.GaussianBlur(scan, (0, 0), 3)
    # Padding is pure black or white, and is no part of the tissue's range.
    unpadded = smooth[(smooth > 0.01) & (smooth < 0.95)]
    dark, bright = np.quantile(unpadded, (0.1, 0.995)) if unpadded.size else (0, 1)
    low, high = dark + (bright - dark) * np.array(_HOST_BRIGHTNESS)
    hosts = cv2.erode(((smooth > low) & (smooth < high)).astype(np.uint8), np.ones((diameter, diameter)))
    centres: list[NDArray[np.intp]] = []
    for place in rng.permutation(np.argwhere(hosts))[:_MOST_TRIES]:
        if len(centres) < _LESIONS_A_SCAN and all(
            abs(place - other).max() >= _SPACING_PX for other in centres
        ):
            centres.append(place)
    rows, columns = np.ogrid[: scan.shape[0], : scan.shape[1]]
    discs = np.zeros(scan.shape, bool)
    for y, x in centres:
        discs |= (rows - y) ** 2 + (columns - x) ** 2 <= (diameter / 2) ** 2
    return discs
