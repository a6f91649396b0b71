"""Why a flat field may be unfit to calibrate from."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.errors import CalibrationError
from uncomb.models.levels import Levels

FEWEST_CORES = 200
"""Fewer spots than this may be noise or dust, and the thinnest probes have over a thousand."""
NEARBY_PITCHES = 2.5
"""The sigma of the average that a core is compared with: enough cores to even out their gains."""
DEAD_BELOW = 0.4
"""Of its neighbours' light. Dividing by less would turn a core into a bright speck of noise."""
DIM_SHARE = 0.12
"""Of the white level. A flat below this is dim, and a camera's offset seldom lies above it."""

_USUAL_WIDE_WHITE = 4095
"""Most cameras that fill 16-bit files have 12 bits or more, however dim a flat is."""
_CLIPPED_PILE, _MOST_CLIPPED = 0.02, 0.05
"""The share of pixels or cores at one top value that shows clipping, and the share that is refused."""
_FEWEST_LIT = 0.8
"""With a smaller share of the inner cores lit, a sample is in view."""
_LEAST_CONVEXITY = 0.9
"""The outline's area over its convex hull's. An opaque sample at the rim takes a bite out of the outline."""
_MOST_TEXTURE, _MOST_SHADOW = 0.03, 0.03
"""The contrast at a few pitches, and the share of the face in shadow, that gains and dust explain."""
_SATURATED = (
    "The flat is saturated: {:.0%} of its {} are clipped. Lower the light or the exposure and take it again."
)
_TOO_DARK = (
    "The flat is {}, as if the LED were off: turn the light on or lengthen the exposure, and take it again."
)


def flat_levels(flat: Image, white_level: float | None) -> Levels:
    """Returns the levels of a flat, given the white level that was stated for it, if any."""
    levels = Levels.of(flat, white_level)
    if levels.is_guess and flat.dtype == np.uint16:
        return replace(levels, white=max(levels.white, _USUAL_WIDE_WHITE))
    return levels


def sample_in_view() -> CalibrationError:
    return CalibrationError("The flat shows a sample: take it again with an empty, evenly lit field.")


def require_enough_light(flat: Image, core_height: float, noise: float, levels: Levels) -> None:
    if core_height < (6 if _is_dim(flat, levels) else 2) * noise:
        raise CalibrationError(_TOO_DARK.format("too dark for its cores to stand above the noise"))


def require_dark_below_flat(above_dark: Floats, mask: Mask, noise: float) -> None:
    """Raises CalibrationError if the flat's gaps are darker than the dark, beyond a pixel's `noise`."""
    gap, core = np.quantile(above_dark[mask][::7], [0.1, 0.9])
    if gap < -(3 * noise + 0.03 * core):
        raise CalibrationError(
            "The dark is brighter than the gaps between the flat's cores: take both with the same settings, "
            "or leave the dark out."
        )


def explain_missing_cores(flat: Image, levels: Levels) -> CalibrationError:
    """Returns the error for the likeliest reason that a flat shows no honeycomb."""
    highest = float(flat.max())
    if highest <= 0:
        return CalibrationError(_TOO_DARK.format("black"))
    clipped = float((flat >= highest).mean())
    if clipped > _CLIPPED_PILE and highest >= _clipping(levels):
        return CalibrationError(_SATURATED.format(clipped, "pixels"))
    if _is_dim(flat, levels):
        return CalibrationError(_TOO_DARK.format("almost black and shows no cores"))
    return CalibrationError(
        "The flat shows no cores: focus the camera on the bundle's face, so that they lie 3 to 30 px apart."
    )


def find_clipped(planes: Image, centres: Doubles, pitch_px: float, levels: Levels) -> Mask:
    """Returns (height, width): where a core is clipped. A few such cores are normal; more are refused."""
    brightest = np.asarray(planes.max(axis=0), np.float32)
    highest = float(brightest.max())
    x, y = np.round(centres).astype(int).T
    at_top = np.asarray(brightest >= min(highest, levels.white), np.uint8)
    nearby = cv2.boxFilter(at_top, -1, (3, 3), normalize=False)
    pixels = nearby[y, x]
    # A 12-bit frame does not say where it clips, but clipping piles many cores up at the very same value.
    if not (
        highest >= _clipping(levels)
        or (
            (pixels > 2).mean() > _CLIPPED_PILE
            and _is_piled_up(brightest, x, y, pitch_px, planes.dtype.kind != "f")
        )
    ):
        return np.zeros(nearby.shape, bool)
    if (pixels > 0).mean() > _MOST_CLIPPED:
        raise CalibrationError(_SATURATED.format((pixels > 0).mean(), "cores"))
    return np.asarray(nearby > 1)


