"""Whether a picture shows what the cores measured.

A network or fusion may add detail finer than the cores, but each core must still read in the picture what it
read in the frame. The picture's overall brightness and sharpness are fitted, since a model may have learned
another camera's. What is left is judged against the noise, core by core and in patches of about a dozen.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import CoreReader, to_places, to_planes
from uncomb.models.registration.filters import erode, shrink_mask
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.method import CoreReading
from uncomb.models.restoration.restored import PictureWarning, WarningKind
from uncomb.models.runtime.backend import NEIGHBOURS, Backend, grey

CORE_LIMIT, PATCH_LIMIT = 7.5, 8.0
"""How many deviations a core and a patch may be off. Honest pictures of 30,000 cores stay under these."""
TOLERANCE = 0.15
"""However noisy the rest, no patch may be off by more than this share of the field's contrast."""
_CELL_PITCHES = 1.3
_PATCH_SIGMA_CELLS = 0.8
"""With the cell's size, this makes a patch of about a dozen cores."""
_RIM_CELLS = 3
"""Every method guesses at the rim, where a point has cores on one side only."""
_LEAST_MISMATCH = 0.02
"""No method reproduces the cores better than to this share of the power of the detail around them."""
_LEAST_NOISE = 0.004
"""As a share of the light. No flat is better than this."""
_LEAST_CONTRAST = 0.4
"""As a share of the field's peak, since an even field's range is only its noise."""
_LEAST_RANGE = 0.08
"""As a share of the white level, for the same reason in the dark."""
_NEAR_WHITE, _BRIGHT = 0.9, 0.6
"""A core above these shares of the white level and of the field's peak is left to the saturation check."""
_LEAST_CORES = 30
_SAMPLED = np.s_[..., ::7]
"""The cores from which the fit and the typical errors are taken."""
_MEDIAN_SQUARE = 0.455
"""The median of the square of a normal variable of unit variance."""


class Discrepancy(NamedTuple):
    """Each error over its limit, so that a value above 1 is a discrepancy."""

    cores: Floats
    patches: Floats
    """A map of cells."""


