"""Carrying a calibration over to another place on the sensor, or to other settings of the camera."""

from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import BlackSource, require_pitch_in_range
from uncomb.models.bundle.cores import within_frame
from uncomb.models.bundle.flat_checks import FEWEST_CORES
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.bundle.ripple import Ripple
from uncomb.models.bundle.surround import PixelPatches
from uncomb.models.errors import CalibrationError
from uncomb.models.levels import Levels

B = TypeVar("B", bound=CalibratedBundle)

_RING = 7.0
"""A honeycomb's frequency in radians a pitch: between a square packing's 6.3 and a hexagonal one's 7.3."""
_USUAL_SHARPNESS = 0.4
"""A real spot's curvature over its reading, for a version 1 calibration."""
_AGAIN = "take a new flat and calibrate again."


def map_bundle(
    bundle: B,
    matrix: Doubles,
    shape: tuple[int, int],
    white_level: float | None = None,
    channels: int | None = None,
) -> B:
    """Returns the calibration for another region, mirroring, binning or pixel format of the same camera.

    Args:
        bundle: The calibration.
        matrix: (2, 3), from (x, y, 1) in its pixels to (x, y) in the new ones. The dark moves with it.
        shape: The new frames' (height, width). Cores beyond them are left out.
        white_level: The new frames' full scale in counts, if it differs.
        channels: 1 if a colour camera now gives grey frames. A grey calibration takes colour ones as it is.

    Raises:
        CalibrationError: Too few cores are left, or they lie too close together or too far apart.
    """
    pose = BundlePose(np.asarray(matrix, np.float64))
    stretches = np.linalg.svd(pose.matrix[:, :2], compute_uv=False)
    if not np.isclose(stretches[0], stretches[1], rtol=0.01):
        raise CalibrationError(f"The new pixels are binned more along one axis than the other: {_AGAIN}")
    require_pitch_in_range(bundle.pitch_px * pose.scale)
    if not np.isclose(pose.scale, 1):
        bundle = _rebinned(bundle, pose.scale)
    mapped = move_cores(bundle, pose, shape)[0]
    if mapped is None or min(shape) < 32 or not CoreReader(bundle.pitch_px).fits(shape):
        raise CalibrationError(f"The new region holds too little of the calibrated bundle: {_AGAIN}")
    mapped = replace(
        mapped,
        # Where the flat was cropped, the bundle goes on but its cores are unknown.
        mask=mapped.mask & _covered(bundle.shape, pose, shape),
        dark=_moved_dark(bundle.dark, pose, shape),
        hot_pixels=np.rint(pose.apply(bundle.hot_pixels)).astype(np.int32),
        bayer=_moved_mosaic(bundle.bayer, pose),
    )
    if channels == 1 and bundle.channels == 3:
        mapped = _grey(mapped)
    return _rescaled(mapped, white_level) if white_level else mapped


def move_cores(bundle: B, pose: BundlePose, shape: tuple[int, int]) -> tuple[B | None, Mask]:
    """Moves the cores and the outline onto a frame of (height, width), and leaves all else as it is.

    Returns the calibration, or None if too little of it is on the frame, and (cores,): which cores are.
    """
    centres, dead = pose.apply(bundle.centres), pose.apply(bundle.dead_centres)
    kept = within_frame(centres, shape, 0.99 * bundle.pitch_px)
    if kept.sum() < FEWEST_CORES // 2:
        return None, kept
    mask, source = pose.to_frame(bundle.mask, shape), bundle.black_source
    if source is BlackSource.SURROUND and not PixelPatches.beside(mask, bundle.pitch_px):
        source = BlackSource.DARK
    # The noise filter sees the same pixels only after a crop or a flip, which negates it.
    same_pixels = np.array_equal(np.abs(pose.matrix[:, :2]), np.eye(2)) and not (pose.matrix[:, 2] % 1).any()
    sign = (-1 if pose.mirrored else 1) * same_pixels

    def of_kept(values: Floats) -> Floats:
        return values.compress(kept, axis=-1) if values.size else values

    moved = replace(
        bundle,
        centres=centres.compress(kept, axis=0),
        dead_centres=dead[within_frame(dead, shape, bundle.pitch_px)],
        mask=mask,
        flat_readings=of_kept(bundle.flat_readings),
        flat_grain=of_kept(bundle.flat_grain) * np.float32(sign),
        flat_curvatures=of_kept(bundle.flat_curvatures),
        flat_tops=of_kept(bundle.flat_tops),
        glow_readings=of_kept(bundle.glow_readings),
        black_source=source,
    )
    return moved, kept


