"""Each frame's own black level, which a change of offset, bit depth or glare moves away from the flat's.

It is read beside the bundle where the sensor shows there. Elsewhere it follows from the honeycomb: a spot's
curvature is proportional to its light, whatever level the spot stands on. A frame is measured by itself, so
its picture does not depend on the frames that came before it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.calibration import BlackSource
from uncomb.models.bundle.readout import CoreReader, Shape, nearest_pixels, shifted, to_places, to_planes
from uncomb.models.bundle.surround import PixelPatches, darker_excess, darker_level
from uncomb.models.errors import FrameMismatchError
from uncomb.models.levels import CAMERA_WHITE_LEVELS, Levels

_GROUPS, _GROUP_CORES = 64, 32
"""Light in the cladding reaches a few cores, so a group of this size holds most of its own."""
_FEWEST_GROUPS = 4
_FLOOR_PIXELS, _FLOOR_SHARE = 1000, 0.1
"""At least this share of a bundle's pixels lie in the gaps between its cores."""
_SLOPE_CONTRASTS = (0.1, 0.25)
"""Over this range of a scene's contrast, its own slope takes over from the flat's."""
_SPARSE_CONTRASTS = (1, 2.5)
"""Over this range so few groups are lit that a gain from their slope would flicker, and it fades out."""
_SLOPES = (0.1, 4)
"""The range of the spots' sharpness over the flat's that is believed."""
_LEAST_EXPLAINED = 0.8
"""The share of the groups' variance that a line must explain before it can overrule a dark."""
_DARK_TOLERANCES = (0.02, 0.04)
"""Over this range of disagreement, as a share of the light, the frame takes over from the dark."""
_PATTERN_AGREEMENT = 0.25
"""An offset leaves curvature and gains in agreement. Defocus weakens the gains far less."""
_MOST_NOISE_IN_GAINS = 0.1
"""The share of the gains' variance that is put down to the flat's noise. More would amplify its error."""
_GAINS_DEVIATIONS = 3
"""In standard errors: how far noise and the scene may move the light that the gains imply."""
_BLUR_DEVIATIONS, _BLUR_RATIOS = (2.5, 4), (1.06, 1.12)
"""Over these ranges, by standard errors and by ratio, gains that are deeper than the spots prove a blur."""
_GAINS_FADE = 1.25
"""Blur takes about a fifth as much from the gains' logarithm as from the curvature's."""
_BLURRED_SLOPES = (0.6, 0.75)
"""Below this range a scene's own slope proves a blur, however low its contrast. A haze leaves more."""
_TINY = 1e-30
_SHARPEST = (1.08, 1.15)
"""Real frames' spots are up to 1.08 times as sharp as their flat's, so more means a lower black level."""
_NEGLIGIBLE_BLACK = 2
"""In counts: a camera with a lower black level has no offset to scale."""
_SAME_SCALE = 3
"""A black level within this factor of the dark's has drifted. Beyond it, the counts have been scaled."""


@dataclass(frozen=True, eq=False)
class BlackLevel:
    """What a frame reads with no light: the calibration's dark times `dark_scale`, plus `excess`."""

    dark_scale: float
    excess: Floats
    """(channels,), in the frame's counts."""
    mean: float
    """The whole black level, averaged over the sensor and the channels."""
    gain: float
    """Makes up for an offset or a haze that was taken from the frame, but is in the flat's readings."""


