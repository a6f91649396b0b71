"""From a sample of frames to a `Bundle`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.bayer import BayerPattern
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import BlackSource, require_pitch_in_range
from uncomb.models.bundle.calibration_frames import developed
from uncomb.models.bundle.flat_checks import DEAD_BELOW
from uncomb.models.bundle.honeycomb import honeycomb_match
from uncomb.models.bundle.hot_pixels import find_hot_pixels, mend_pixels
from uncomb.models.bundle.moving_gains import gains_from_motion
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.bundle.readout import CoreReader, nearest_pixels, to_places, to_planes
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.bundle.self_calibration.core_graph import CoreGraph
from uncomb.models.bundle.self_calibration.frame_sample import FrameSample
from uncomb.models.bundle.self_calibration.lattice import SceneLattice, find_lattice
from uncomb.models.bundle.self_calibration.still_gains import find_lone_dark, gains_from_one_view
from uncomb.models.bundle.surround import PixelPatches, darker_level
from uncomb.models.errors import CalibrationError, FrameMismatchError
from uncomb.models.levels import Levels

NO_BUNDLE = (
    "No fibre bundle shows: give raw frames with the cores lit and in focus, or calibrate from a flat."
)

_BRIGHT_QUANTILE = 0.9
"""The lit cores' reading at this quantile stands for an empty field."""
_LOG_FLOOR = 0.03
"""Of an empty field. It is added before a logarithm is taken, so that darkness stays finite."""
_DIM_SPOT, _LEAST_SHARPNESS = 0.2, 1e-3
"""The share of an empty field below which a spot's shape is unsure, and the shape of an unlit colour's."""
_MOST_SURROUND = 0.6
"""Of the bright cores' reading. A brighter surround has a light of its own."""
_LEAST_EXPLAINED = 0.8
"""The share of the spots' variance that their line must explain before its intercept is the black level."""
_PROVEN_BY_MOTION = 0.5
"""A core counts as dead only if motion gave this share of its gain: it may just have seen a dark spot."""
_GAIN_ERRORS = (0.05, 0.012)
"""The usual error of a gain from one view and from motion. Fusion learns errors of that size away."""
_GAIN_RANGE = (0.25, 3.0)
"""Beyond this, a core's noise or its neighbours' light would be all that is amplified."""


def calibrate_from_frames(
    frames: Iterable[Image], white_level: float | None = None, bayer: str | None = None
) -> CalibratedBundle:
    """Does the work of `Bundle.from_frames`."""
    is_one_frame = isinstance(frames, np.ndarray) and (
        frames.ndim < 3 or (frames.ndim == 3 and frames.shape[2] <= 4)
    )
    sample = FrameSample()
    for frame in [np.asarray(frames)] if is_one_frame else frames:
        sample.add(frame)
    return calibrate_from_sample(sample, white_level, bayer)


def calibrate_from_sample(
    sample: FrameSample, white_level: float | None, bayer: str | None = None
) -> CalibratedBundle:
    """Returns the calibration of a sample's frames, or raises CalibrationError if they show no bundle."""
    if not sample.offered:
        raise CalibrationError("There are no frames to calibrate from: give at least one.")
    pattern, mean = BayerPattern.named(bayer), sample.mean
    rough_pitch_px = sample.pitch_px or find_pitch(mean)
    if rough_pitch_px is None:
        raise CalibrationError(NO_BUNDLE)
    mean = developed(mean, "frame", pattern)
    hot = find_hot_pixels(to_grey(mean), rough_pitch_px)
    if len(hot):
        mean = mend_pixels(to_planes(mean), hot).transpose(1, 2, 0).reshape(mean.shape)
    lattice = find_lattice(to_grey(mean), rough_pitch_px)
    if lattice is None:
        raise CalibrationError(NO_BUNDLE)
    require_pitch_in_range(lattice.pitch_px)
    graph = CoreGraph(lattice.centres, lattice.pitch_px)
    levels = Levels.of(sample.key_frames[0] if sample.key_frames else mean, white_level)
    bundle, lone = _calibrate_from_mean(mean, lattice, graph, None if levels.is_guess else levels.white)
    bundle = replace(bundle, bayer=pattern, hot_pixels=hot)
    if len(sample.key_frames) < 2:
        return _without(bundle, lone)
    return _refine_by_motion(bundle, sample.key_frames, lattice.seen, lone, graph)


