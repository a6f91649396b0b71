"""Following a bundle that has turned, or changed scale, by a little since the last frame."""

from dataclasses import replace

import numpy as np

from uncomb.models.arrays import Doubles, Image
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.cores import within_frame
from uncomb.models.bundle.pose import BundlePose, Distortion
from uncomb.models.bundle.readout import CoreReader, Shape, to_places

LEAST_TWIST = 0.015
"""In pitches at the rim: a smaller turn or change of scale costs a picture under 0.1 dB."""

_STAGES = (1 / 16, 1 / 16, 1 / 4, 1 / 4, 1, 1, 1)
"""The share of the cores, from the middle outward, in each step. The inner ones have moved least."""
_DEVIATIONS = 4
_LEAST_COHERENCE = 0.9
"""A wrong pose fits a few grains of the packing, and reaches 0.7 on a small bundle."""
_WIDELY_LIT = 0.6
"""Of the bundle's variance. Over a smaller patch, the fall of light at its edge passes for a scale."""
_LONGEST_STEP = 0.2
"""In pitches, within which a spot is nearly a parabola."""
_FITTED_CORES, _DISTORTION_STEPS = 2500, 3
_USUAL_DISTORTION, _LEAST_DISTORTION = 0.15, 0.015
"""In pitches: one term's prior deviation, and the root mean square below which none is kept."""
_SIGNIFICANT = 100
"""The fit's chi-square, for 20 terms. A scene's slopes pull at neighbours alike, so chance gives about 30."""


def find_turn(
    plane: Image, floor: float, reader: CoreReader, centres: Doubles, shift_px: Doubles, pitch_px: float
) -> BundlePose | None:
    """Returns the small move that lays the cores on a frame's spots, or None if no turn is proved.

    Args:
        plane: (height, width), from `to_planes`.
        floor: The level above which light weighs a core.
        reader: The bundle's reader.
        centres: (cores, 2): some cores spread over the bundle, where they were last.
        shift_px: The drift from which to start, as (x, y).
        pitch_px: The distance between cores.
    """
    points = centres @ [1, 1j]
    middle = points.mean()
    points = (points - middle)[np.argsort(np.abs(points - middle))]
    factor, offset, error = 1 + 0j, complex(*shift_px), np.inf
    for share in _STAGES:
        inner = points[: max(int(share * len(points)), 50)]
        moved = middle + offset + factor * inner
        bends, masses, pulls = _pulls(plane, floor, reader, np.c_[moved.real, moved.imag])
        if not masses.any():
            continue
        lit_middle = np.average(inner, weights=masses)
        arms = factor * (inner - lit_middle)
        lever = masses @ np.abs(arms) ** 2 + 1e-30
        step, twist = pulls.sum() / masses.sum(), np.vdot(arms, pulls) / lever
        error = float(np.linalg.norm(arms * pulls)) / lever / 2**0.5
        # A scene's slopes have no curl, so the turn holds even where the scale does not.
        if share < 1 or lever / masses.sum() < _WIDELY_LIT * points.var():
            twist = 1j * twist.imag
        reach_px = abs(step) + abs(twist) * np.sqrt(lever / masses.sum())
        damping = min(1, _LONGEST_STEP * pitch_px / max(reach_px, 1e-9))
        offset += damping * (step - twist * factor * lit_middle)
        factor *= 1 + damping * twist
    least = max(_DEVIATIONS * error, LEAST_TWIST * pitch_px / abs(points[-1]))
    if abs(factor - 1) < least or bends.sum() <= _LEAST_COHERENCE * masses.sum():
        return None
    return BundlePose.from_complex(factor, middle + offset - factor * middle)


def fit_distortion(
    plane: Image, floor: float, reader: CoreReader, bundle: CalibratedBundle, pose: BundlePose
) -> BundlePose:
    """Returns the pose with the distortion that the frame proves, or as it is. Arguments are as above."""
    centres, pitch_px = bundle.centres[:: bundle.cores // _FITTED_CORES + 1], bundle.pitch_px
    start = pose.distortion or Distortion(centres.mean(axis=0), float(centres.std(axis=0).sum()))
    centres = centres[within_frame(pose.apply(centres), bundle.shape, 2 * pitch_px)]
    terms, change, fitted = start.terms(centres), np.zeros_like(start.weights), pose
    for _ in range(_DISTORTION_STEPS):
        _, masses, pulls = _pulls(plane, floor, reader, fitted.apply(centres))
        if not masses.any():
            return pose
        # A pull over its mass is that core's displacement, and this is the variance for a unit of mass.
        variance = float(np.vdot(pulls, pulls).real / masses.sum()) / 2 + 1e-30
        normal = terms * masses @ terms.T / variance
        prior = np.eye(len(terms)) / (_USUAL_DISTORTION * pitch_px) ** 2
        wanted = terms @ np.c_[pulls.real, pulls.imag] @ np.linalg.inv(pose.matrix[:, :2]).T / variance
        change = change + np.linalg.solve(normal + prior, wanted - prior @ change)
        fitted = replace(pose, distortion=replace(start, weights=start.weights + change))
    moves = np.hypot(*(change.T @ terms))
    is_large = np.average(moves**2, weights=masses) > (_LEAST_DISTORTION * pitch_px) ** 2
    return fitted if is_large and np.vdot(change, normal @ change) > _SIGNIFICANT else pose


def _pulls(
    plane: Image, floor: float, reader: CoreReader, centres: Doubles
) -> tuple[Doubles, Doubles, Image]:
    """Returns each spot's bend, the size of that, and its slope as x + iy, all weighted by its light."""
    shapes = reader.shapes(plane, to_places(centres)).astype(np.float64)
    bends = -(shapes[Shape.DXX] + shapes[Shape.DYY]) / 2
    weights = np.maximum(shapes[Shape.VALUE] - reader.sigma_px**2 * bends - floor, 0)
    return weights * bends, weights * np.abs(bends), weights * (shapes[Shape.DX] + 1j * shapes[Shape.DY])