class BlackMeter:
    """Measures the black level of frames against one calibration."""

    def __init__(self, bundle: CalibratedBundle, reader: CoreReader) -> None:
        self._bundle, self._reader = bundle, reader
        dark = to_planes(bundle.dark.transpose(1, 2, 0))
        self._dark_levels = bundle.dark.mean(axis=(1, 2))
        self._has_pattern = dark.shape[1:] != (1, 1)
        self._flat_white = Levels.of(bundle.peak, bundle.white_level).white
        self._inside = PixelPatches.inside(bundle.mask, bundle.pitch_px)
        self._beside = PixelPatches.beside(bundle.mask, bundle.pitch_px)
        self._dark_means = {each: each.means(dark) for each in (self._inside, self._beside) if each}

    def count_scale(self, levels: Levels) -> float:
        """Returns how many of a frame's counts make one of the flat's, as far as white levels prove it."""
        scale = levels.white / self._flat_white
        # A guess from a dim image is too low. Only floats that end at 1 are surely on a smaller scale.
        if self._bundle.white_level is None:
            scale = min(scale, 1)
        if levels.is_guess and not (levels.white == 1 and self._bundle.black >= _NEGLIGIBLE_BLACK):
            scale = max(scale, 1)
        return scale

    def beside_bundle(self, planes: Image, levels: Levels) -> BlackLevel | None:
        """Measures (channels, height, width) in their surround. Returns None if that cannot be trusted."""
        bundle = self._bundle
        is_version_1 = not bundle.flat_curvatures.size
        if not self._beside or not (bundle.black_source is BlackSource.SURROUND or is_version_1):
            return None
        means = {patches: patches.means(planes) for patches in (self._beside, self._inside)}
        # Software has blacked out the surround, or the camera's offset has been turned down past zero.
        if bundle.black > 0 and not is_version_1 and not np.count_nonzero(means[self._beside]):
            return None

        def excess_over(dark_scale: float) -> Floats:
            # Stray light may fall beside the bundle alone, but no part of the bundle is darker than black.
            beside, inside = (
                darker_excess(means[each], self._dark_means[each], dark_scale) for each in means
            )
            return np.asarray(np.minimum(beside, inside))

        # Light has flooded the sensor, and no part of it shows black.
        if means[self._inside].min() >= levels.clipped_from:
            return None
        black = self._dark_levels + excess_over(1.0)
        # Version 1 does not record whether the surround glows, so its dark stands unless it cannot be right.
        if bundle.black_source is not BlackSource.SURROUND and not (
            _mean(black) < bundle.black or self._may_be_deeper(planes, levels)
        ):
            return None
        dark_scale = self._dark_scale(black, levels)
        if dark_scale != 1:
            black = dark_scale * self._dark_levels + excess_over(dark_scale)
        return self._split(black, dark_scale)

    def bounds(self, grey: Image, levels: Levels) -> tuple[float, float]:
        """Returns levels below and above the black of (height, width), which do for finding its cores."""
        pixels = grey.take(self._sampled_pixels)
        rank = int(_FLOOR_SHARE * len(pixels))
        floor = float(np.partition(pixels, rank)[rank])
        expected = self._bundle.black * self.count_scale(levels)
        # In a sparse scene, noise puts the floor a little below the black.
        if floor < expected <= np.median(pixels) + 1:
            return expected, expected
        return min(expected, floor), floor

    def among_cores(self, planes: Image, levels: Levels, shift: tuple[int, int]) -> BlackLevel:
        """Measures (channels, height, width) from their spots, which have drifted by `shift` in 1/32 px.

        Raises FrameMismatchError if the dark cannot be right and the calibration is too old to do without it.
        """
        bundle, scale = self._bundle, self.count_scale(levels)
        dark = np.broadcast_to(self._dark_levels * np.float32(scale), len(planes))
        deeper = planes.dtype == np.uint16 and bundle.white_level == CAMERA_WHITE_LEVELS[0]
        same_format = scale == 1 and not deeper
        if not bundle.flat_curvatures.size:
            self._require_dark_to_hold(planes, same_format)
            return self._split(dark, scale)
        line = self._groups.fit(planes, shift, levels.clipped_from)
        gain = 1.0
        if line is None:
            black = dark
        elif bundle.black_source is BlackSource.DARK and same_format:
            may_be_summed = bundle.white_level is None and levels.white < self._flat_white
            black = line.check_dark(dark, may_be_summed)
        else:
            # Even scaled, a dark of fewer bits is too coarsely rounded for a dim frame.
            black, gain = line.black(dark), line.gain()
        return self._split(black, self._dark_scale(black, levels), gain)

    @cached_property
    def _sampled_pixels(self) -> Image:
        return np.sort(np.random.default_rng(0).choice(np.flatnonzero(self._bundle.mask), _FLOOR_PIXELS))

    @cached_property
    def _groups(self) -> "_CoreGroups":
        return _CoreGroups(self._bundle, self._reader)

    def _may_be_deeper(self, planes: Image, levels: Levels) -> bool:
        flat_has_8_bits = self._flat_white == CAMERA_WHITE_LEVELS[0]
        return levels.white > _SAME_SCALE * self._flat_white or (
            flat_has_8_bits and planes.dtype == np.uint16
        )

    def _dark_scale(self, black: Floats, levels: Levels) -> float:
        """Returns the power of two by which the dark's fixed pattern applies at this black level."""
        if not self._has_pattern or self._bundle.black <= 0:
            return 1.0
        # Glare raises the black level too, so only a deeper format may enlarge the pattern.
        ratio = min(_mean(black) / self._bundle.black, max(self.count_scale(levels), 1))
        if 1 / _SAME_SCALE < ratio < _SAME_SCALE:
            return 1.0
        return float(2 ** np.round(np.log2(ratio))) if ratio > 0 else 0.0

    def _split(self, black: Floats, dark_scale: float, gain: float = 1.0) -> BlackLevel:
        excess = np.asarray(black - dark_scale * self._dark_levels, np.float32)
        return BlackLevel(dark_scale, excess, _mean(black), gain)

    def _require_dark_to_hold(self, planes: Image, same_format: bool) -> None:
        black = self._bundle.black
        darkest = darker_level(self._inside.means(planes)).mean()
        if black >= _NEGLIGIBLE_BLACK and (not same_format or 0 < darkest < black / _SAME_SCALE):
            raise FrameMismatchError(
                "The frame's values are on another scale than the flat's, and this calibration is too old to "
                "measure their black level: calibrate again, or give both in the same pixel format."
            )


