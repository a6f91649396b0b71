"""Slow changes of light across a flat, which may stay with the optics when the probe turns or moves."""

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.bundle.calibrated import CalibratedBundle

PRIOR = np.array([0.45, 0.45, 0.1])
"""The chances that the optics own all the shading, all but the fall toward the rim, or none."""

_CELL_PITCHES, _SMOOTHING_CELLS = 3, 3
"""Shading is wider than about ten pitches. Finer detail is dust and the cores' own gains."""
_BEYOND = (-0.5, 0.2)
"""How far the logarithm of the light may leave the flat's range, where the flat did not see the sensor."""
_DEGREES = [(across, total - across) for total in range(5) for across in range(total + 1)]
_INDEPENDENT_MODES = 10
"""The weight of a frame's evidence: somewhat fewer than its polynomials, as scenes are not Gaussian."""
_LEAST_SCENE = 0.002
"""No scene is more even than this, which bounds the evidence of an empty field."""
_WEIGHED_CORES = 3000


class Shading:
    """The slow part of a flat's light, as a function of the place on the sensor."""

    def __init__(self, bundle: CalibratedBundle) -> None:
        self._centres, self._cell_px = bundle.centres, _CELL_PITCHES * bundle.pitch_px
        self._middle, self._radius_px = bundle.centres.mean(axis=0), bundle.centres.std(axis=0).sum()
        logs = np.log(bundle.flat_readings.mean(axis=0))
        logs = np.clip(logs, *np.quantile(logs, [0.01, 0.99]))
        terms = self._terms(bundle.centres)
        weights = np.linalg.lstsq(terms.T @ terms, terms.T @ logs)[0]
        rest = self._smoothed(logs - terms @ weights, bundle.shape)
        y, x = np.indices(rest.shape).reshape(2, -1) * self._cell_px
        terms = self._terms(np.c_[x, y])
        whole = (terms @ weights).reshape(rest.shape) + rest
        self._range = np.quantile(self._at(whole, bundle.centres), [0, 1]) + _BEYOND
        self._maps = np.clip(whole, *self._range), whole - weights[1] * terms[:, 1].reshape(rest.shape)
        self._at_home = self._logs(bundle.centres)

    def changes(self, centres: Doubles) -> Floats:
        """Returns (3, cores): the logarithm of each core's change of light at `centres`, as in `PRIOR`."""
        return np.asarray(np.clip(self._logs(centres) - self._at_home, -1, 1), np.float32)

    def weigh(self, changes: Floats, values: Floats) -> Doubles:
        """Returns the chances of the three `changes`, given a frame's (cores,) values without any of them.

        A scene has slow changes of its own, so it decides only where the changes are larger than those.
        """
        lit = np.flatnonzero(values > 0.1 * max(float(values.mean()), 0))
        lit = lit[:: len(lit) // _WEIGHED_CORES + 1]
        if len(lit) < 10 * len(_DEGREES):
            return PRIOR
        u, v = ((self._centres[lit] - self._middle) / self._radius_px).T
        modes = np.linalg.qr(np.stack([u**across * v**down for across, down in _DEGREES], axis=1))[0]
        # A scene's slowest changes are its largest. Its mean says nothing, and gets no weight.
        left = (np.log(values[lit]) - changes[:, lit]) @ modes * np.sqrt(np.sum(_DEGREES, axis=1))
        variances = (left**2).mean(axis=1) / len(lit) + _LEAST_SCENE**2
        chances = PRIOR * (variances / variances.min()) ** (-_INDEPENDENT_MODES / 2)
        return np.asarray(chances / chances.sum())

    def _logs(self, centres: Doubles) -> Floats:
        return np.stack(
            [*(self._at(each, centres) for each in self._maps), np.zeros(len(centres), np.float32)]
        )

    def _terms(self, points: Doubles) -> Doubles:
        u, v = ((points - self._middle) / self._radius_px).T
        return np.stack([np.ones_like(u), u * u + v * v, u, v, u * v, u * u - v * v], axis=1)

    def _smoothed(self, logs: Floats, shape: tuple[int, int]) -> Doubles:
        rows, columns = (int(size / self._cell_px) + 2 for size in shape)
        cells = np.rint(self._centres / self._cell_px).astype(int) @ [1, columns]
        sums, counts = (
            cv2.GaussianBlur(
                np.bincount(cells, amount, rows * columns).reshape(rows, columns), (0, 0), _SMOOTHING_CELLS
            )
            for amount in (logs, np.ones(len(logs)))
        )
        # Beyond the bundle it fades, which leaves the quadratic.
        return np.asarray(sums / (counts + 0.05 * counts.max()))

    def _at(self, raster: Doubles, centres: Doubles) -> Floats:
        # OpenCV takes under 32,767 columns.
        padded = np.zeros((-(-len(centres) // 1024) * 1024, 2), np.float32)
        padded[: len(centres)] = centres / self._cell_px
        places = padded.reshape(-1, 1024, 2)
        x, y = places[..., 0], places[..., 1]
        found = cv2.remap(raster.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(found.ravel()[: len(centres)], np.float32)
