"""The flow between two consecutive thumbnails, which hold about one pixel for every three cores."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.fft import next_fast_len

from uncomb.models.arrays import Mask
from uncomb.models.registration.filters import erode, shrink_mask
from uncomb.models.registration.flow import FlowModes
from uncomb.models.registration.rigid import Pose, enlarging
from uncomb.models.runtime.backend import TINY, Array, Backend

LEAST_OVERLAP = 0.3
_LEAST_MATCH = 0.4
CERTAIN_MATCH = 0.93
"""Above this correlation at the coarse scale, the fine one has nothing to add."""
_CHANCE_MATCH = 18.0
"""Over n pixels, unrelated tissue can be bent into a correlation of up to this over the root of n."""
_MOST_CHANCE, _AMPLE_OVERLAP = 0.85, 0.7
"""No more is asked of frames that overlap by this much, or a small bundle would never be tracked."""
_FAR_WIDTHS, _LEAST_FINE_MATCHES = (0.2, 0.4), (0.2, 0.8)
"""Across a far step, a few bright objects can be lined up by chance, so more is asked of the detail."""
TURNS_DEG = (5, -5, 10, -10)
_LARGEST_SEARCH = 80
"""The side in pixels above which a thumbnail is halved before all shifts are tried."""
_FINE_BAND, _COARSE_BAND = (0.6, 2.5), (0.7, 4.0)
"""The sigmas of the band-pass filters. Finer detail is aliased, and coarser shading stays with the probe."""
_SHADING_STEP, _SHADING_SIGMA = 4, 1.5
_MARK_FALL = 4.0
"""How quickly trust falls with a mark's contrast beyond the limit."""
_STATIC_LIMIT, _CHANGED_LIMIT = 2.5, 3.0
"""Contrast is clipped at the first times the usual, plus the second times the change between the frames."""
_HALF_WAVES = 6
_PIXELS_PER_VOTE = 4
"""Filtered pixels err together, so this many count as one measurement."""
_SETTLED_PX = 0.1
_MOST_STEPS, _GUESS_STEPS = 6, 3


@dataclass(frozen=True)
class ThumbnailFit:
    """How a thumbnail lies on the one before it."""

    weights: Array
    """The `FlowModes` weights of the flow from each new pixel to its place in the old thumbnail."""
    match: float
    """The correlation where they overlap."""
    trust: Array
    """A map that is 1, and falls toward 0 near strong marks that stayed put."""


class ThumbnailMatcher:
    """Searches all shifts and a few turns, and then bends the best from coarse to fine."""

    def __init__(self, backend: Backend, mask: Mask) -> None:
        """`mask` marks the thumbnail's pixels that lie inside the bundle."""
        self._backend, self._inside = backend, backend.array(mask)
        share = backend.blur(backend.shrink(self._inside, _SHADING_STEP), _SHADING_SIGMA)
        self._shading_scale, self._area = 1 / share.clip(1e-6, None), float(mask.sum())
        self._levels = [_Level(backend, mask, 1, _FINE_BAND, _HALF_WAVES)]
        step = 1
        while np.sqrt(mask.sum()) / step > _LARGEST_SEARCH:
            step *= 2
        self._levels.insert(0, _Level(backend, mask, step, _COARSE_BAND, _HALF_WAVES))
        self.modes = self._levels[-1].modes
        self._width_px = 2 * np.sqrt((self._area + 1) / np.pi)

    def match(
        self, new: Array, old: Array, guess: Array | None = None, turns_deg: Sequence[float] = TURNS_DEG
    ) -> ThumbnailFit | None:
        """Returns the flow from `new` to `old`, or None if they show different tissue, or none.

        `guess` holds the weights of a likely flow. If it leads to a certain match, nothing is searched.
        """
        pair, trust = self._without_specks(self._backend.xp.stack([new, old]))
        coarse, fine = self._levels
        bands = coarse.band(pair)
        if guess is not None:
            weights, match, area = coarse.refine(bands, trust, guess, _GUESS_STEPS)
            if match > CERTAIN_MATCH and coarse.holds(match, area):
                return ThumbnailFit(weights, match, trust)
        for turn in np.exp(1j * np.radians([0, *turns_deg])):
            weights, match, area = coarse.refine(
                bands, trust, self.modes.from_pose(coarse.search(bands, turn))
            )
            holds = coarse.holds(match, area)
            if holds and match > CERTAIN_MATCH:
                return ThumbnailFit(weights, match, trust)
            if match > _LEAST_MATCH:
                # Tissue that moves in depth keeps its coarse shapes, but little of its detail.
                weights, match, area = fine.refine(fine.band(pair), trust, weights)
                widths = float((weights[:, 0] ** 2).sum()) ** 0.5 / self._width_px
                least = np.interp(widths, _FAR_WIDTHS, _LEAST_FINE_MATCHES)
                if match > least and (holds or fine.holds(match, area)):
                    return ThumbnailFit(weights, match, trust)
        return None

    def _without_specks(self, pair: Array) -> tuple[Array, Array]:
        """Returns two thumbnails without their shading or strong marks that stayed put, and the trust.

        Dirt on the tip may have ten times the tissue's contrast, and would hold the estimate still.
        """
        backend, xp = self._backend, self._backend.xp
        contrast = self._inside * (pair - self._shading(pair * self._inside))
        strengths = abs(contrast).sum(axis=(1, 2))
        # What is left of an even picture is rounding, which would match itself.
        scales = (strengths > 1e-5 * abs(pair).sum()) / (strengths + TINY) * self._area
        contrast *= scales[:, None, None]
        sizes, change = backend.each(_size_and_change, contrast[0], contrast[1])
        # A second pass, without what stands out, keeps the marks from hiding themselves.
        usual = self._shading(xp.minimum(sizes, _STATIC_LIMIT * self._shading(sizes)))
        limit, excess = backend.each(_limit_and_excess, sizes, usual, backend.blur(change, 1))
        faded = backend.each(_faded, contrast[0], contrast[1], limit, backend.blur(excess, 0.8))
        return faded[:2], faded[2]

    def _shading(self, maps: Array) -> Array:
        """Returns the smooth mean within the bundle of maps that are 0 outside it."""
        small = self._backend.blur(self._backend.shrink(maps, _SHADING_STEP), _SHADING_SIGMA)
        return self._backend.resize(small * self._shading_scale, tuple(maps.shape[-2:]))


