"""The result of a registration, and how far it lies from a perfectly aligned rig.

Points are (x, y) in pixels with y down, so a positive angle turns clockwise on the screen.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.errors import FrameMismatchError

Affine = tuple[tuple[float, float, float], tuple[float, float, float]]
Shape = tuple[int, int]
Circle = tuple[float, float, float]
"""A circle's x, y and radius."""

PASS_PX = 1.0
"""A rig is aligned when its worst error is below this (Shao 2019)."""


def square(matrix: Affine | Doubles) -> Doubles:
    """Extends a 2 x 3 matrix to 3 x 3, which can be multiplied and inverted."""
    return np.vstack([np.asarray(matrix, np.float64)[:2], [0, 0, 1]])


def invert(matrix: Affine | Doubles) -> Doubles:
    """Returns an affine matrix's 3 x 3 inverse."""
    return np.asarray(np.linalg.inv(square(matrix)), np.float64)


def transform(matrix: Doubles, points: Doubles) -> Doubles:
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def scale_of(matrix: Doubles) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))


def centre_of(shape: tuple[int, ...]) -> Doubles:
    return np.array([(shape[1] - 1) / 2, (shape[0] - 1) / 2])


def similarity(
    source: Doubles, target: Doubles, degrees: float = 0, scale: float = 1, mirrored: bool = False
) -> Doubles:
    """Returns a 3 x 3 matrix: mirror in x, turn and scale about `source`, then move that to `target`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = scale * np.array([[cos, -sin], [sin, cos]]) * [-1 if mirrored else 1, 1]
    return square(np.c_[linear, target - linear @ source])


def angle_of(matrix: Doubles) -> float:
    """Returns a matrix's rotation in degrees, as `similarity` takes it."""
    (a, b), (c, d) = matrix[:2, :2] * [np.sign(np.linalg.det(matrix[:2, :2])), 1]
    return float(np.degrees(np.arctan2(c - b, a + d)))


def rim_of(field: Circle, shape: Shape) -> Doubles:
    """Returns points round the part of the field that lies on the sensor.

    An affine error is worst at one of them.
    """
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    points = field[:2] + field[2] * np.c_[np.cos(angles), np.sin(angles)]
    return np.asarray(np.clip(points, 0, (shape[1] - 1, shape[0] - 1)))


def worst_gap_px(gt_to_fb: Doubles, reference: Doubles, rim: Doubles) -> float:
    """Returns how far from the rim `gt_to_fb` puts the GT points that `reference` puts on it."""
    moved = transform(square(gt_to_fb) @ invert(reference), rim)
    return float(np.hypot(*(moved - rim).T).max())


@dataclass(frozen=True)
class Misalignment:
    """Where the GT camera's frame lies on the FB's, relative to the nominal geometry.

    A frame that lies to the right shows the scene to the left. So each figure is also the move that the GT's
    picture must make on the screen.
    """

    x_px: float
    y_px: float
    """The offset (x, y) of the GT frame's centre from the FB frame's, in FB pixels."""
    rotation_deg: float
    """The rotation from the nearest quarter turn."""
    scale: float
    """The scale, as a multiple of the nominal one."""
    quarter_turns: int
    worst_px: float
    """The largest error anywhere in the field."""
    rotation_px: float
    scale_px: float
    """What the rotation alone, and the scale alone, cost at the rim."""

    @property
    def passes(self) -> bool:
        return self.worst_px < PASS_PX


