"""A shift and a rotation, and fitting one between two images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.runtime.backend import Array, Backend
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

Points = NDArray[np.complex128]
"""x + iy."""
_Place = TypeVar("_Place", complex, Points)

_MOST_STEPS = 12
_PATCH = 8
_AMPLE_ROWS = 160


@dataclass(frozen=True)
class Pose:
    """Takes the point x + iy to turn * (x + iy) + shift."""

    turn: complex = 1
    shift: complex = 0

    def __call__(self, points: _Place) -> _Place:
        return self.turn * points + self.shift

    def __matmul__(self, first: "Pose") -> "Pose":
        return Pose(self.turn * first.turn, self.turn * first.shift + self.shift)

    @property
    def inverse(self) -> "Pose":
        return Pose(1 / self.turn, -self.shift / self.turn)

    @property
    def matrix(self) -> Doubles:
        """2 x 3."""
        turn, shift = complex(self.turn), complex(self.shift)
        return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])

    def pull(self, image: Floats) -> Floats:
        """Returns, for each pixel, the image's value where the pose takes it, or 0 beyond the image."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(image, self.matrix, image.shape[::-1], flags=flags), np.float32)


def enlarging(step: float) -> Pose:
    """From the pixels of an image that was shrunk by `step` to the original's."""
    return Pose(step, (step - 1) / 2 * (1 + 1j))


def mean_pose(poses: Sequence[Pose], middle: complex) -> Pose:
    """Returns the pose with the mean of some nearly equal turns, and their mean place for the `middle`."""
    turn, place = sum(pose.turn for pose in poses), sum(pose(middle) for pose in poses) / len(poses)
    turn /= abs(turn)
    return Pose(turn, place - turn * middle)


@dataclass(frozen=True)
class PyramidLevel:
    """A shrunk, band-passed picture."""

    backend: Backend
    image: Array
    weights: Array
    """How much each pixel counts; zero within two pixels of the border."""
    step: int

    @property
    def stride(self) -> int:
        """Between the rows that a fit goes by. The image is smooth, so half of a large one tells as much."""
        return 1 + (len(self.image) > _AMPLE_ROWS)

    @cached_property
    def strength(self) -> float:
        return max(float(abs(self.image).sum()), 1e-30)

    def to_pixels(self, pose: Pose) -> Pose:
        return enlarging(self.step) @ pose @ enlarging(self.step).inverse

    def from_pixels(self, pose: Pose) -> Pose:
        return enlarging(self.step).inverse @ pose @ enlarging(self.step)


@dataclass(frozen=True)
class RigidFit:
    pose: Pose
    match: float
    """The correlation where the images overlap."""
    overlap: float
    """As a share of the field."""


def fit_pose(moving: PyramidLevel, fixed: PyramidLevel, start: Pose, tolerance: float = 0.01) -> RigidFit:
    """Gauss-Newton from `start`, free of brightness, and discounting the parts that disagree.

    Poses take the moving picture's full-size pixels to the fixed one's. `tolerance` is in the layers' pixels.
    """
    backend, (height, width) = moving.backend, moving.image.shape
    middle = complex(width - 1, height - 1) / 2
    pose, gain = moving.from_pixels(start), moving.strength / fixed.strength
    for step in range(_MOST_STEPS):
        terms = np.array([*pose.matrix.ravel(), gain], np.float32)
        if backend.in_torch:
            patches = _sum_patches_in_torch(moving, fixed.image, terms)
        else:
            patches = _sum_patches(moving.image, fixed.image, moving.weights, terms, moving.stride)
        area, own, other, both = backend.to_numpy(patches[:4].sum(axis=1, dtype=backend.xp.float64))
        if min(own, other) <= 0:
            return RigidFit(start, 0, 0)
        sums = backend.to_numpy(patches @ _agreement(backend, patches[4], patches[5] + patches[8]))
        xx, xy, xa, yy, ya, aa, *pulls = sums[5:].astype(np.float64)
        # The ridge holds still along a direction that the picture does not show, such as along stripes.
        ridge = (1e-6 * (xx + yy) + 1e-30) * np.diag([1, 1, abs(middle) ** 2])
        x, y, angle = np.linalg.solve(np.array([[xx, xy, xa], [xy, yy, ya], [xa, ya, aa]]) + ridge, pulls)
        turn = np.exp(1j * angle)
        pose, gain = pose @ Pose(turn, middle - turn * middle + complex(x, y)), np.sqrt(own / other)
        if step and np.hypot(x, y) + abs(angle * middle) < tolerance:
            break
    overlap = area / float(moving.weights[1 :: moving.stride].sum())
    return RigidFit(moving.to_pixels(pose), float(both / np.sqrt(own * other)), float(overlap))