def _calibrate_from_mean(
    mean: Floats, lattice: SceneLattice, graph: CoreGraph, white_level: float | None
) -> tuple[CalibratedBundle, Mask]:
    """Returns a calibration with every core, and (cores,): which of them look dead."""
    reader, places, seen = CoreReader(lattice.pitch_px), to_places(lattice.centres), lattice.seen
    planes, grey = to_planes(mean), to_planes(to_grey(mean))[0]
    readings = reader.read(planes, reader.windows(places, grey.shape))
    curvatures = np.stack([reader.curvatures(reader.shapes(plane, places)) for plane in planes])
    black_source, black = _find_black(planes, readings, curvatures, lattice, graph)
    readings = readings - black[:, None]
    light = readings.mean(axis=0)
    level = max(float(np.quantile(light[seen], _BRIGHT_QUANTILE)), 1e-12)
    lone = find_lone_dark(light / level, seen, graph)
    logs = np.log(np.maximum(readings, 0) / level + _LOG_FLOOR)
    # A dead core would make its neighbours' gains seem high.
    logs[:, lone] = graph.mean_around(logs.T)[lone].T
    grey_logs = np.log(np.maximum(light, 0) / level + _LOG_FLOOR)
    grey_logs[lone] = graph.mean_around(grey_logs)[lone]
    lit = seen & ~lone & (light > _LOG_FLOOR * level)
    log_gains = gains_from_one_view(grey_logs, lit, lattice.centres, graph)[None]
    if len(planes) > 1:
        tints = [gains_from_one_view(each - grey_logs, lit, lattice.centres, graph) for each in logs]
        log_gains = log_gains + np.stack(tints)
    flat_readings = np.asarray(level * np.clip(np.exp(log_gains), *_GAIN_RANGE), np.float32)
    peaks = grey.take(nearest_pixels(places, grey.shape[1]), mode="clip") - black.mean()
    peak = black.mean() + level * (peaks[seen] @ light[seen]) / (light[seen] @ light[seen])
    match = honeycomb_match(grey, lattice.mask, reader, places, lattice.pitch_px)
    sharpness = np.stack([_sharpness(*each, seen) for each in zip(curvatures, readings, strict=True)])
    bundle = CalibratedBundle(
        centres=lattice.centres,
        dead_centres=np.empty((0, 2)),
        flat_readings=flat_readings,
        dark=black[:, None, None],
        mask=lattice.mask,
        peak=np.full(len(planes), peak, np.float32),
        pitch_px=lattice.pitch_px,
        flat_noise=_GAIN_ERRORS[0] * level,
        flat_leak=0.0,
        flat_grain=np.zeros(len(places), np.float32),
        flat_match=max(match.strength, 1e-6) if match else 1.0,
        white_level=white_level,
        flat_curvatures=np.asarray(flat_readings * sharpness, np.float32),
        black_source=black_source,
        self_calibrated=True,
    )
    return bundle, lone


def _sharpness(curvatures: Floats, readings: Floats, seen: Mask) -> Floats:
    """Returns each spot's curvature over its reading. A dim spot gets the usual one, for noise."""
    readings = np.maximum(readings, 0) * seen
    usual = max(float(curvatures @ readings) / max(float(readings @ readings), 1e-30), _LEAST_SHARPNESS)
    dim = _DIM_SPOT * float(np.quantile(readings[seen], _BRIGHT_QUANTILE)) + 1e-12
    return np.asarray(usual + readings * (curvatures - usual * readings) / (readings**2 + dim**2), np.float32)


def _find_black(
    planes: Image, readings: Floats, curvatures: Floats, lattice: SceneLattice, graph: CoreGraph
) -> tuple[BlackSource, Floats]:
    """Returns each channel's black level: beside the bundle, or else the reading at which spots vanish."""
    darkest = darker_level(PixelPatches.inside(lattice.mask, lattice.pitch_px).means(planes))
    if beside := PixelPatches.beside(lattice.mask, lattice.pitch_px):
        black = darker_level(beside.means(planes))
        bright = np.quantile(readings[:, lattice.seen], _BRIGHT_QUANTILE, axis=1)
        if black.max() < _MOST_SURROUND * bright.max():
            return BlackSource.SURROUND, np.minimum(black, darkest)
    if lattice.seen.mean() < 0.5:
        return BlackSource.DARK, darkest
    levels, heights = (graph.smooth(each.T, 8).T for each in (readings, curvatures))
    across, along = ((each - each.mean(axis=1, keepdims=True)).ravel() for each in (levels, heights))
    shared = float(across @ along)
    if shared <= 0 or shared**2 < _LEAST_EXPLAINED * (across @ across) * (along @ along):
        return BlackSource.DARK, np.zeros(len(planes), np.float32)
    intercept = levels.mean(axis=1) - heights.mean(axis=1) * (across @ across) / shared
    return BlackSource.DARK, np.clip(intercept, 0, np.maximum(darkest, 0)).astype(np.float32)


def _refine_by_motion(
    bundle: CalibratedBundle, frames: list[Image], seen: Mask, lone: Mask, graph: CoreGraph
) -> CalibratedBundle:
    sampler, values, noises = CoreSampler(bundle, bundle.white_level), [], []
    for frame in frames:
        with suppress(FrameMismatchError):
            located = sampler.locate(frame, lend=True)
            values.append(sampler.values(located).mean(axis=0))
            noises.append(located.noise)
    if len(values) < 2:
        return _without(bundle, lone)
    lights = np.maximum(np.stack(values), 0) + np.float32(_LOG_FLOOR)
    variances = (np.array(noises, np.float32)[:, None] / lights) ** 2
    change, proven = gains_from_motion(np.log(lights), variances, bundle.centres, bundle.pitch_px)
    readings = bundle.flat_readings * np.clip(np.exp(change - np.median(change[seen])), *_GAIN_RANGE)
    gains = readings.mean(axis=0)
    is_proven = proven >= _PROVEN_BY_MOTION
    dead = is_proven & (gains <= DEAD_BELOW * graph.smooth(gains, 8))
    refined = replace(
        bundle,
        dead_centres=bundle.centres[dead],
        flat_noise=float(np.median(gains) * np.interp(proven[seen].mean(), (0, 1), _GAIN_ERRORS)),
        flat_readings=np.asarray(readings, np.float32),
        flat_curvatures=bundle.flat_curvatures * readings / bundle.flat_readings,
    )
    return _without(refined, dead | (lone & ~is_proven))


def _without(bundle: CalibratedBundle, cores: Mask) -> CalibratedBundle:
    """Returns the bundle with these cores left out, so that pictures are interpolated across them."""
    return replace(
        bundle,
        centres=bundle.centres[~cores],
        flat_readings=np.ascontiguousarray(bundle.flat_readings[:, ~cores]),
        flat_grain=bundle.flat_grain[~cores],
        flat_curvatures=np.ascontiguousarray(bundle.flat_curvatures[:, ~cores]),
    )