@dataclass(frozen=True)
class Registration:
    """Where the GT lies on the FB grid, in plain numbers that `dataclasses.asdict` and pydantic can store."""

    gt_to_fb: Affine
    """The matrix from GT pixels to FB pixels on the calibration's grid."""
    fb_shape: Shape
    gt_shape: Shape
    field: Circle
    """The bundle's outline on the FB grid."""
    match: float
    """The correlation of the two pictures' edges, up to 1."""
    uncertainty_px: float
    """The standard error of the fit, where in the field it is largest."""
    residual_px: float
    """What the warp leaves: the largest shift that remains in any part of the field, as from distortion."""

    @property
    def matrix(self) -> Doubles:
        return np.array(self.gt_to_fb)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix[:, :2]) < 0)

    @property
    def scale(self) -> float:
        """The number of FB pixels to one GT pixel."""
        return scale_of(self.matrix)

    @property
    def rim(self) -> Doubles:
        return rim_of(self.field, self.fb_shape)

    def nominal(self, nominal_scale: float = 1.0) -> Doubles:
        """Returns the 2 x 3 matrix that joins the frames' centres, with this mirror and quarter turn."""
        degrees = 90 * round(angle_of(self.matrix) / 90)
        centres = centre_of(self.gt_shape), centre_of(self.fb_shape)
        return similarity(*centres, degrees, nominal_scale, self.mirrored)[:2]

    def misalignment(self, nominal_scale: float = 1.0) -> Misalignment:
        """Returns the error from the nominal geometry, with `nominal_scale` FB pixels to one GT pixel."""
        centre, angle = centre_of(self.fb_shape), angle_of(self.matrix)
        x, y = transform(self.matrix, centre_of(self.gt_shape)) - centre
        turns = round(angle / 90)
        rotation, scale = angle - 90 * turns, self.scale / nominal_scale
        reach = float(np.hypot(*(self.rim - centre).T).max())
        return Misalignment(
            x_px=float(x),
            y_px=float(y),
            rotation_deg=rotation,
            scale=scale,
            quarter_turns=turns % 4,
            worst_px=worst_gap_px(self.matrix, self.nominal(nominal_scale), self.rim),
            rotation_px=float(2 * reach * abs(np.sin(np.radians(rotation) / 2))),
            scale_px=reach * abs(scale - 1),
        )

    def distance_px(self, other: "Registration") -> float:
        """Returns the largest disagreement over the field: how far the rig has drifted since `other`."""
        return worst_gap_px(self.matrix, other.matrix, self.rim)

    def warp(self, gt: Image) -> tuple[Image, Mask]:
        """Returns the GT on the FB grid, of its own type, and where it is valid.

        AND that with the bundle's mask.
        """
        if gt.shape[:2] != tuple(self.gt_shape):
            raise FrameMismatchError(
                f"The GT frame is {gt.shape[1]} x {gt.shape[0]} px but the registration is for "
                f"{self.gt_shape[1]} x {self.gt_shape[0]} px: align again with this region and binning."
            )
        return warp(gt, self.matrix, self.fb_shape)


def warp(gt: Image, gt_to_fb: Doubles, fb_shape: Shape) -> tuple[Image, Mask]:
    """Warps the GT as `Registration.warp` does, from a 2 x 3 matrix alone."""
    source, scale = np.ascontiguousarray(gt, np.float32), scale_of(gt_to_fb)
    if scale < 0.9:
        # Detail finer than an FB pixel would alias.
        source = np.asarray(cv2.GaussianBlur(source, (0, 0), 0.4 * np.sqrt(scale**-2 - 1)))
    size = fb_shape[1], fb_shape[0]
    # Cubic interpolation in OpenCV shifts detail by up to 0.05 px; Lanczos does not.
    warped = cv2.warpAffine(source, gt_to_fb, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
    valid = covered(gt.shape, gt_to_fb, fb_shape)
    warped = np.clip(warped, gt.min(), gt.max())
    warped[~valid] = 0
    return (warped if gt.dtype.kind == "f" else np.rint(warped).astype(gt.dtype)), valid


def covered(source_shape: tuple[int, ...], matrix: Doubles, shape: tuple[int, ...]) -> Mask:
    """Returns the pixels of a frame of `shape` on which `matrix` puts some of the source."""
    ones = np.ones(source_shape[:2], np.uint8)
    return np.asarray(cv2.warpAffine(ones, matrix[:2], (shape[1], shape[0]), flags=cv2.INTER_NEAREST) > 0)
