"""Whether a picture shows what the cores measured.

A network or fusion may add detail finer than the cores, but each core must still read in the picture what it
read in the frame. The picture's overall brightness and sharpness are fitted, since a model may have learned
another camera's. What is left is judged against the noise, core by core and together with its neighbours.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.readout import CoreReader, to_places, to_planes
from uncomb.models.bundle.torch_readout import TorchReadout
from uncomb.models.registration.filters import erode, shrink_mask
from uncomb.models.restoration.checks.boxes import boxes_around
from uncomb.models.restoration.method import CoreReading
from uncomb.models.restoration.restored import PictureWarning, WarningKind
from uncomb.models.runtime.backend import NEIGHBOURS, Array, Backend, grey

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


class Discrepancy(NamedTuple):
    """Scores that are above 1 wherever the picture differs, as arrays of the check's backend."""

    cores: Array
    patches: Array
    """A map of cells."""


class DiffersCheck:
    """Compares pictures with their frames' cores, for one calibration."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        """It computes on the `backend`, from which only a few numbers come back unless there is a warning."""
        self._backend, self._cell_px = backend, max(1, round(_CELL_PITCHES * bundle.pitch_px))
        reader = CoreReader(bundle.pitch_px)
        windows = reader.windows(to_places(bundle.centres), bundle.shape)
        self._read: Callable[[Image], Array] = partial(reader.read, windows=windows)
        if backend.in_torch:
            self._read = TorchReadout(reader, windows, bundle.shape[1], backend)
        inside = erode(shrink_mask(bundle.mask, self._cell_px), _RIM_CELLS)
        columns, rows = (bundle.centres // self._cell_px).astype(int).T
        cells = np.ravel_multi_index((rows, columns), inside.shape, "clip")
        self._inside, self._cells = backend.array(inside), backend.array(cells)
        self._judged = backend.array(inside.take(cells))
        nearest = cKDTree(bundle.centres).query(bundle.centres, NEIGHBOURS + 1)[1]
        self._neighbours = backend.array(nearest[:, 1:])
        density = self._spread(backend.array(np.ones((1, bundle.cores))))[0]
        # A patch of dead cores measured nothing to compare with.
        self._scales = (density > 0.3 * density.take(self._cells).mean()) / (density + 1e-6)

    def __call__(self, picture: Image, cores: CoreReading) -> PictureWarning | None:
        """Returns a warning with boxes around the parts that disagree, or None."""
        found, backend = self.discrepancy(picture, cores), self._backend
        if found is None or not backend.xp.maximum(found.cores.max(), found.patches.max()) > 1:
            return None
        marked: Mask = backend.to_numpy(found.patches > 1)
        marked.flat[backend.to_numpy(self._cells[found.cores > 1])] = True
        return PictureWarning(
            WarningKind.DIFFERS,
            boxes_around(~erode(~marked, 1) & erode(np.ones_like(marked), 1), self._cell_px, picture.shape),
            "The picture departs from what the cores measured: compare it with the unenhanced picture.",
        )

    def discrepancy(self, picture: Image, cores: CoreReading) -> Discrepancy | None:
        """Returns how far the picture is off, or None if too few of its cores can be judged."""
        backend, xp = self._backend, self._backend.xp
        levels, peaks = cores.located.levels, cores.located.layout.peak
        shown = grey(self._read(to_planes(picture)))
        light, clipped = backend.each(
            _light, backend.array(cores.values), backend.array(peaks[:, None]), levels.ceiling
        )
        measured = grey(clipped)
        # The neighbours' mean does not stop at the ceiling, to show a clipped rim.
        around, shown_around = backend.mean_of(xp.stack([grey(light), shown]), self._neighbours)
        peak, near_white = float(around.max()), _NEAR_WHITE * min(levels.white, levels.ceiling)
        values = measured, around, shown, shown_around
        (usable,) = backend.each(_usable, *values, self._judged, near_white, _BRIGHT * peak)
        chosen = xp.where(usable[::_STRIDE] > 0)[0] * _STRIDE
        if len(chosen) < _LEAST_CORES:
            return None
        level = max(float(measured.take(chosen).mean()), 1e-12)
        # All cores are fitted, since a sample of a sparse field may miss the few objects that set the gain.
        moments = backend.products(backend.each(_fitted_terms, measured, shown, shown_around, usable, level))
        errors = backend.each(_errors, *values, usable, *_fit(backend.to_numpy(moments), level))
        maps = self._spread(errors) * self._scales
        details = backend.pick(maps[1].reshape(1, -1), self._cells)[0]
        beside = backend.mean_of(errors[:1], self._neighbours)[0]

        noise = (float(cores.located.noise) * float(peaks.mean())) ** 2 + (_LEAST_NOISE * level) ** 2
        rounding = (picture.dtype.kind != "f") / 12
        read_noise = noise * cores.located.read_share
        shot_noise = (noise - read_noise) / level
        typical_light = around.take(chosen)
        noises = read_noise + shot_noise * typical_light + rounding
        excess = float((errors[0].take(chosen) ** 2 - noises).sum() / (details.take(chosen).sum() + 1e-20))
        mismatch = min(max(excess, _LEAST_MISMATCH), 1)
        alone, grouped = backend.each(
            _scores, errors[0], beside, details, around, level, read_noise, shot_noise, rounding, mismatch
        )
        limit = float(np.interp(excess, _REAL_MISMATCH, _LIMITS))
        # A method that is a little off everywhere is judged against its own usual error.
        scales = (
            1 / (most**2 * max(float(backend.median(scores.take(chosen))) / _MEDIAN_SQUARE, 1))
            for scores, most in ((alone, limit), (grouped, _GROUP_LIMIT * limit))
        )
        (worst,) = backend.each(_worst, alone, grouped, usable, *scales)
        contrast = max(peak - float(typical_light.min()), _LEAST_CONTRAST * peak, _LEAST_RANGE * levels.white)
        return Discrepancy(worst, abs(maps[0]) * self._inside / (TOLERANCE * contrast))

    def _spread(self, amounts: Array) -> Array:
        rows, columns = self._inside.shape
        totals = self._backend.sum_by(self._cells, amounts, rows * columns)
        return self._backend.blur(totals.reshape(-1, rows, columns), _PATCH_SIGMA_CELLS)


def _light(value: Array, peak: Array, ceiling: Array) -> tuple[Array, Array]:
    """Returns a core's light in one colour in counts, and the same as far as a picture can show it."""
    # A picture stops at zero, though noise or an error in the black level takes a core below it.
    light = (value * peak).clip(0, None)
    return light, light.clip(None, ceiling)