def _mean(channels: Floats) -> float:
    """Numpy takes ten times as long over so few values."""
    return float(sum(channels.tolist()) / len(channels))


class _CoreGroups:
    """Groups of neighbouring cores, spread over the bundle, in which to compare curvature with brightness."""

    def __init__(self, bundle: CalibratedBundle, reader: CoreReader) -> None:
        seeds = np.random.default_rng(0).permutation(bundle.cores)[:_GROUPS]
        cores = cKDTree(bundle.centres, balanced_tree=False).query(bundle.centres[seeds], _GROUP_CORES)[1]
        readings, curvatures = (
            each[:, cores].mean(axis=2) for each in (bundle.lit_readings, bundle.flat_curvatures)
        )
        # A colour that the flat hardly lit borrows the shape of all colours together.
        lit = readings.mean(axis=1, keepdims=True) > 0.1 * readings.mean()
        sharpness = np.where(lit, curvatures / readings, curvatures.sum(axis=0) / readings.sum(axis=0))
        in_focus = sharpness.min(axis=0) >= 0.5 * np.median(sharpness.min(axis=0))
        self._reader, self._shape, self._sharpness = reader, bundle.shape, sharpness[:, in_focus]
        self._places = to_places(bundle.centres[cores[in_focus].ravel()])
        gains = bundle.lit_readings[:, cores[in_focus]].sum(axis=0)
        self._gain_pattern = gains / gains.mean(axis=1, keepdims=True) - 1
        # The flat's noise adds to that pattern, but no frame repeats it.
        noise = 0 if bundle.self_calibrated else bundle.flat_noise * bundle.channels / gains.mean()
        noise_share = noise**2 / (float(self._gain_pattern.var()) + _TINY)
        self._repeated = 1 - min(float(noise_share), _MOST_NOISE_IN_GAINS)
        self._move((0, 0))

    def _move(self, shift: tuple[int, int]) -> None:
        self._shift, self._moved = shift, shifted(self._places, shift)
        self._windows = self._reader.windows(self._moved, self._shape)
        self._pixels = nearest_pixels(self._moved, self._shape[1])

    def fit(self, planes: Image, shift: tuple[int, int], clipped_from: float) -> "_SpotLine | None":
        """Returns None if nearly every group has a clipped core, whose flat top says nothing of its light."""
        if shift != self._shift:
            self._move(shift)
        places, by_group = self._moved, (len(planes), -1, _GROUP_CORES)
        peaks = planes.reshape(len(planes), -1).take(self._pixels, axis=1, mode="clip")
        usable = (peaks >= clipped_from).reshape(by_group).sum(axis=(0, 2)) == 0
        if usable.sum() < _FEWEST_GROUPS:
            return None
        shapes = np.stack([self._reader.shapes(plane, places) for plane in planes], axis=1)
        cores = self._reader.read(planes, self._windows).reshape(by_group)[:, usable]
        light = self._reader.curvatures(shapes).reshape(by_group).mean(axis=2) / self._sharpness
        pattern = self._gain_pattern[usable]
        depths = np.einsum("gi,gi->g", pattern, pattern) * self._repeated + _TINY
        shown = np.einsum("cgi,gi->cg", cores, pattern)
        by_gains = shown.sum(axis=1) / depths.sum()
        # What the groups' curvature explains is no error.
        misses = (
            shown
            - depths
            * light[:, usable]
            * (by_gains / (light[:, usable] @ depths / depths.sum() + _TINY))[:, None]
        )
        gains_error = float(np.linalg.norm(misses.mean(axis=0)) / depths.sum())
        noise = self._reader.noise_gain * float(np.abs(shapes[Shape.NOISE]).mean()) / _GROUP_CORES**0.5
        return _SpotLine(cores.mean(axis=2), light[:, usable], by_gains, gains_error, noise)


