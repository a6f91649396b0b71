"""From a flat field to the facts about a bundle."""

from enum import IntEnum
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Doubles, Floats, Image, Indices, Mask
from uncomb.models.bundle import flat_checks
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibration_frames import checked_frames
from uncomb.models.bundle.cores import FoundCores, find_cores, find_gaps, outline, rounded_outline
from uncomb.models.bundle.flat_tops import HARD_EDGED, top_ratios
from uncomb.models.bundle.honeycomb import honeycomb_match
from uncomb.models.bundle.hot_pixels import find_hot_pixels, mend_pixels, near_bundle
from uncomb.models.bundle.pitch import PITCH_RANGE_PX, find_pitch, to_grey
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import CoreReader, Shape, to_places, to_planes
from uncomb.models.bundle.surround import PixelPatches, darker_level
from uncomb.models.errors import CalibrationError
from uncomb.models.levels import Levels
from uncomb.models.optics.spots import Spots

_MOST_GLARE = 0.15
"""Of a core's reading. A surround that is further above the dark has a light of its own, such as a sheath."""
_MOST_OFFSET = 0.25
"""Of the core peak: the same limit where there is no dark, and so the offset counts too."""
_MOST_OFFSET_IF_DIM = 0.6
"""Of the core peak, for a flat so dim that a camera's usual offset is a large share of it."""
_PITCH_TOLERANCE = 0.07
"""The share by which a measured pitch may lie outside the range that is promised."""
_HEIGHT_PER_BEND = 0.085
"""A spot's second derivative times this and the squared pitch is about its height above the gaps."""
_LEAST_SHARE_OF_PATTERN = 0.9
"""With less of the image's spots in one connected lattice, a sample has cut the field apart."""
_BLURRED_CORE, _PALE_GAP = 0.85, 0.6
"""Of its neighbours' light: a gap that is a core which the relay lens blurred, and one that may be."""
_GLINT, _HALO_PITCHES = 3.5, 2.5
"""Times its neighbours' light, which no core's own gain reaches, and how far such a core's halo shows."""
_LEAST_SIGNAL = 0.05
"""Of the flat's light. With less above the glow, the gains would be mostly noise."""


class BlackSource(IntEnum):
    """Where a black level comes from. The values are stored in files, so they never change."""

    SURROUND = 0
    """The sensor beside the bundle shows it."""
    DARK = 1
    """The surround is hidden or glows, so the dark holds unless a frame's spots contradict it."""
    SPOTS = 2
    """There is no dark either, so only the spots show it."""


