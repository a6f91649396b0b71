"""Measuring a rig's optics from its pairs: a linear regression of the core values on blurs of the GT."""

import cv2
import numpy as np
from scipy.optimize import lsq_linear

from uncomb.models.arrays import Doubles, Floats, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.optics.spots import Spots
from uncomb.models.restoration.rig.core_filters import CoreFilters
from uncomb.models.restoration.rig.optics import (
    BLUR_SIGMAS,
    CLADDING_SIGMA,
    FIELD_TERMS,
    GLARE_SIGMAS,
    NOMINAL_CLADDING,
    RigOptics,
    field_terms,
)

_BLUR = slice(0, FIELD_TERMS * len(BLUR_SIGMAS))
_CROSSTALK = slice(_BLUR.stop, _BLUR.stop + 2)
_GLARE = slice(_CROSSTALK.stop, _CROSSTALK.stop + len(GLARE_SIGMAS) + 1)
_OFFSET = _GLARE.stop
"""The regression's columns. After the offset come the other channels."""
_MARGIN_PITCHES = 2
"""A core nearer than this to the edge of the GT's view gathers light that the GT did not see."""
_LEAST_CORES = 500
_LEAST_EXPLAINED = 0.8
"""The share of the cores' variance that the fit must explain. Less means noise, or pairs that differ."""
_CLIPPED = 0.98
"""A GT pixel above this share of the white level tells nothing of the light."""
_FIELD_RIDGE, _MIXING_RIDGE, _VEIL_RIDGE = 1e-5, 1e-3, 1e-3
"""Pulls toward zero, as shares of the GT's variance, for terms that the pairs may leave undecided."""


