"""A smooth flow over a small image, as a weighted sum of bending modes, and its fit to local evidence."""

from collections.abc import Callable

import numpy as np

from uncomb.models.arrays import Doubles
from uncomb.models.registration.rigid import Pose
from uncomb.models.runtime.backend import MATMUL_COLUMNS, TINY, Array, Backend

_LOOSE_VARIANCE, _LOOSE_FALL = 0.3, 1.5
"""Before any evidence, a mode of k half waves has a variance of 0.3 / (1 + k^2)^1.5 square pixels.

That allows for the deformation of colon mucosa between frames that are a twelfth of a second apart.
"""
_BAND_EDGES = (0.5, 1.2, 3, 5, 7.5)
"""Modes are grouped by their number of half waves, and each band's variance is measured on its own."""
_LEAST_LOOSENESS = 1e-5
_AFFINE_MODES = 3
_MOST_PERSISTENCE = 0.9
_NOISE_MARGIN = 2.0
"""The field is round and modes are square, so they share evidence, and are noisier than each alone seems."""


class FlowModes:
    """The modes of one image size, from a shift upward. Weights are (2, modes), in pixels along x and y."""

    def __init__(self, backend: Backend, shape: tuple[int, int], half_waves: int, step: int = 1) -> None:
        """Takes the modes of under `half_waves` across (rows, columns) `shape`, shrunk by `step`."""
        self._backend = backend
        down, across = (_bending_modes(side, half_waves) for side in shape)
        size = max(half_waves, MATMUL_COLUMNS)
        y, x = np.indices((half_waves, half_waves)).reshape(2, -1)
        # The order does not depend on `half_waves`, so fewer modes are the first of more.
        order = np.lexsort((y, x * x + y * y))
        y, x = (each[order][np.hypot(x, y)[order] < half_waves] for each in (y, x))
        self.count = len(x)
        self._slopes = float(across[1, 1] - across[0, 1]), float(down[1, 1] - down[0, 1])
        self._middle = complex(shape[1] - 1, shape[0] - 1) / 2
        down, across = (
            modes[: len(modes) // step * step].reshape(-1, step, half_waves).mean(axis=1)
            @ np.eye(half_waves, size)
            for modes in (down, across)
        )
        self._down, self._across = backend.array(down), backend.array(across)
        self._down_t, self._across_t = backend.array(down.T), backend.array(across.T)
        self._flat = backend.array(y * size + x)
        self._spread = backend.array(np.eye(size**2)[y * size + x])
        first, second = np.triu_indices(half_waves)
        pair = np.zeros((half_waves, half_waves), int)
        pair[first, second] = pair[second, first] = np.arange(len(first))
        self._down_pairs = backend.array((down[:, first] * down[:, second]).T)
        self._across_pairs = backend.array(across[:, first] * across[:, second])
        # Each entry of the normal matrix is one sum over products of pairs, of the terms xx, xy or yy.
        rows, columns = np.tile(pair[y[:, None], y], (2, 2)), np.tile(pair[x[:, None], x], (2, 2))
        term = np.kron([[0, 1], [1, 2]], np.ones((self.count, self.count), int))
        self._entries = backend.array((term * len(first) + rows) * len(first) + columns)
        rows, columns = ((np.arange(side) - (side - 1) / 2)[:, None] ** np.arange(3) for side in shape)
        self._powers = backend.array(rows.T), backend.array(columns @ np.eye(3, MATMUL_COLUMNS))
        self._set_up_prior(np.hypot(x, y))

    def field(self, weights: Array) -> Array:
        """Returns the flow as (2, rows, columns), in pixels of the full image."""
        matmul, size = self._backend.matmul, self._down.shape[1]
        squares = matmul(weights, self._spread).reshape(2, size, size)
        return self._backend.xp.stack([matmul(self._down, matmul(each, self._across_t)) for each in squares])

    def normal_matrix(self, products: Array) -> Array:
        """Projects (3, rows, columns) weighted products of slopes, xx, xy and yy, on all pairs of modes."""
        matmul = self._backend.matmul
        sums = [matmul(self._down_pairs, matmul(each, self._across_pairs)) for each in products]
        return self._backend.xp.stack(sums).take(self._entries)

    def project(self, pulls: Array) -> Array:
        """Projects (2, rows, columns) weighted products of the residual and the slopes on the modes."""
        matmul = self._backend.matmul
        sums = [matmul(matmul(self._down_t, each), self._across).take(self._flat) for each in pulls]
        return self._backend.xp.stack(sums)

    def stepper(self, matrix: Array, looseness: Array) -> Callable[[Array, Array], Array]:
        """Returns the Gauss-Newton step from weights and their projected pulls to better weights.

        `looseness` holds each band's prior variance, as a share of the loosest. Rigid motion is free.
        """
        xp = self._backend.xp
        prior = self._strain * (1 / ((looseness[:, None] * self._bands).sum(axis=0) * self._variances + TINY))
        # The ridge holds still along a direction that the picture does not show, such as along stripes.
        solve = self._backend.solver(matrix + prior + xp.diag(1e-5 * xp.diag(matrix) + 1e-2))

        def step(weights: Array, pulls: Array) -> Array:
            restoring = (prior * weights.reshape(-1)).sum(axis=1)
            return weights + solve(pulls.reshape(-1) - restoring).reshape(2, -1)

        return step

    def measure_looseness(self, weights: Array, matrix: Array, assumed: Array) -> Array:
        """Returns each band's looseness, from `weights` that were fitted under an `assumed` one.

        It is what they hold beyond their noise. On a rigid slide that is next to nothing, so that in dim
        light all the evidence goes into three numbers.
        """
        evidence, believed = self._evidence(matrix, assumed)
        strain = (self._strain * weights.reshape(-1)).sum(axis=1) * weights.reshape(-1)
        excess = (strain - _NOISE_MARGIN * believed**2 / evidence) / self._variances
        looseness = (self._bands * excess).sum(axis=1) / ((self._bands * believed**2).sum(axis=1) + TINY)
        return looseness.clip(_LEAST_LOOSENESS, 10)

    def significance(self, weights: Array, matrix: Array, assumed: Array) -> Array:
        """Returns the power of fitted `weights` over what noise alone gives them, under that looseness."""
        flat, (_, believed) = weights.reshape(-1), self._evidence(matrix, assumed)
        return ((matrix * flat).sum(axis=1) * flat).sum() / (believed.sum() + 1)

    def from_pose(self, pose: Pose) -> Array:
        """Returns the weights of the flow that takes each pixel to its place under `pose`."""
        shift, turn = pose(self._middle) - self._middle, complex(pose.turn) - 1
        terms = np.zeros(self.count, complex)
        terms[:3] = shift, turn / self._slopes[0], 1j * turn / self._slopes[1]
        return self._backend.array([terms.real, terms.imag])

    def rigid_part(self, flow: Array, trust: Array, scale: tuple[float, float], middle: complex) -> Pose:
        """Returns the shift and turn that come closest to a flow, on a larger image.

        Args:
            flow: (2, rows, columns), as from `field`.
            trust: How much each pixel counts.
            scale: How many of the larger image's pixels one of these spans, along x and y.
            middle: Where this image's middle lies on the larger one, as x + iy.
        """
        backend, (down, across) = self._backend, self._powers
        maps = trust, trust * flow[0], trust * flow[1]
        moments = backend.xp.stack([backend.matmul(backend.matmul(down, each), across) for each in maps])
        units = np.outer(scale[1] ** np.arange(3), scale[0] ** np.arange(3))
        mass, flow_x, flow_y = backend.to_numpy(moments)[..., :3] * units
        mass, moved = mass / mass[0, 0], (scale[0] * flow_x + 1j * scale[1] * flow_y) / mass[0, 0]
        centre, shift = complex(mass[0, 1], mass[1, 0]), complex(moved[0, 0])
        spread = mass[0, 2] + mass[2, 0] - abs(centre) ** 2
        turn = complex(
            np.exp(1j * np.angle(spread + moved[0, 1] - 1j * moved[1, 0] - centre.conjugate() * shift))
        )
        return Pose(turn, shift + (1 - turn) * (centre + middle))

    def extended(self, weights: Array, earlier: Array) -> Array:
        """Returns all modes' weights from those of the first few, and all of an `earlier` flow's.

        Tissue tends to go on bending as it did, so the fine modes persist as far as the coarse ones have.
        """
        count = weights.shape[1]
        now, before = weights[:, _AFFINE_MODES:], earlier[:, _AFFINE_MODES:count]
        persistence = ((now * before).sum() / ((before * before).sum() + TINY)).clip(0, _MOST_PERSISTENCE)
        return self._backend.xp.concatenate([weights, persistence * earlier[:, count:]], axis=1)

    def _evidence(self, matrix: Array, assumed: Array) -> tuple[Array, Array]:
        """Returns the precision with which each weight is measured, and the share of it that is believed."""
        evidence = self._backend.xp.diag(matrix) + TINY
        prior = (assumed[:, None] * self._bands).sum(axis=0) * self._variances
        return evidence, evidence * prior / (evidence * prior + 1)

    def _set_up_prior(self, half_waves: Doubles) -> None:
        backend, count = self._backend, self.count
        bands = np.tile(np.searchsorted(_BAND_EDGES, half_waves), 2)
        self._bands = backend.array(bands == np.arange(len(_BAND_EDGES) + 1)[:, None])
        self._variances = backend.array(np.tile(_LOOSE_VARIANCE / (1 + half_waves**2) ** _LOOSE_FALL, 2))
        self.loosest = backend.array(np.ones(len(_BAND_EDGES) + 1))
        # Projects the shift and the rotation out of the weights.
        rigid = np.zeros((3, 2 * count))
        rigid[0, 0] = rigid[1, count] = 1
        rigid[2, [2, count + 1]] = np.array([-self._slopes[0], self._slopes[1]]) / np.hypot(*self._slopes)
        self._strain = backend.array(np.eye(2 * count) - rigid.T @ rigid)


def _bending_modes(side: int, count: int) -> Doubles:
    """Returns (side, count) orthogonal modes of unit power: a constant, a slope, and ever more half waves."""
    places = (np.arange(side) + 0.5) / side
    waves = np.cos(np.pi * places[:, None] * np.arange(count))
    # Cosines end level, which tissue does not. Ending them beyond the image frees their slopes at its rim.
    waves[:, 1] = places
    waves[:, 2:] = np.cos(np.pi * (0.05 + 0.9 * places[:, None]) * np.arange(2, count))
    modes, triangle = np.linalg.qr(waves)
    return np.asarray(modes * np.sign(np.diag(triangle)) * side**0.5)