def calibrate(
    flat: Image,
    dark: Image | None,
    white_level: float | None,
    bayer: str | None,
    background: Image | None = None,
    glow_pose: BundlePose | None = None,
) -> dict[str, Any]:
    """Returns the fields of a `Bundle`, from the arguments of `Bundle.from_flat`.

    `glow_pose` is where the bundle lies in the background, if not where it does in the flat.
    """
    pattern = BayerPattern.named(bayer)
    flat, dark, background = checked_frames(flat, dark, background, pattern)
    levels = flat_checks.flat_levels(flat, white_level)
    rough_pitch = find_pitch(flat if dark is None else to_grey(flat) - to_grey(dark))
    hot = _hot_pixels([flat, dark], rough_pitch)
    flat = _mended(flat, hot)
    dark, background = (None if each is None else _mended(each, hot) for each in (dark, background))
    planes = to_planes(flat)
    grey = to_grey(flat) if dark is None else to_grey(flat) - to_grey(dark)
    found = _find_lattice(grey, (find_pitch(grey) if len(hot) else rough_pitch), flat, levels)
    pitch_px = found.pitch_px
    require_pitch_in_range(pitch_px)
    clipped = flat_checks.find_clipped(planes, found.centres, pitch_px, levels)
    reader, grey_plane = CoreReader(pitch_px), to_planes(grey)[0]
    shapes = reader.shapes(grey_plane, to_places(found.centres))
    heights = -(shapes[Shape.DXX] + shapes[Shape.DYY]) * _HEIGHT_PER_BEND * pitch_px**2
    noise, leak = _noise_and_leak(shapes[Shape.NOISE], found.centres, heights, grey.shape, reader)
    flat_checks.require_enough_light(flat, float(np.median(heights)), noise, levels)
    if found.share_of_pattern < _LEAST_SHARE_OF_PATTERN:
        raise flat_checks.sample_in_view()
    if len(found.centres) < flat_checks.FEWEST_CORES:
        raise flat_checks.explain_missing_cores(flat, levels)

    mask = outline(found.centres, grey.shape, pitch_px)
    centres = np.r_[found.centres, find_gaps(found.centres, mask, pitch_px, found.symmetry)]
    order = np.lexsort((centres[:, 0], np.round(centres[:, 1] / pitch_px)))
    centres, was_found = centres[order], order < len(found.centres)
    places = to_places(centres)
    x, y = np.round(centres).astype(int).T
    peak = np.median(planes[:, y, x], axis=1).astype(np.float32)
    windows = reader.windows(places, grey.shape)
    readings = reader.read(planes, windows)
    beside = PixelPatches.beside(mask, pitch_px)
    if dark is None:
        black_source, dark_planes = _black_without_dark(planes, beside, float(peak.max()), levels)
        readings -= read_dark(reader, dark_planes, windows)
    else:
        dark_planes = to_planes(dark)
        readings -= read_dark(reader, dark_planes, windows)
        black_source, glare = _glare_above_dark(planes, dark_planes, beside, float(np.median(readings)))
        readings -= glare
        if black_source is BlackSource.DARK:
            flat_checks.require_dark_below_flat(grey, mask, noise)

    lit, glow, glow_noise = readings.mean(axis=0), None, 0.0
    if background is not None:
        glow_planes = to_planes(background)
        glow_places = to_places(glow_pose.apply(centres)) if glow_pose else places
        glow_windows = reader.windows(glow_places, grey.shape)
        glow = reader.read(glow_planes, glow_windows) - read_dark(reader, dark_planes, glow_windows)
        if black_source is BlackSource.SURROUND and beside:
            # As in a frame, no part of the bundle is darker than black.
            patches = beside, PixelPatches.inside(mask, pitch_px)
            blacks = [darker_level(each.means(glow_planes) - each.means(dark_planes)) for each in patches]
            glow -= np.min(blacks, axis=0)[:, None]
        _require_signal(readings, glow)
        peak -= np.median(glow_planes[:, y, x], axis=1) - dark_planes.mean(axis=(1, 2))
        readings = readings - glow
        shapes = reader.shapes(to_planes(to_grey(background))[0], glow_places)
        if black_source is BlackSource.SPOTS:
            # Only the spots' own light is glow; the rest of a reading is the camera's offset.
            share = (
                reader.curvatures(shapes).sum() / reader.curvatures(reader.shapes(grey_plane, places)).sum()
            )
            offset = glow.mean(axis=1) - readings.mean(axis=1) * share / max(1 - share, _LEAST_SIGNAL)
            dark_planes = np.clip(offset, 0, glow.mean(axis=1))[:, None, None]
            glow, lit = glow - dark_planes[:, 0], lit - dark_planes.mean()
            black_source, peak = BlackSource.DARK, peak + dark_planes[:, 0, 0]
        heights = reader.curvatures(shapes)
        glow_noise = _noise_and_leak(shapes[Shape.NOISE], centres, heights, grey.shape, reader)[0]

    values = readings.mean(axis=0)
    flat_checks.require_empty_field(centres, values, was_found, mask, pitch_px)
    unclipped = ~clipped[y, x]
    nearby = flat_checks.local_mean(
        centres, values, was_found & unclipped, flat_checks.NEARBY_PITCHES * pitch_px
    )
    live = (
        unclipped
        & (nearby > 0)
        & (values > np.where(was_found, flat_checks.DEAD_BELOW, _BLURRED_CORE) * nearby)
    )
    dead, pale_gaps = ~live, ~was_found & unclipped & (values > _PALE_GAP * nearby)
    # Where some are blurred, so are the gaps just short of that. Elsewhere, cladding light fills a dead core.
    if (pale_gaps & live).sum() > 0.2 * pale_gaps.sum():
        dead &= ~pale_gaps
    live &= ~_beside_glints(centres, values, nearby, pitch_px)
    if (rounded := rounded_outline(mask, pitch_px)) is not None:
        mask, live, dead = rounded, live & rounded[y, x], dead & rounded[y, x]
    if live.sum() < flat_checks.FEWEST_CORES // 2:
        raise flat_checks.explain_missing_cores(flat, levels)
    readings = _borrow_for_dim_channels(readings[:, live], noise * reader.noise_gain)
    # Colours keep their balance above the dark, so that an unlit one is not amplified.
    typical = np.median(readings, axis=1)
    match = honeycomb_match(grey_plane, mask, reader, places[live], pitch_px)
    grain, tops = reader.shapes(grey_plane, places[live])[Shape.NOISE] / lit[live], np.empty(0, np.float32)
    if grain.std() > HARD_EDGED:
        black = float(np.mean(reader.values(grey_plane, places[live]) - lit[live]))
        tops = top_ratios(grey_plane, centres[live], lit[live], black)
    return {
        "centres": centres[live],
        "dead_centres": centres[dead],
        "flat_readings": readings,
        "dark": dark_planes.astype(np.float32),
        "mask": mask,
        "peak": peak[typical.argmax()] * typical / typical.max(),
        "pitch_px": pitch_px,
        "flat_noise": noise * reader.noise_gain,
        "flat_grain": grain,
        "flat_leak": leak * reader.noise_gain,
        "flat_match": match.strength if match else 1.0,
        "white_level": None if levels.is_guess else levels.white,
        "flat_curvatures": np.stack(
            [reader.curvatures(reader.shapes(plane, places[live])) for plane in planes]
        ),
        "black_source": black_source,
        "glow_readings": np.empty((1, 0), np.float32)
        if glow is None
        else np.maximum(glow[:, live], -readings / 2),
        "glow_noise": glow_noise * reader.noise_gain,
        "bayer": pattern,
        "hot_pixels": near_bundle(hot, mask, pitch_px),
        "flat_tops": tops,
    }