def _agreement(backend: Backend, misfits: Array, steepness: Array) -> Array:
    """A weight for each patch, which falls if it looks further out of place than most."""
    typical = steepness.sum() / len(steepness)
    offsets = misfits / (steepness + (0.1 * typical + 1e-30))
    usual = backend.quantile_among(offsets, steepness >= 0.3 * typical, 1 / 3)
    return 1 / (1 + (offsets / (3 * usual + 1e-6)) ** 2)


def _sum_patches_in_torch(moving: PyramidLevel, fixed: Array, terms: Floats) -> Array:
    """Does what `_sum_patches` does with whole maps, which on a CPU would take several times as long."""
    backend, xp, here = moving.backend, moving.backend.xp, moving.image
    (height, width), (ux, uy, u, vx, vy, v, gain) = here.shape, terms.tolist()
    x, y = xp.arange(width, device=here.device), xp.arange(height, device=here.device)[:, None]
    # The weights are zero at the border, which is what a place beyond it reads.
    places = xp.stack([ux * x + uy * y + u, vx * x + vy * y + v])
    there, weight_there = backend.sample(xp.stack([fixed, moving.weights]), places)
    weight, rows = xp.zeros_like(here), slice(1, height - 2, moving.stride)
    weight[rows] = moving.weights[rows] * weight_there[rows]
    error, (dy, dx) = here - gain * there, xp.gradient(here)
    da = dy * (x - (width - 1) / 2) - dx * (y - (height - 1) / 2)
    firsts = xp.stack([xp.ones_like(here), here, there, here, error, dx, dx, dx, dy, dy, da, dx, dy, da])
    seconds = xp.stack([xp.ones_like(here), here, there, there, error, dx, dy, da, dy, da, da, *[error] * 3])
    whole_patches = xp.nn.functional.pad(weight * firsts * seconds, (0, -width % _PATCH, 0, -height % _PATCH))
    return _PATCH**2 * backend.shrink(whole_patches, _PATCH).flatten(1)


@kernel
def _between(image: Floats, at: int, width: int, across: np.float32, down: np.float32) -> np.float32:
    top, bottom = load_scalar(image, at), load_scalar(image, at + width)
    top += across * (load_scalar(image, at + 1) - top)
    bottom += across * (load_scalar(image, at + width + 1) - bottom)
    return np.float32(top + down * (bottom - top))


@kernel
def _sum_patches(moving: Floats, fixed: Floats, weights: Floats, terms: Floats, stride: int) -> Floats:
    """(14, patches): the area, three powers, the misfit, and the normal equations in x, y and angle."""
    height, width = moving.shape
    gain, half, columns = terms[6], np.float32(0.5), -(-width // _PATCH)
    sums = np.zeros((14, -(-height // _PATCH) * columns), np.float32)
    # Rows are warped first, so that the compiler can vectorise the sums.
    seen, shared = np.zeros(columns * _PATCH, np.float32), np.zeros(columns * _PATCH, np.float32)
    for y in range(1, height - 2, stride):
        for x in range(width):
            shared[x] = 0
            if load_scalar(weights, y * width + x) > 0:
                u = terms[0] * np.float32(x) + terms[1] * np.float32(y) + terms[2]
                v = terms[3] * np.float32(x) + terms[4] * np.float32(y) + terms[5]
                if 0 <= u < width - 1 and 0 <= v < height - 1:
                    left, top = int(u), int(v)
                    at, across, down = top * width + left, u - np.float32(left), v - np.float32(top)
                    seen[x] = _between(fixed, at, width, across, down)
                    shared[x] = _between(weights, at, width, across, down) * load_scalar(
                        weights, y * width + x
                    )
        arm_y = np.float32(y - (height - 1) / 2)
        for column in range(columns):
            xx = xy = xa = yy = ya = aa = xe = ye = ae = area = own = other = both = misfit = np.float32(0)
            for x in range(column * _PATCH, (column + 1) * _PATCH):
                at = y * width + x
                here, there, weight = load_scalar(moving, at), load_scalar(seen, x), load_scalar(shared, x)
                error = here - gain * there
                area, misfit = area + weight, misfit + weight * error * error
                own, other = own + weight * here * here, other + weight * there * there
                both += weight * here * there
                dx = half * (load_scalar(moving, at + 1) - load_scalar(moving, at - 1))
                dy = half * (load_scalar(moving, at + width) - load_scalar(moving, at - width))
                da = dy * (np.float32(x) - half * np.float32(width - 1)) - dx * arm_y
                xx, xy, xa = xx + weight * dx * dx, xy + weight * dx * dy, xa + weight * dx * da
                yy, ya, aa = yy + weight * dy * dy, ya + weight * dy * da, aa + weight * da * da
                xe, ye, ae = xe + weight * dx * error, ye + weight * dy * error, ae + weight * da * error
            if area > 0:
                totals = (area, own, other, both, misfit, xx, xy, xa, yy, ya, aa, xe, ye, ae)
                for index in range(14):
                    sums[index, y // _PATCH * columns + column] += totals[index]
    return sums