def _size_and_change(new: Array, old: Array) -> tuple[Array, Array]:
    return 0.5 * (abs(new) + abs(old)), abs(new - old)


def _limit_and_excess(size: Array, usual: Array, change: Array) -> tuple[Array, Array]:
    limit = _STATIC_LIMIT * usual + _CHANGED_LIMIT * (change - usual).clip(0, None) + TINY
    return limit, (size / limit - 1).clip(0, 30)


def _faded(new: Array, old: Array, limit: Array, excess: Array) -> tuple[Array, Array, Array]:
    trust = 1 / (1 + _MARK_FALL * excess)
    return trust * new.clip(-limit, limit), trust * old.clip(-limit, limit), trust


def _powers(new: Array, seen: Array, trust: Array, trust_there: Array) -> tuple[Array, ...]:
    """Returns a pixel's weight in the overlap, and its weighted products for the correlation."""
    shared = trust * trust_there
    return shared, shared * new * new, shared * seen * seen, shared * new * seen


def _pulling(x: Array, y: Array, shared: Array, nearby: Array, floor: Array) -> tuple[Array, ...]:
    """Returns a pixel's weighted slopes along x and y, and its xx, xy and yy of the normal matrix."""
    vote = shared / (_PIXELS_PER_VOTE * (nearby + floor))
    return vote * x, vote * y, vote * x * x, vote * x * y, vote * y * y


