"""Whether a picture shows what the cores measured.

A network or fusion may add detail finer than the cores, but each core must still read in the picture what it
read in the frame. The picture's overall brightness and sharpness are fitted, since a model may have learned
another camera's. What is left is judged against the noise, core by core and together with its neighbours.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import CoreReader, to_places, to_planes
from uncomb.models.registration.filters import erode, shrink_mask
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.method import CoreReading
from uncomb.models.restoration.restored import PictureWarning, WarningKind
from uncomb.models.runtime.backend import NEIGHBOURS, Array, Backend, grey
from uncomb.models.runtime.jit import kernel

_LIMITS, _REAL_MISMATCH = (5.5, 8.5), (0.003, 0.008)
"""How many deviations a core may be off. Honest pictures of 30,000 cores stay under the first limit where the
errors are noise, and under the second where they reach this share of the detail, as real cores' do."""
_NEIGHBOUR_WEIGHT = 0.5
"""A cell of one or two spacings adds about this share as much to the neighbours as to its own core."""
_GROUP_NOISE = 1 + NEIGHBOURS * _NEIGHBOUR_WEIGHT**2
_GROUP_OFFSET = (1 + NEIGHBOURS * _NEIGHBOUR_WEIGHT) ** 2
"""The power of a core's error and its weighted neighbours', where all are unit noise, or a unit offset."""
_LONE_MISMATCH, _GROUP_MISMATCH = 2.0, 0.7
"""Factors on the typical mismatch. At a sharp edge it gathers in single cores, and cancels in a group."""
_GROUP_LIMIT = 0.9
"""As a share of one core's limit, since a sum has fewer outliers."""
_GAIN_ERROR = 0.01
"""One gain fits the field's bright and dark parts only to within this share of their contrast."""
TOLERANCE = 0.15
"""However noisy the rest, no patch may be off by more than this share of the field's contrast."""
_CELL_PITCHES = 1.3
_PATCH_SIGMA_CELLS = 0.8
"""With the cell's size, this makes a patch of about a dozen cores."""
_RIM_CELLS = 3
"""Every method guesses at the rim, where a point has cores on one side only."""
_LEAST_MISMATCH = 0.02
"""No method reproduces the cores better than to this share of the power of the detail around them."""
_SHOWN_DETAIL = 1.5
"""The picture's detail is less noisy than the measured, and its power is raised by this to compare."""
_LEAST_NOISE = 0.004
"""As a share of the light. No flat is better than this."""
_DARK = 0.5
"""No core is taken to be less noisy than one with this share of the field's light."""
_LEAST_CONTRAST = 0.4
"""As a share of the field's peak, since an even field's range is only its noise."""
_LEAST_RANGE = 0.08
"""As a share of the white level, for the same reason in the dark."""
_NEAR_WHITE, _BRIGHT = 0.9, 0.6
"""A core above these shares of the white level and of the field's peak is left to the saturation check."""
_LEAST_CORES = 30
_STRIDE = 11
"""The typical errors are taken from one core in so many."""
_MEDIAN_SQUARE = 0.455
"""The median of the square of a normal variable of unit variance."""


_Values = tuple[Floats, Floats, Floats, Floats]
"""Each core's measured value and its neighbours' mean, and then the same in the picture."""


class Discrepancy(NamedTuple):
    """Scores that are above 1 wherever the picture differs."""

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
        light = np.maximum(cores.values * peaks[:, None], 0)
        # Each colour also stops at the ceiling. The neighbours' mean does not, to show a clipped rim.
        measured = grey(np.minimum(light, levels.ceiling))
        around, shown_around = self._backend.mean_of(np.stack([grey(light), shown]), self._neighbours)
        peak, near_white = float(around.max()), _NEAR_WHITE * min(levels.white, levels.ceiling)
        values = measured, around, shown, shown_around
        usable = _usable(values, self._judged, np.float32(near_white), np.float32(_BRIGHT * peak))
        chosen = np.flatnonzero(usable[::_STRIDE]) * _STRIDE
        if len(chosen) < _LEAST_CORES:
            return None
        level = max(float(measured[chosen].mean()), 1e-12)
        errors = _errors(values, usable, _fit(_moments(values, usable, np.float32(level)), level))
        maps = self._spread(errors) * self._scales
        details = self._backend.pick(maps[1].reshape(1, -1), self._cells)[0]
        beside = self._backend.mean_of(errors[:1], self._neighbours)[0]

        noise = (cores.located.noise * float(peaks.mean())) ** 2 + (_LEAST_NOISE * level) ** 2
        rounding = (picture.dtype.kind != "f") / 12
        read_noise = noise * cores.located.read_share
        shot_noise = (noise - read_noise) / level
        noises = read_noise + shot_noise * around[chosen] + rounding
        excess = float(np.sum(errors[0, chosen] ** 2 - noises) / (details[chosen].sum() + 1e-20))
        mismatch = np.clip(excess, _LEAST_MISMATCH, 1)
        alone, grouped = self._backend.each(
            _scores, errors[0], beside, details, around, level, read_noise, shot_noise, rounding, mismatch
        )
        limit = float(np.interp(excess, _REAL_MISMATCH, _LIMITS))
        # A method that is a little off everywhere is judged against its own usual error.
        for scores, most in ((alone, limit), (grouped, _GROUP_LIMIT * limit)):
            scores /= most**2 * max(float(self._backend.median(scores[chosen])) / _MEDIAN_SQUARE, 1)
        worst = np.maximum(alone, grouped) * usable
        contrast = max(
            peak - float(around[chosen].min()), _LEAST_CONTRAST * peak, _LEAST_RANGE * levels.white
        )
        return Discrepancy(worst, np.abs(maps[0]) * self._inside / (TOLERANCE * contrast))

    def _spread(self, amounts: Floats) -> Floats:
        totals = self._backend.sum_by(self._cells, amounts, self._inside.size)
        return np.asarray(self._backend.blur(totals.reshape(-1, *self._inside.shape), _PATCH_SIGMA_CELLS))