class RigFitter:
    """Gathers pairs one at a time, and keeps only their normal equations."""

    def __init__(self, channels: int, in_colour: bool) -> None:
        """`in_colour` says whether the GT has colours of its own, so that the FB's can be unmixed."""
        self._channels, self._others = channels, (channels - 1) * in_colour
        # The last row and column belong to the core values.
        self._products = np.zeros((channels, *(_OFFSET + self._others + 2,) * 2))
        self._variances, self._pitches = np.zeros((2, channels)), [0.0]
        self._view: tuple[Bundle, Mask, _GtAtCores] | None = None

    def add(self, bundle: Bundle, values: Floats, truths: Floats, mask: Mask) -> None:
        """Adds a pair.

        Args:
            bundle: The pair's calibration.
            values: The FB's (channels, cores) values, as shares of its white level.
            truths: The registered GT as (channels, height, width), in shares of its white level.
            mask: Where the GT is known.
        """
        if not (self._view and self._view[0] is bundle and np.array_equal(self._view[1], mask)):
            margin = np.ones((2 * round(_MARGIN_PITCHES * bundle.pitch_px) + 1,) * 2, np.uint8)
            x, y = np.rint(bundle.centres).astype(int).T
            inside = cv2.erode(mask.astype(np.uint8), margin, borderValue=0)
            seen = inside[y.clip(0, len(mask) - 1), x.clip(0, mask.shape[1] - 1)] > 0
            if seen.sum() < _LEAST_CORES:
                return
            self._view = bundle, mask, _GtAtCores(bundle, seen)
        view = self._view[2]
        self._pitches.append(bundle.pitch_px)
        shapes = [view.shapes(truth, mask.astype(np.float32)) for truth in truths]
        usable = view.unclipped(truths)
        if not usable.any():
            return
        for channel, own in enumerate(shapes):
            others = [shapes[(channel + 1 + step) % self._channels][1] for step in range(self._others)]
            rows = np.vstack([own, np.ones(len(usable)), *others, values[channel, view.seen]])[:, usable]
            self._products[channel] += rows @ rows.T
            self._variances[:, channel] += rows[[1, -1]].var(axis=1) * rows.shape[1]

    def solve(self, flat_levels: Doubles) -> RigOptics | None:
        """Returns the optics, or None if the pairs do not show them.

        `flat_levels` is (channels,): the share of the FB's white level at which a core's value is 1.
        """
        if not self._variances.all():
            return None
        fits = [self._solve_channel(channel) for channel in range(self._channels)]
        weights, errors = np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
        blur = weights[:, _BLUR].reshape(self._channels, FIELD_TERMS, -1)
        gains = blur[:, 0].sum(axis=1) + weights[:, _CROSSTALK.start : _GLARE.stop].sum(axis=1)
        if (errors > (1 - _LEAST_EXPLAINED) * self._variances[1]).any() or (gains <= 0).any():
            return None
        mixing = np.diag(gains)
        for channel, step in np.ndindex(self._channels, self._others):
            mixing[channel, (channel + 1 + step) % self._channels] = weights[channel, _OFFSET + 1 + step]
        unmixing = np.linalg.pinv(mixing / flat_levels[:, None])
        optics = RigOptics(
            blur / gains[:, None, None],
            weights[:, _CROSSTALK] / gains[:, None],
            weights[:, _GLARE] / gains[:, None],
            unmixing / unmixing.sum(axis=1, keepdims=True),
            self._pitches[-1],
        )
        return optics if optics.is_plausible() else None

    def _solve_channel(self, channel: int) -> tuple[Doubles, float]:
        """Returns the columns' weights, and the sum of squared errors that they leave."""
        products = self._products[channel]
        ridges, lowest = np.full(len(products) - 1, 1e-8), np.full(len(products) - 1, -np.inf)
        ridges[len(BLUR_SIGMAS) : _BLUR.stop], ridges[_OFFSET + 1 :] = _FIELD_RIDGE, _MIXING_RIDGE
        ridges[_GLARE.stop - 1] = _VEIL_RIDGE
        # Light is never negative, which keeps the fit sane at frequencies that the specimen lacks.
        lowest[: len(BLUR_SIGMAS)] = lowest[_CROSSTALK.start : _GLARE.stop] = 0
        lower = np.linalg.cholesky(products[:-1, :-1] + np.diag(ridges * self._variances[0, channel]))
        wanted, highest = np.linalg.solve(lower, products[:-1, -1]), np.full_like(lowest, np.inf)
        weights = lsq_linear(lower.T, wanted, (lowest, highest), "bvls").x
        # The cladding's light and the nearest glare look alike. What exceeds a nominal bundle's is glare.
        near = weights[: len(BLUR_SIGMAS)].sum() + weights[_CROSSTALK].sum()
        highest[_CROSSTALK.stop - 1] = max(NOMINAL_CLADDING * near, 1e-9)
        weights = lsq_linear(lower.T, wanted, (lowest, highest), "bvls").x
        residual = np.append(weights, -1)
        return np.maximum(weights, lowest), float(residual @ products @ residual)


class _GtAtCores:
    """Reads a GT through each shape of the point spread function, at the cores that it covers."""

    def __init__(self, bundle: Bundle, seen: Mask) -> None:
        self.seen, centres = seen, bundle.centres[seen]
        self._spots = [Spots.at(bundle.shape, centres, sigma * bundle.pitch_px) for sigma in BLUR_SIGMAS]
        self._cladding = Spots.at(bundle.shape, centres, CLADDING_SIGMA * bundle.pitch_px)
        self._filters = CoreFilters(centres, bundle.pitch_px)
        self._terms = field_terms(centres, bundle.centres).T

    def shapes(self, truth: Floats, mask: Floats) -> Doubles:
        """Returns (shapes, cores), in the order of the regression's columns. `mask` is 1 where the GT is."""
        blurs = np.array([spots.gather(truth) for spots in self._spots])
        leaks = [
            self._filters.around(blurs[1]),
            self._cladding.gather(np.asarray(truth * mask)) / self._cladding.gather(mask),
        ]
        glare = [self._filters.glare(blurs[1], weights) for weights in np.eye(len(GLARE_SIGMAS) + 1)]
        return np.vstack([*(self._terms[:, None] * blurs), leaks, glare])

    def unclipped(self, truths: Floats) -> Mask:
        """Returns the cores near which no channel of the GT is clipped."""
        clipped = ((truths > _CLIPPED) & (truths <= 1)).any(axis=0)
        return np.asarray(self._spots[1].gather(np.asarray(clipped, np.float32)) < 0.01)
