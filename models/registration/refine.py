"""Least squares from a nearby guess: moves the GT until it predicts what each FB sample measured.

At the finest level the samples are the cores themselves. No interpolated picture takes part, so neither the
honeycomb nor aliased bars can pull the answer.
"""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Doubles, Floats
from uncomb.models.registration.filters import sample
from uncomb.models.registration.geometry import Circle, scale_of
from uncomb.models.registration.views import GtView, Samples

MOTIONS = 6
SIMILAR = 4
"""The first four motions are shift, scale and rotation. The last two are shear."""

_FEWEST_SAMPLES = 150
_TILES = 4
# Crosstalk and the read-out tie neighbouring residuals together. The formula takes them as independent.
_ERROR_INFLATION = 1.5
_MOST_ITERATIONS = 12  # Gauss-Newton converges in a few from a good guess, and never from a bad one.
_SHEAR_SIGMAS = 5  # Shear is kept only when it is this significant, since real rigs have next to none.
_SCALE_DRIFT = (0.7, 1.4)  # A fit that leaves this range of its guess has diverged.


def motion_rows(across: Floats, down: Floats, x: Floats, y: Floats) -> list[Floats]:
    """Returns how a picture with these slopes changes under each motion. x and y are in the field's radii."""
    xx, yy, xy, yx = across * x, down * y, across * y, down * x
    return [across, down, xx + yy, yx - xy, xx - yy, yx + xy]


@dataclass(frozen=True)
class AffineFit:
    fb_to_gt: Doubles
    field: Circle
    sigma_px: float
    """The blur of the GT that would suit the samples best."""
    _rows: Floats
    _residuals: Floats
    _places: Floats
    _inverse: Doubles

    def finalise(self, rim: Doubles) -> tuple[Doubles, float]:
        """Returns `fb_to_gt` without any shear that noise could explain, and its largest standard error."""
        scatter = self._rows * self._residuals
        spread = self._inverse @ (scatter @ scatter.T).astype(np.float64) @ self._inverse
        covariance = _ERROR_INFLATION**2 * spread[:MOTIONS, :MOTIONS] + 1e-10 * np.eye(MOTIONS)
        shear, matrix = _shear_px(self.fb_to_gt, self.field), self.fb_to_gt
        weights = np.linalg.inv(covariance[SIMILAR:, SIMILAR:])
        if shear @ weights @ shear < _SHEAR_SIGMAS**2:
            pull = covariance[:, SIMILAR:] @ weights
            matrix = matrix @ _motion(-pull @ shear, self.field)
            covariance = covariance - pull @ covariance[SIMILAR:]
        x, y = ((rim - self.field[:2]) / self.field[2]).T.astype(np.float32)
        ones, zeros = np.ones_like(x), np.zeros_like(x)
        moves = np.array([motion_rows(ones, zeros, x, y), motion_rows(zeros, ones, x, y)])
        return matrix, float(np.sqrt(np.einsum("aip,ij,ajp->p", moves, covariance, moves).max()))

    def residual_px(self) -> float:
        """Returns the largest shift that a tile of the field still asks for."""
        column, row = np.clip((self._places + 1) * (_TILES / 2), 0, _TILES - 1).astype(np.intp)
        across, down, left = self._rows[0], self._rows[1], self._residuals
        slope = across * across + down * down
        products = (
            across * across,
            across * down,
            down * down,
            across * left,
            down * left,
            slope * left * left,
        )
        xx, xy, yy, xr, yr, scatter = (
            np.bincount(row * _TILES + column, each, _TILES**2) for each in products
        )
        # Damped, so that a tile with edges in one direction reports a shift across them only.
        damping = 0.05 * np.mean(xx + yy) / 2
        xx, yy = xx + damping, yy + damping
        determinant = xx * yy - xy * xy
        shifts = np.hypot(yy * xr - xy * yr, xx * yr - xy * xr) / determinant
        # The largest of many noisy shifts would otherwise stand for a distortion that is not there.
        noise = _ERROR_INFLATION * np.sqrt(scatter / determinant)
        return float(np.sqrt(np.maximum(shifts**2 - (2 * noise) ** 2, 0)).max())