def _scores(
    error: Array,
    beside: Array,
    detail: Array,
    light: Array,
    level: Array,
    read_noise: Array,
    shot_noise: Array,
    rounding: Array,
    mismatch: Array,
) -> tuple[Array, Array]:
    """Returns the squared deviations of a core's error alone, and with its neighbours' mean `beside` it."""
    own = read_noise + shot_noise * light.clip(_DARK * level, None)
    # Over an even patch, whole counts are all rounded the same way.
    offset = rounding + (_GAIN_ERROR * (light - level)) ** 2
    group = error + NEIGHBOURS * _NEIGHBOUR_WEIGHT * beside
    group_variance = _GROUP_NOISE * (own + _GROUP_MISMATCH * mismatch * detail) + _GROUP_OFFSET * offset
    return error * error / (own + offset + _LONE_MISMATCH * mismatch * detail), group * group / group_variance


def _fit(moments: Doubles, level: float) -> Floats:
    """Returns the factors on a core's shown value and its neighbours', and the offset, that best give it."""
    means = moments[0, 1:] / moments[0, 0]
    products = moments[1:, 1:] - moments[0, 0] * np.outer(means[:2], means)
    means += level, 0, level
    gain, sharpening = np.linalg.solve(products[:2, :2] + 1e-9 * np.eye(2), products[:2, 2]).tolist()
    if gain <= 0:
        gain = sharpening = 0.0
    offset = means[2] - gain * means[0] - sharpening * means[1]
    return np.array([gain + sharpening, -sharpening, offset], np.float32)


@kernel
def _usable(values: _Values, judged: Mask, near_white: np.float32, bright: np.float32) -> Mask:
    (measured, around, shown, shown_around), usable = values, np.empty(len(judged), np.bool_)
    for core in range(len(judged)):
        highest = max(measured[core], around[core], shown[core], shown_around[core])
        usable[core] = judged[core] & ((highest < near_white) | (measured[core] < bright))
    return usable


@kernel
def _moments(values: _Values, usable: Mask, level: np.float32) -> Doubles:
    """Returns (3, 4): sums of 1, the shown value and its detail, times those and the measured value.

    Values count from `level`. All cores are used, since a sample of a sparse field may miss the few objects
    that set the gain.
    """
    measured, _, shown, shown_around = values
    n = s = d = m = ss = sd = sm = dd = dm = np.float32(0)
    for core in range(len(usable)):
        weight = np.float32(usable[core])
        seen, detail = weight * (shown[core] - level), weight * (shown[core] - shown_around[core])
        wanted = weight * (measured[core] - level)
        n, s, d, m = n + weight, s + seen, d + detail, m + wanted
        ss, sd, sm = ss + seen * seen, sd + seen * detail, sm + seen * wanted
        dd, dm = dd + detail * detail, dm + detail * wanted
    return np.array([[n, s, d, m], [s, ss, sd, sm], [d, sd, dd, dm]]).astype(np.float64)


@kernel
def _errors(values: _Values, usable: Mask, fit: Floats) -> Floats:
    """Returns (2, cores): what the fit leaves of each usable core, and the square of its detail."""
    (measured, around, shown, shown_around), errors = values, np.empty((2, len(usable)), np.float32)
    own, others, offset = fit[0], fit[1], fit[2]
    for core in range(len(usable)):
        error = measured[core] - own * shown[core] - others * shown_around[core] - offset
        errors[0, core] = error * np.float32(usable[core])
        # Only detail that both show excuses an error, or what was erased or invented would excuse itself.
        detail, shown_detail = measured[core] - around[core], own * (shown[core] - shown_around[core])
        errors[1, core] = min(detail * detail, np.float32(_SHOWN_DETAIL) * shown_detail * shown_detail)
    return errors