def _is_piled_up(plane: Floats, x: Image, y: Image, pitch_px: float, whole_counts: bool) -> bool:
    """Whether more cores share the highest value than rounding or an ideal, noiseless bundle explains."""
    highest = plane.max()
    if whole_counts and highest < 16:
        return False
    tops = cv2.dilate(plane, np.ones((3, 3), np.uint8))[y, x]
    at_top = (tops == highest).mean()
    just_below = (tops >= highest - max(0.015 * highest, 2 * whole_counts)).mean() - at_top
    gaps = cv2.erode(plane, np.ones((int(pitch_px) * 2 + 1,) * 2, np.uint8))[y, x]
    ideal = at_top > 0.995 and (gaps == np.median(gaps)).mean() > 0.8
    return bool(at_top > 1.5 * just_below and not ideal)


def local_mean(centres: Doubles, values: Floats, counted: Mask, sigma_px: float) -> Floats:
    """Returns a Gaussian average of the counted cores around each core."""
    position = np.array([(axis - axis.min()) / (sigma_px / 2) for axis in centres.T[::-1]])
    y, x = np.round(position).astype(int)
    height, width = y.max() + 1, x.max() + 1
    index = y * width + x
    sums, counts = (
        cv2.GaussianBlur(
            np.bincount(index, amount, width * height).reshape(height, width),
            (17, 17),
            2,
            borderType=cv2.BORDER_CONSTANT,
        )
        for amount in (values * counted, counted.astype(np.float32))
    )
    means = sums / np.maximum(counts, 1e-9)
    return np.asarray(ndimage.map_coordinates(means, position, order=1, mode="nearest"), np.float32)


def require_empty_field(centres: Doubles, values: Floats, found: Mask, mask: Mask, pitch_px: float) -> None:
    """Raises CalibrationError if a sample is in view.

    Gains vary from core to core and the light varies slowly; a sample has detail between the two.
    """
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours or mask.sum() < _LEAST_CONVEXITY * cv2.contourArea(
        cv2.convexHull(np.concatenate(contours))
    ):
        raise sample_in_view()
    x, y = np.round(centres).astype(int).T
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[y + 1, x + 1]
    # The rim of a good bundle is often dim or chipped.
    inner = depth > 0.1 * depth.max()
    centres, values, found = centres[inner], values[inner], found[inner]
    everywhere = np.ones(len(values), bool)
    # Dead cores are kept out of the averages, where each would spread into a shadow.
    lit = found & (
        values > DEAD_BELOW * np.abs(local_mean(centres, values, found, NEARBY_PITCHES * pitch_px))
    )
    if lit.mean() < _FEWEST_LIT:
        raise sample_in_view()
    in_dark_patches = (~lit & (local_mean(centres, np.float32(1) * lit, everywhere, pitch_px) < 0.6)).sum()
    centres, logs, everywhere = centres[lit], np.log(values[lit]), everywhere[lit]
    u, v = ((centres - centres.mean(axis=0)) / pitch_px).T
    vignetting = np.c_[np.ones_like(u), u, v, u * u, u * v, v * v]
    logs = logs - vignetting @ np.linalg.lstsq(vignetting, logs)[0]
    clear = everywhere
    for _ in range(2):  # The second round keeps dust from passing for a change in the light.
        for _ in range(2):  # The second pass takes out what a slope of light leaves at the edge.
            logs = logs - local_mean(centres, logs, clear, 8 * pitch_px)
        fine, coarse = (local_mean(centres, logs, everywhere, sigma * pitch_px) for sigma in (0.7, 1.5))
        # Random gains alone, however blurred by crosstalk, leave about this much at the coarser scale.
        from_gains = min(robust_deviation(fine - coarse), 0.07)
        clear = np.abs(coarse) < 0.11 + 2.5 * from_gains
    # A speck of dust is no smaller on a small bundle.
    allowed = max(_MOST_SHADOW * len(values), min(150, 0.075 * len(values)))
    textured = (
        robust_deviation(coarse) > max(_MOST_TEXTURE, 1.05 * from_gains) or robust_deviation(logs) > 0.4
    )
    if textured or (~clear).sum() + in_dark_patches > allowed:
        raise sample_in_view()


def robust_deviation(values: Floats) -> float:
    """Returns the deviation about zero, from the median absolute value so that outliers do not count."""
    return 1.4826 * float(np.median(np.abs(values)))


def _is_dim(flat: Image, levels: Levels) -> bool:
    return bool(np.quantile(flat[::3, ::3], 0.995) < DIM_SHARE * levels.white)


def _clipping(levels: Levels) -> float:
    """Returns the value from which a flat is clipped, which averaging its frames lowers a little."""
    return 0.995 * levels.clipped_from