class _SpotLine:
    """The line light = slope x (reading - black), where light is what the spots' curvature implies.

    The slope is 1 where the spots are as sharp as in the flat. A scene with contrast shows its own slope.
    """

    def __init__(
        self, readings: Floats, light: Floats, light_by_gains: Floats, gains_error: float, noise: float
    ) -> None:
        """Fits the line.

        Args:
            readings: (channels, groups): each group's mean reading.
            light: (channels, groups): its light above black, as its curvature implies.
            light_by_gains: (channels,): the mean light, as the depth of the cores' pattern of gains implies.
            gains_error: The standard error of that light.
            noise: The deviation of one of `readings`.
        """
        self._reading, self._light = readings.mean(axis=1), light.mean(axis=1)
        self._light_by_gains, self._gains_error = light_by_gains, gains_error
        self._darkest = readings.min(axis=1) + 3 * noise
        across, along = (readings - self._reading[:, None]).ravel(), (light - self._light[:, None]).ravel()
        spread, shared = float(across @ across) + _TINY, max(float(across @ along), 0)
        self._slope = float(np.clip(shared / spread, *_SLOPES))
        self._explained = shared / spread * shared / (float(along @ along) + _TINY)
        # Unlike a test of significance, contrast is the same in dim light, which keeps brightness linear.
        self._contrast = (shared / across.size) ** 0.5 / max(float(self._light.mean()), _TINY)

    def black(self, least: Floats) -> Floats:
        """Returns the black level of each channel from the frame alone. Blur never takes it below `least`."""
        slope = self._trusted_slope()
        black, unblurred = (
            self._intercept(slope),
            self._intercept(min(slope, self._blur_slope() * max(slope, 1))),
        )
        return np.asarray(np.maximum(unblurred, np.minimum(least, black)))

    def _blur_slope(self) -> float:
        """Returns the slope that defocus or compression is proved to leave, or 1.

        In a scene of little contrast they weaken the spots as an offset would, but the gains far less.
        """
        light, by_gains = max(float(self._light.mean()), _TINY), float(self._light_by_gains.mean())
        proof = np.interp((by_gains - light) / (self._gains_error + _TINY), _BLUR_DEVIATIONS, (0, 1))
        proof *= np.interp(by_gains / light, _BLUR_RATIOS, (0, 1))
        slope = 1 + proof * ((light / max(by_gains, light)) ** _GAINS_FADE - 1)
        if self._explained > _LEAST_EXPLAINED:
            slope = min(slope, 1 + (self._slope - 1) * np.interp(self._slope, _BLURRED_SLOPES, (1, 0)))
        return max(float(slope), _TINY)

    def gain(self) -> float:
        """Returns the factor that keeps the mean light of the spots once `black` is taken away."""
        # A slope below 1 is defocus, which takes nothing from the readings.
        steeper = max(self._trusted_slope() - 1, 0)
        return 1 + steeper * float(np.interp(self._contrast, _SPARSE_CONTRASTS, (1, 0)))

    def _trusted_slope(self) -> float:
        return 1 + (self._slope - 1) * float(np.interp(self._contrast, _SLOPE_CONTRASTS, (0, 1)))

    def check_dark(self, dark: Floats, may_be_summed: bool) -> Floats:
        """Returns `dark`, of (channels,), moved as far as the frame proves it wrong.

        `may_be_summed` says that the flat may be a sum of frames, and so hold more offset than the dark.
        """
        error = self._intercept(1) - dark
        light = max(float(self._light.mean()), 0)
        sharpness = light / max(float((self._reading - dark).mean()), _TINY)
        gains_agree = self._gains_agree(float(error.mean()), light, may_be_summed)
        if self._explained > _LEAST_EXPLAINED and not gains_agree:
            # Defocus moves only the first of these, and a haze that follows the scene only the second.
            shared = np.median([error, self._intercept(self._slope) - dark, np.zeros_like(error)], axis=0)
            error = shared + (error - shared) * np.interp(sharpness, _SHARPEST, (0, 1))
            # Defocus weakens the spots, and spreads light between the groups as well.
            light /= min(self._slope, 1) ** 2
        elif not (sharpness > _SHARPEST[1] or gains_agree):
            return dark
        tolerances = np.multiply(_DARK_TOLERANCES, light)
        return np.asarray(dark + error * np.interp(np.abs(error), tolerances, (0, 1)), np.float32)

    def _gains_agree(self, error: float, light: float, may_be_summed: bool) -> bool:
        """Returns whether the gains put the dark's `error` down to an offset, and not to the focus."""
        deeper, doubt = float(self._light_by_gains.mean()) - light, _GAINS_DEVIATIONS * self._gains_error
        allowed = _PATTERN_AGREEMENT * abs(error)
        if error < 0 and may_be_summed and self._contrast < _SLOPE_CONTRASTS[0]:
            # Such an error shrinks with the light, so noise alone must not change the verdict on it.
            allowed += doubt
        # A change of focus would move the gains to the error's side of the spots, and never to the other.
        return bool(abs(deeper) < allowed or deeper * np.sign(error) + doubt < allowed)

    def _intercept(self, slope: float) -> Floats:
        return np.asarray(np.minimum(self._reading - self._light / slope, self._darkest), np.float32)
