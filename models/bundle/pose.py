"""Where a bundle lies on the sensor, compared with where it lay in its flat."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Image

_POWERS = [(across, total - across) for total in range(4) for across in range(total + 1)]


@dataclass(frozen=True, eq=False)
class Distortion:
    """A cubic displacement of the calibration's points. A relay lens bends another part of its field."""

    middle: Doubles
    radius_px: float
    weights: Doubles = field(default_factory=lambda: np.zeros((len(_POWERS), 2)))
    """(terms, 2): each term's displacement as (x, y), in pixels."""

    def terms(self, points: Doubles) -> Doubles:
        """Returns the value of each term at (points, 2), as (terms, points)."""
        u, v = ((points[:, axis] - self.middle[axis]) / self.radius_px for axis in (0, 1))
        across, down = ((np.ones_like(each), each, each * each, each * each * each) for each in (u, v))
        return np.stack([across[first] * down[second] for first, second in _POWERS])


@dataclass(frozen=True, eq=False)
class BundlePose:
    """A move, turn and change of scale, perhaps mirrored. The default leaves the bundle where it was."""

    matrix: Doubles = field(default_factory=lambda: np.eye(2, 3))
    """(2, 3): takes (x, y, 1) in the calibration's pixels to (x, y) in the frame's."""
    distortion: Distortion | None = None
    """Comes before the matrix. It is about a pixel at most, and only `apply` takes it into account."""

    @classmethod
    def from_complex(cls, factor: complex, offset: complex) -> "BundlePose":
        """Returns the pose that takes the point x + iy to `factor` times it, plus `offset`."""
        return cls(
            np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]])
        )

    @property
    def scale(self) -> float:
        """The frame's pixels for one of the calibration's."""
        (a, b, _), (c, d, _) = self.matrix.tolist()
        return float(abs(a * d - b * c) ** 0.5)

    @property
    def angle_deg(self) -> float:
        """How far the x axis has turned toward the y axis, which is clockwise on a screen: -180 to 180."""
        return float(np.degrees(np.arctan2(self.matrix[1, 0], self.matrix[0, 0])))

    @property
    def mirrored(self) -> bool:
        """Whether the frame shows the calibration's mirror image."""
        return bool(np.linalg.det(self.matrix[:, :2]) < 0)

    @property
    def is_shift(self) -> bool:
        """Whether the bundle has neither turned nor changed scale."""
        return self.matrix[:, :2].tolist() == [[1, 0], [0, 1]] and self.distortion is None

    def apply(self, points: Image) -> Doubles:
        """Returns where (points, 2) of the calibration, as (x, y) in pixels, lie in the frame."""
        points = np.asarray(points, np.float64)
        bent = self.distortion.weights.T @ self.distortion.terms(points) if self.distortion else 0
        moved = self.matrix[:, :2] @ (points.T + bent) + self.matrix[:, 2:]
        return np.ascontiguousarray(moved.T)

    def inverse(self) -> "BundlePose":
        """Returns the pose that leads from the frame back to the calibration."""
        return BundlePose(np.asarray(cv2.invertAffineTransform(self.matrix), np.float64))

    def then(self, other: "BundlePose") -> "BundlePose":
        """Returns this pose followed by the matrix of another."""
        return BundlePose(other.matrix @ np.vstack([self.matrix, [0, 0, 1]]), self.distortion)

    def shifted(self, shift_px: tuple[float, float]) -> "BundlePose":
        """Returns this pose followed by a move of (x, y) pixels."""
        matrix = self.matrix.copy()
        matrix[:, 2] += shift_px
        return BundlePose(matrix, self.distortion)

    def to_frame(self, image: Image, shape: tuple[int, ...] | None = None) -> Image:
        """Resamples an image or mask of the calibration's grid onto a frame of (height, width) `shape`.

        The shape defaults to the image's own. Beyond the image, its edge is repeated.
        """
        height, width = (shape or image.shape)[:2]
        is_mask = image.dtype == np.bool_
        moved = cv2.warpAffine(
            image.view(np.uint8) if is_mask else image,
            self.matrix,
            (width, height),
            flags=cv2.INTER_NEAREST if is_mask else cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(moved.view(np.bool_) if is_mask else moved)

    def to_calibration(self, image: Image, shape: tuple[int, ...] | None = None) -> Image:
        """Resamples an image or mask of the frame's grid onto the calibration's, as `to_frame` undone."""
        return self.inverse().to_frame(image, shape)