def refine(
    samples: Samples, gt: GtView, fb_to_gt: Doubles, field: Circle, *, motions: int, tolerance_px: float
) -> AffineFit | None:
    """Fits the first `motions` motions by Gauss-Newton. Returns None if the pictures part or hardly overlap.

    The GT's uneven light, black level and difference in focus are fitted alongside.
    """
    scale = scale_of(fb_to_gt)
    image, onto_image = gt.blurred(samples.sigma_px * scale)
    height, width = image.shape
    brightness = float(image[::4, ::4].std()) or 1.0
    points = np.ascontiguousarray(samples.points.T, np.float32)
    places = (points - np.array(field[:2], np.float32)[:, None]) / np.float32(field[2])
    margin = 1 + 2 * samples.sigma_px * scale * onto_image[0, 0]
    weights: Floats | None = None
    gain = np.zeros(0, np.float32)
    for _ in range(_MOST_ITERATIONS):
        matrix = (onto_image @ fb_to_gt).astype(np.float32)
        u, v = matrix[:2, :2] @ points + matrix[:2, 2:]
        inside = (u > margin) & (u < width - 1 - margin) & (v > margin) & (v < height - 1 - margin)
        if np.count_nonzero(inside) < _FEWEST_SAMPLES:
            return None
        middle, east, west, south, north = (
            sample(image, u + du, v + dv) / brightness
            for du, dv in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
        )
        x, y = places
        shading = np.array([np.ones_like(x), x, y, x * x, x * y, y * y])
        curvature = (east + west + south + north - 4 * middle) * scale_of(matrix.astype(np.float64)) ** 2
        if weights is None:
            weights = np.ones_like(x)
            gain = _solve(np.vstack([shading * middle, shading[:3]]) * inside, samples.values)[0][:6]
        local_gain = gain @ shading
        across, down = matrix[:2, :2].T @ np.array([east - west, south - north]) * (local_gain / 2)
        moving = motion_rows(across, down, x, y)[:motions]
        rows = np.vstack([*moving, local_gain * curvature, shading * middle, shading[:3]])
        weights *= inside
        rows *= weights
        solution, inverse = _solve(rows, samples.values * weights)
        residuals = samples.values * weights - solution @ rows
        step, gain = solution[:motions], solution[motions + 1 : motions + 7]
        fb_to_gt = fb_to_gt @ _motion(np.pad(step, (0, MOTIONS - motions)), field)
        if not _SCALE_DRIFT[0] < scale_of(fb_to_gt) / scale < _SCALE_DRIFT[1]:
            return None
        if np.abs(step).max() < tolerance_px:
            break
        weights = _robust_weights(residuals / np.maximum(weights, 1e-6), (across**2 + down**2) * inside)
    variance = max(samples.sigma_px**2 + 2 * float(solution[motions]), 0)
    return AffineFit(fb_to_gt, field, float(np.sqrt(variance)), rows, residuals, places, inverse)


def _solve(rows: Floats, values: Floats) -> tuple[Floats, Doubles]:
    normal = (rows @ rows.T).astype(np.float64)
    inverse = np.linalg.inv(normal + np.diag(1e-6 * np.diag(normal) + 1e-12))
    return (inverse @ (rows @ values)).astype(np.float32), np.asarray(inverse, np.float64)


def _robust_weights(residuals: Floats, edges: Floats) -> Floats:
    """Quiets dust that one camera alone sees. The yardstick is the misfit at edges, which hold the answer."""
    squares = residuals * residuals
    typical = float(squares @ edges) / (float(edges.sum()) + 1e-20) + 1e-20
    return np.asarray(1 / np.sqrt(1 + squares / np.float32(6 * typical)), np.float32)


def _motion(amounts: Doubles | Floats, field: Circle) -> Doubles:
    """Returns the 3 x 3 matrix on the FB grid, from each motion's size in pixels at the rim."""
    scale, turn, stretch, skew = np.asarray(amounts[2:], np.float64) / field[2]
    linear = np.array([[scale + stretch, skew - turn], [skew + turn, scale - stretch]])
    matrix = np.eye(3)
    matrix[:2, :2] += linear
    matrix[:2, 2] = amounts[:2] - linear @ field[:2]
    return matrix


def _shear_px(fb_to_gt: Doubles, field: Circle) -> Doubles:
    """Returns the last two motions' share of a matrix that is nearly a similarity."""
    metric = fb_to_gt[:2, :2].T @ fb_to_gt[:2, :2]
    return np.asarray(
        field[2] * np.array([(metric[0, 0] - metric[1, 1]) / 2, metric[0, 1]]) / np.trace(metric)
    )