def spot_sharpness(bundle: CalibratedBundle) -> Floats:
    """Returns each spot's curvature over its reading, as (channels, cores)."""
    if not bundle.flat_curvatures.size:
        return np.full_like(bundle.flat_readings, _USUAL_SHARPNESS)
    return np.asarray(np.clip(bundle.flat_curvatures / bundle.lit_readings, 0, 2))


def _rebinned(bundle: B, scale: float) -> B:
    """Larger pixels, and the wider filter that they need, blur the honeycomb and so lower each reading."""
    old, new = CoreReader(bundle.pitch_px), CoreReader(bundle.pitch_px * scale)
    widening = (new.sigma_px / scale / old.sigma_px) ** 2
    added_px2 = old.sigma_px**2 * (widening - 1) + (scale**-2 - 1) / 12
    frequency2 = (_RING / bundle.pitch_px) ** 2
    kept = float(np.exp(-frequency2 * added_px2 / 2))
    honeycomb = np.minimum(spot_sharpness(bundle) / (frequency2 * old.sigma_px**2), 0.9)
    factors = np.maximum(1 - honeycomb * (1 - kept), 0.1) / Ripple(bundle).factors(bundle.centres)
    return replace(
        bundle,
        pitch_px=bundle.pitch_px * scale,
        flat_readings=(bundle.flat_readings * factors).astype(np.float32),
        glow_readings=(bundle.glow_readings * factors).astype(np.float32)
        if bundle.has_glow
        else bundle.glow_readings,
        flat_curvatures=bundle.flat_curvatures * np.float32(widening * kept),
        flat_tops=bundle.flat_tops[:0],
        flat_match=bundle.flat_match * kept / scale**2,
    )


def _covered(old_shape: tuple[int, int], pose: BundlePose, shape: tuple[int, int]) -> Mask:
    ones = np.ones(old_shape, np.uint8)
    return np.asarray(cv2.warpAffine(ones, pose.matrix, shape[::-1], flags=cv2.INTER_NEAREST) > 0)


def _moved_dark(dark: Floats, pose: BundlePose, shape: tuple[int, int]) -> Floats:
    if dark.shape[1:] == (1, 1):
        return dark
    # Between two pixels, which is where binning by 2 puts the new one, this is their mean.
    planes = [
        cv2.warpAffine(plane, pose.matrix, shape[::-1], borderValue=(float(np.median(plane)),))
        for plane in dark
    ]
    return np.asarray(planes, np.float32)


def _moved_mosaic(pattern: BayerPattern, pose: BundlePose) -> BayerPattern:
    if not pattern:
        return pattern
    if not np.isclose(pose.scale, 1):
        raise CalibrationError(f"Binning changes a Bayer mosaic's colours: {_AGAIN}")
    x, y = np.rint(pose.apply(np.array([pattern.red]))[0]).astype(int)
    return BayerPattern.with_red_at(x, y)


def _grey(bundle: B) -> B:
    def mean(values: Image) -> Floats:
        return np.asarray(values.mean(axis=0, keepdims=True), np.float32)

    return replace(
        bundle,
        flat_readings=mean(bundle.flat_readings),
        flat_curvatures=mean(bundle.flat_curvatures),
        glow_readings=mean(bundle.glow_readings),
        dark=mean(bundle.dark),
        peak=mean(bundle.peak),
        bayer=BayerPattern.NONE,
    )


def _rescaled(bundle: B, white_level: float) -> B:
    """A camera's formats differ by whole bits."""
    factor = 2.0 ** round(np.log2(white_level / Levels.of(bundle.peak, bundle.white_level).white))
    return replace(
        bundle,
        white_level=white_level,
        flat_readings=bundle.flat_readings * factor,
        flat_curvatures=bundle.flat_curvatures * factor,
        glow_readings=bundle.glow_readings * factor,
        dark=bundle.dark * factor,
        peak=bundle.peak * factor,
        flat_noise=bundle.flat_noise * factor,
        flat_leak=bundle.flat_leak * factor,
        glow_noise=bundle.glow_noise * factor,
    )