class DiffersCheck:
    """Compares pictures with their frames' cores, for one calibration."""

    def __init__(self, bundle: Bundle) -> None:
        self._backend, self._cell_px = Backend(), max(1, round(_CELL_PITCHES * bundle.pitch_px))
        self._reader = CoreReader(bundle.pitch_px)
        self._windows = self._reader.windows(to_places(bundle.centres), bundle.shape)
        self._inside = erode(shrink_mask(bundle.mask, self._cell_px), _RIM_CELLS)
        columns, rows = (bundle.centres // self._cell_px).astype(int).T
        self._cells = np.asarray(np.ravel_multi_index((rows, columns), self._inside.shape, "clip"), np.int32)
        self._judged = self._inside.take(self._cells)
        nearest = cKDTree(bundle.centres).query(bundle.centres, NEIGHBOURS + 1)[1]
        self._neighbours = np.ascontiguousarray(nearest[:, 1:], np.int32)
        density = self._spread(np.ones((1, bundle.cores), np.float32))[0]
        self._patch_cores = 4 * np.pi * _PATCH_SIGMA_CELLS**2 * float(density.take(self._cells).mean())
        # A patch of dead cores measured nothing to compare with.
        self._scales = (density > 0.3 * density.take(self._cells).mean()) / (density + np.float32(1e-6))

    def __call__(self, picture: Image, cores: CoreReading) -> PictureWarning | None:
        """Returns a warning with boxes around the parts that disagree, or None."""
        found = self.discrepancy(picture, cores)
        if found is None or not max(found.cores.max(), found.patches.max()) > 1:
            return None
        marked: Mask = found.patches > 1
        marked.flat[self._cells[found.cores > 1]] = True
        return PictureWarning(
            WarningKind.DIFFERS,
            boxes_around(~erode(~marked, 1) & erode(np.ones_like(marked), 1), self._cell_px, picture.shape),
            "The picture departs from what the cores measured: compare it with the unenhanced picture.",
        )

    def discrepancy(self, picture: Image, cores: CoreReading) -> Discrepancy | None:
        """Returns how far the picture is off, or None if too few of its cores can be judged."""
        levels, peaks = cores.located.levels, cores.located.layout.peak
        shown = grey(self._reader.read(to_planes(picture), self._windows))
        # A picture stops at zero, though noise or an error in the black level takes a core below it.
        # Each colour also stops at the ceiling, which a dim core's gain may take it past.
        measured = grey(np.clip(cores.values * peaks[:, None], 0, levels.ceiling))
        both = np.stack([measured, shown])
        around = self._backend.mean_of(both, self._neighbours)
        peak = float(around[0].max())
        unclipped = np.maximum(both, around).max(axis=0) < _NEAR_WHITE * min(levels.white, levels.ceiling)
        usable = self._judged & (unclipped | (measured < _BRIGHT * peak))
        if np.count_nonzero(usable[_SAMPLED]) < _LEAST_CORES:
            return None
        residuals = usable * _unexplained(measured, shown, around[1], usable)
        mean, detail = self._spread(np.stack([residuals, (measured - around[0]) ** 2])) * self._scales

        level = max(float(np.abs(measured[_SAMPLED]).mean()), 1e-12)
        noise = (cores.located.noise * float(peaks.mean())) ** 2 + (_LEAST_NOISE * level) ** 2
        # Shot noise grows with the light, and whole counts add their rounding.
        noises = noise * np.maximum(np.float32(0.3) + np.float32(0.7 / level) * around[0], 1)
        noises += (picture.dtype.kind != "f") / 12
        details = detail.take(self._cells)
        chosen = np.flatnonzero(usable[_SAMPLED]) * _SAMPLED[1].step
        excess = float(np.sum(residuals[chosen] ** 2 - noises[chosen]) / (details[chosen].sum() + 1e-20))
        variances = noises + np.clip(excess, _LEAST_MISMATCH, 1) * details
        at_cores = residuals * residuals / variances
        in_patches = mean.take(self._cells) ** 2 * self._patch_cores / variances
        # A method that is a little off everywhere is judged against its own usual error.
        at_cores, in_patches = (
            each / (limit**2 * max(float(self._backend.median(each[chosen])) / _MEDIAN_SQUARE, 1))
            for each, limit in ((at_cores, CORE_LIMIT), (in_patches, PATCH_LIMIT))
        )
        least = float(around[0][chosen].min())
        contrast = max(peak - least, _LEAST_CONTRAST * peak, _LEAST_RANGE * levels.white)
        gross = np.abs(mean) * self._inside / (TOLERANCE * contrast)
        return Discrepancy(np.sqrt(np.maximum(at_cores, in_patches * usable)), gross)

    def _spread(self, amounts: Floats) -> Floats:
        totals = self._backend.sum_by(self._cells, amounts, self._inside.size)
        return np.asarray(self._backend.blur(totals.reshape(-1, *self._inside.shape), _PATCH_SIGMA_CELLS))


def _unexplained(measured: Floats, shown: Floats, shown_around: Floats, usable: Mask) -> Floats:
    """Returns the measured values less their best fit by a gain, an offset and a change of sharpness."""
    terms = np.stack([shown, shown - shown_around, measured])[_SAMPLED][:, usable[_SAMPLED]].astype(
        np.float64
    )
    means = terms.mean(axis=1)
    # BLAS's threads take far longer to wake on a busy machine than these sums do.
    products = np.einsum("in,jn->ij", terms - means[:, None], terms - means[:, None])
    gain, sharpening = np.linalg.solve(products[:2, :2] + 1e-9 * np.eye(2), products[:2, 2]).tolist()
    if gain <= 0:
        gain = sharpening = 0.0
    offset = float(means[2] - gain * means[0] - sharpening * means[1])
    return np.asarray(measured - (gain + sharpening) * shown + sharpening * shown_around - offset, np.float32)