def _usable(
    measured: Array,
    around: Array,
    shown: Array,
    shown_around: Array,
    judged: Array,
    near_white: Array,
    bright: Array,
) -> tuple[Array]:
    """Returns 1 for a core that can be judged, and otherwise 0. Each `around` is its neighbours' mean."""
    highest = measured.clip(around, None).clip(shown, None).clip(shown_around, None)
    return (judged * ((highest < near_white) | (measured < bright)),)


def _fitted_terms(
    measured: Array, shown: Array, shown_around: Array, usable: Array, level: Array
) -> tuple[Array, ...]:
    """Returns 1, the shown value, its detail and the measured value of a usable core, from `level`."""
    return usable, usable * (shown - level), usable * (shown - shown_around), usable * (measured - level)


def _fit(moments: Doubles, level: float) -> tuple[float, float, float]:
    """Returns the factors on a core's shown value and its neighbours', and the offset, that best give it.

    `moments` holds the (4, 4) sums of the products of the `_fitted_terms`.
    """
    means = moments[0, 1:] / moments[0, 0]
    products = moments[1:3, 1:] - moments[0, 0] * np.outer(means[:2], means)
    means += level, 0, level
    gain, sharpening = np.linalg.solve(products[:2, :2] + 1e-9 * np.eye(2), products[:2, 2]).tolist()
    if gain <= 0:
        gain = sharpening = 0.0
    return gain + sharpening, -sharpening, float(means[2] - gain * means[0] - sharpening * means[1])


def _errors(
    measured: Array,
    around: Array,
    shown: Array,
    shown_around: Array,
    usable: Array,
    own: Array,
    others: Array,
    offset: Array,
) -> tuple[Array, Array]:
    """Returns what the fit leaves of a usable core, and the square of the core's detail."""
    error = measured - own * shown - others * shown_around - offset
    # Only detail that both show excuses an error, or what was erased or invented would excuse itself.
    detail, shown_detail = measured - around, own * (shown - shown_around)
    return error * usable, (detail * detail).clip(None, _SHOWN_DETAIL * shown_detail * shown_detail)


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


def _worst(
    alone: Array, grouped: Array, usable: Array, alone_scale: Array, group_scale: Array
) -> tuple[Array]:
    return (usable * (alone * alone_scale).clip(grouped * group_scale, None),)