def require_pitch_in_range(pitch_px: float) -> None:
    """Raises CalibrationError unless cores this far apart can be read and restored."""
    least_px, most_px = PITCH_RANGE_PX
    if not (1 - _PITCH_TOLERANCE) * least_px <= pitch_px <= (1 + _PITCH_TOLERANCE) * most_px:
        raise CalibrationError(
            f"The cores lie {pitch_px:.1f} px apart: "
            f"change the magnification or binning to get {least_px:g} to {most_px:g} px."
        )


def read_dark(reader: CoreReader, dark: Image, windows: Indices) -> Floats:
    """Returns the dark's readings as (channels, cores), or as (channels, 1) for a plain black level."""
    if dark.shape[1:] == (1, 1):
        return np.asarray(dark[:, 0], np.float32)
    return reader.read(dark, windows)


def _hot_pixels(images: list[Image | None], pitch_px: float | None) -> Indices:
    greys = (each if each.ndim == 2 else to_grey(each) for each in images if each is not None)
    return np.unique(np.concatenate([find_hot_pixels(grey, pitch_px or 0) for grey in greys]), axis=0)


def _mended(image: Image, hot: Indices) -> Image:
    if not len(hot):
        return image
    planes = mend_pixels(to_planes(image), hot)
    return np.asarray(planes[0] if image.ndim == 2 else planes.transpose(1, 2, 0))


def _beside_glints(centres: Doubles, values: Floats, nearby: Floats, pitch_px: float) -> Mask:
    """Returns the cores that stray light reaches. A broken core takes it in, and shines on its neighbours."""
    bright: Mask = (values > _GLINT * nearby) & (nearby > 0)
    if not bright.any():
        return bright
    reach_px = _HALO_PITCHES * pitch_px
    return np.asarray(np.isfinite(cKDTree(centres[bright]).query(centres, distance_upper_bound=reach_px)[0]))


def _require_signal(readings: Floats, glow: Floats) -> None:
    if np.median(readings.sum(axis=0) - glow.sum(axis=0)) < _LEAST_SIGNAL * np.median(readings.sum(axis=0)):
        raise CalibrationError(
            "The background is about as bright as the flat, or brighter: take it with no sample, and take "
            "the flat of an even, bright one at the same light and exposure."
        )


def _find_lattice(grey: Floats, rough_pitch: float | None, flat: Image, levels: Levels) -> FoundCores:
    if rough_pitch and CoreReader(rough_pitch).fits(grey.shape):
        found = find_cores(grey, rough_pitch)
        if len(found.centres):
            return found
    raise flat_checks.explain_missing_cores(flat, levels)


def _noise_and_leak(
    responses: Floats, centres: Doubles, heights: Floats, shape: tuple[int, int], reader: CoreReader
) -> tuple[float, float]:
    """Splits the noise filter's deviation in two: true noise, and what sharp spots alias into it."""
    spots = Spots.at(shape, centres, 0.6).draw(heights)
    aliased = reader.shapes(to_planes(spots)[0], to_places(centres))[Shape.NOISE]
    aliased *= responses @ aliased / max(aliased @ aliased, 1e-30)
    return flat_checks.robust_deviation(responses - aliased), float(aliased.std())


def _black_without_dark(
    planes: Image, beside: PixelPatches | None, peak: float, levels: Levels
) -> tuple[BlackSource, Floats]:
    """Returns the flat's black level as (channels, 1, 1), which is zero if its surround does not show it."""
    if beside:
        black = darker_level(beside.means(planes))
        usual_offset = min(flat_checks.DIM_SHARE * levels.white, _MOST_OFFSET_IF_DIM * peak)
        if black.max() < max(_MOST_OFFSET * peak, usual_offset):
            return BlackSource.SURROUND, black[:, None, None]
    return BlackSource.SPOTS, np.zeros((len(planes), 1, 1), np.float32)


def _glare_above_dark(
    planes: Image, dark: Image, beside: PixelPatches | None, reading: float
) -> tuple[BlackSource, Floats]:
    """Returns how far the flat's surround lies above the dark, as (channels, 1), unless it glows."""
    if beside:
        lit, unlit = beside.means(planes), beside.means(dark)
        glare = darker_level(lit - unlit)
        blacked_out = unlit.any() and not lit.any()
        if glare.mean() < _MOST_GLARE * reading and not blacked_out:
            return BlackSource.SURROUND, glare[:, None]
    return BlackSource.DARK, np.zeros((len(planes), 1), np.float32)


def _borrow_for_dim_channels(readings: Floats, noise: float) -> Floats:
    """Where a colour of the flat is down in the noise, its gains follow those of all colours together."""
    common = readings.sum(axis=0)
    expected = np.maximum(np.median(readings, axis=1, keepdims=True), 1e-6 * np.median(common))
    expected = expected * common / np.median(common)
    trust = expected**2 / (expected**2 + (10 * noise) ** 2 + (0.01 * common) ** 2)
    return np.asarray(expected + trust * (np.maximum(readings, 0.2 * expected) - expected), np.float32)