class _Level:
    """One scale of detail."""

    def __init__(
        self, backend: Backend, mask: Mask, step: int, sigmas: tuple[float, float], half_waves: int
    ) -> None:
        self._backend, self._step, self._sigmas = backend, step, sigmas
        self.modes = FlowModes(backend, (mask.shape[0], mask.shape[1]), half_waves, step)
        inside = shrink_mask(mask, step)
        self._inside = backend.array(inside)
        self._shares = [self._inside / (backend.blur(self._inside, sigma) + 1e-3) for sigma in sigmas]
        # Near the rim the filters are lopsided, and shift what they show.
        depth = cv2.distanceTransform(erode(inside, 1).astype(np.uint8), cv2.DIST_L2, 3)
        weights = np.minimum(depth / sigmas[1], 1)
        self._weights, self._area = backend.array(weights), float((weights**2).sum())
        self._pixels = backend.array(np.indices(inside.shape, float)[::-1])
        self._padded = tuple(next_fast_len(int(1.5 * side) + 1, real=True) for side in inside.shape)
        overlap = np.fft.irfft2(abs(np.fft.rfft2(inside, self._padded)) ** 2, self._padded) / (
            inside.sum() + 1
        )
        self._fairness = backend.array(
            (overlap > LEAST_OVERLAP) / np.sqrt(np.maximum(overlap, LEAST_OVERLAP))
        )

    def band(self, pair: Array) -> Array:
        backend = self._backend
        small = (backend.shrink(pair, self._step) if self._step > 1 else pair) * self._inside
        detail, shading = (backend.blur(small, sigma) for sigma in self._sigmas)
        return detail * self._shares[0] - shading * self._shares[1]

    def search(self, bands: Array, turn: complex) -> Pose:
        """Returns the best whole shift at the given rotation, in the thumbnail's pixels."""
        backend, xp = self._backend, self._backend.xp
        middle = complex(bands.shape[2] - 1, bands.shape[1] - 1) / 2
        turned = Pose(turn, middle - turn * middle)
        if turn != 1:
            matrix = backend.array(turned.inverse.matrix)[:, :, None, None]
            places = matrix[:, 0] * self._pixels[0] + matrix[:, 1] * self._pixels[1] + matrix[:, 2]
            bands = xp.concatenate([backend.sample(bands[:1], places), bands[1:]])
        # The square root keeps one bright object from outvoting the rest of the field.
        new, old = backend.fft.rfft2(xp.sign(bands) * xp.sqrt(abs(bands)), self._padded)
        scores = backend.fft.irfft2(old * new.conj(), self._padded) * self._fairness
        shift = self._peak(scores)
        if abs(shift) < 1.5 and turn == 1:
            # A film on the tip matches at no shift, but cancels between the cross- and autocorrelation.
            own = backend.fft.irfft2(abs(old) ** 2 + abs(new) ** 2, self._padded) * self._fairness / 2
            moving = scores - own
            change, height, power = backend.to_numpy(xp.stack([-moving[0, 0], moving.max(), own[0, 0]]))
            if change > 0.1 * power and height > 0.5 * change and abs(beyond := self._peak(moving)) > 2.5:
                shift = beyond
        to_pixels = enlarging(self._step)
        return to_pixels @ Pose(1, shift) @ turned @ to_pixels.inverse

    def refine(
        self, bands: Array, trust: Array, weights: Array, steps: int = _MOST_STEPS
    ) -> tuple[Array, float, float]:
        """Returns better weights by Gauss-Newton, with the correlation and the area of the overlap."""
        backend, xp, modes = self._backend, self._backend.xp, self.modes
        trust = self._weights * (backend.shrink(trust, self._step) if self._step > 1 else trust)
        new, old = bands[0], xp.stack([bands[1], trust])
        slopes = xp.zeros_like(bands)
        slopes[0, :, 1:-1], slopes[1, 1:-1] = new[:, 2:] - new[:, :-2], new[2:] - new[:-2]
        slopes /= 2 * self._step
        step = None
        for _ in range(steps):
            seen, shared = backend.sample(old, self._pixels + modes.field(weights) / self._step)
            powers = backend.each(_powers, new, seen, trust, shared)
            total, own, other, both = powers.sum(axis=(1, 2)) + TINY
            residuals = new - xp.sqrt(own / other) * seen
            if step is None:
                nearby, floor = backend.blur(residuals * residuals, 2), 0.02 * own / total + TINY
                pulling = backend.each(_pulling, *slopes, powers[0], nearby, floor)
                step = modes.stepper(modes.normal_matrix(pulling[2:]), modes.loosest)
            last, weights = weights, step(weights, modes.project(pulling[:2] * residuals))
            report = xp.stack([((weights - last) ** 2).sum(), (both - TINY) / xp.sqrt(own * other), total])
            moved, match, area = backend.to_numpy(report).tolist()
            if moved < (_SETTLED_PX * self._step) ** 2:
                break
        return weights, match, area

    def holds(self, match: float, area: float) -> bool:
        """Returns whether a correlation over this many pixels shows the same tissue."""
        overlap = area / self._area
        chance = _CHANCE_MATCH / max(area, 1) ** 0.5
        if overlap > _AMPLE_OVERLAP:
            chance = min(chance, _MOST_CHANCE)
        return overlap > LEAST_OVERLAP and match > max(_LEAST_MATCH / overlap**0.5, chance)

    def _peak(self, scores: Array) -> complex:
        sides = np.array(self._padded)
        y, x = (np.array(divmod(int(scores.argmax()), sides[1])) + sides // 2) % sides - sides // 2
        return complex(x, y)
