"""Why a flat field may be unfit to calibrate from."""

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.errors import CalibrationError

FEWEST_CORES = 200

_SATURATED = (
    "The flat is saturated: {:.0%} of its {} are clipped. Lower the light or the exposure and take it again."
)
_TOO_DARK = (
    "The flat is {}, as if the LED were off: turn the light on or lengthen the exposure, and take it again."
)


def sample_in_view() -> CalibrationError:
    return CalibrationError("The flat shows a sample: take it again with an empty, evenly lit field.")


def require_enough_light(flat: Image, core_height: float, noise: float, white_level: float | None) -> None:
    if core_height < (6 if _is_dim(flat, white_level) else 2) * noise:
        raise CalibrationError(_TOO_DARK.format("too dark for its cores to stand above the noise"))


def explain_missing_cores(flat: Image, white_level: float | None) -> CalibrationError:
    """The likeliest reason that a flat shows no honeycomb."""
    highest = float(flat.max())
    if highest <= 0:
        return CalibrationError(_TOO_DARK.format("black"))
    clipped = float((flat >= highest).mean())
    if clipped > 0.02 and _is_full_scale(highest, white_level):
        return CalibrationError(_SATURATED.format(clipped, "pixels"))
    if _is_dim(flat, white_level):
        return CalibrationError(_TOO_DARK.format("almost black and shows no cores"))
    return CalibrationError(
        "The flat shows no cores: focus the camera on the bundle's face, so that they lie 3 to 15 px apart."
    )


def find_clipped(planes: Image, centres: Doubles, white_level: float | None) -> Mask:
    """Which cores reach the top of the range. A few are normal; more are refused."""
    highest = float(planes.max())
    at_top = np.asarray((planes >= min(highest, white_level or highest)).any(axis=0), np.uint8)
    x, y = np.round(centres).astype(int).T
    pixels = cv2.boxFilter(at_top, -1, (3, 3), normalize=False)[y, x]
    # A 12-bit frame does not say where it clips, but clipping piles many cores up at the very same value.
    flat_topped = (pixels > 2).mean() > 0.02 and not _is_dim(planes[0], white_level)
    if (pixels > 0).mean() > 0.05 and (_is_full_scale(highest, white_level) or flat_topped):
        raise CalibrationError(_SATURATED.format((pixels > 0).mean(), "cores"))
    return np.asarray(pixels > 1)


def local_mean(centres: Doubles, values: Floats, counted: Mask, sigma_px: float) -> Floats:
    """A Gaussian average of the counted cores around each core."""
    position = (centres - centres.min(axis=0)) / (sigma_px / 2)
    nearest = np.round(position).astype(int)
    width, height = nearest.max(axis=0) + 1
    index = nearest[:, 1] * width + nearest[:, 0]
    sums, counts = (
        ndimage.gaussian_filter(
            np.bincount(index, amount, width * height).reshape(height, width), 2, mode="constant"
        )
        for amount in (values * counted, counted.astype(np.float32))
    )
    means = sums / np.maximum(counts, 1e-9)
    return np.asarray(ndimage.map_coordinates(means, position.T[::-1], order=1, mode="nearest"), np.float32)


def require_empty_field(centres: Doubles, values: Floats, mask: Mask, pitch_px: float) -> None:
    """Gains vary from core to core and the light varies slowly; a sample has detail between the two."""
    x, y = np.round(centres).astype(int).T
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[y + 1, x + 1]
    # The rim of a good bundle is often dim or chipped.
    inner = depth > 0.1 * depth.max()
    centres, values = centres[inner], values[inner]
    everywhere = np.ones(len(values), bool)
    logs = np.log(np.maximum(values, 0.1 * np.median(values)))
    u, v = ((centres - centres.mean(axis=0)) / centres.std(axis=0)).T
    vignetting = np.c_[np.ones_like(u), u, v, u * u, u * v, v * v]
    logs = logs - vignetting @ np.linalg.lstsq(vignetting, logs)[0]
    for _ in range(2):  # The second pass takes out what a slope of light leaves at the edge.
        logs = logs - local_mean(centres, logs, everywhere, 8 * pitch_px)
    fine, coarse = (local_mean(centres, logs, everywhere, sigma * pitch_px) for sigma in (0.7, 1.5))
    # Random gains alone, however blurred by crosstalk, leave about this much at the coarser scale.
    from_gains = robust_deviation(fine - coarse)
    covered = (np.abs(coarse) > 0.11 + 2.5 * from_gains).mean()
    if robust_deviation(coarse) > max(0.03, 1.05 * from_gains) or covered > 0.025:
        raise sample_in_view()


def robust_deviation(values: Floats) -> float:
    """About zero, and deaf to outliers."""
    return 1.4826 * float(np.median(np.abs(values)))


def _is_dim(flat: Image, white_level: float | None) -> bool:
    highest = float(flat.max())
    least_range = 4095 if flat.dtype == np.uint16 else 1 if highest <= 1 and flat.dtype.kind == "f" else 255
    return bool(np.quantile(flat[::3, ::3], 0.995) < 0.12 * (white_level or max(least_range, highest)))


def _is_full_scale(value: float, white_level: float | None) -> bool:
    if white_level is not None:
        return value >= 0.995 * white_level
    return any(0.995 * top <= value <= top for top in (1, 255, 1023, 4095, 16383, 65535))
