"""A calibration at one pose on the sensor, with all that reads frames there."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Mask
from uncomb.models.bundle.black_level import BlackLevel, BlackMeter
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.flat_texture import FlatTexture
from uncomb.models.bundle.flat_tops import FlatTops, noise_on_tops, top_ratios
from uncomb.models.bundle.landmarks import find_landmarks
from uncomb.models.bundle.layout import CoreLayout, LayoutMaker
from uncomb.models.bundle.mapping import move_cores, spot_sharpness
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.bundle.ripple import Ripple, pixel_waves
from uncomb.models.bundle.shading import PRIOR, Shading
from uncomb.models.bundle.tracking import DriftTracker, GreyFrame
from uncomb.models.errors import FrameMismatchError
from uncomb.models.levels import Levels

_KEPT_LAYOUTS = 16
"""A bundle at rest jitters among a few drifts."""


class BundleTraits:
    """What is derived from a calibration once, and holds at every pose."""

    def __init__(self, bundle: CalibratedBundle) -> None:
        self.bundle, self.reader = bundle, CoreReader(bundle.pitch_px)
        self.landmarks, self.ripple = find_landmarks(bundle), Ripple(bundle)

    @cached_property
    def shading(self) -> Shading:
        return Shading(self.bundle)

    @cached_property
    def texture(self) -> FlatTexture:
        return FlatTexture(self.bundle)

    @cached_property
    def tops(self) -> FlatTops | None:
        bundle = self.bundle
        if not bundle.flat_tops.size:
            return None
        readings, waves = bundle.lit_readings.mean(axis=0), pixel_waves(bundle.centres)
        tops = FlatTops(bundle.flat_tops, readings, waves, bundle.pairs)
        return tops if tops.matter else None

    @cached_property
    def sharpness(self) -> Floats:
        return spot_sharpness(self.bundle)


@dataclass(frozen=True, eq=False)
class FramePixels:
    """A frame as the sampler has unpacked it."""

    planes: Image
    """(channels, height, width), from `to_planes`."""
    grey: Image
    levels: Levels


class PosedBundle:
    """Measures frames in which the bundle lies within a drift of one pose."""

    def __init__(self, traits: BundleTraits, pose: BundlePose | None = None) -> None:
        """Without a pose, the bundle lies where it did in the flat.

        Raises FrameMismatchError if the pose leaves too few cores on the sensor.
        """
        bundle, reader = traits.bundle, traits.reader
        self.pose, self._traits = pose or BundlePose(), traits
        self.in_view: Mask | None = None
        """(cores,): which are on the sensor, or None if all are."""
        self.shading_chances = PRIOR
        self.lacking: Floats | None = None
        """(cores,): the logarithm of what the flat showed, and frames at this pose do not."""
        self._flat, self._shading = bundle.flat_readings, None
        view, landmarks = bundle, traits.landmarks
        if pose:
            moved, kept = move_cores(bundle, pose, bundle.shape)
            if moved is None:
                raise FrameMismatchError("The bundle has left the camera's view: move it or the region back.")
            view, self.in_view = moved, None if kept.all() else kept
            landmarks = [each.moved(pose, bundle) for each in landmarks]
            self._shading = traits.shading.changes(pose.apply(bundle.centres))
            # A larger image spreads each core's light, but the filter is narrower for it and reads higher.
            self._flat = self._flat * (1 + traits.sharpness * float(np.log(pose.scale))) / pose.scale**2
        self.view = view
        """The calibration with its cores and outline at this pose."""
        self.meter, self.tracker = BlackMeter(view, reader), DriftTracker(view, reader, landmarks)
        self.set_light(np.zeros(3), None)

    def set_light(self, shading_chances: Doubles, lacking: Floats | None) -> None:
        """Sets the weight of each of `Shading.changes`, and what frames are `lacking`."""
        traits, flat, self.lacking = self._traits, self._flat, lacking
        if self._shading is not None:
            self.shading_chances = shading_chances
            flat = flat * np.exp(shading_chances.astype(np.float32) @ self._shading)
        if traits.bundle.has_glow:
            self.glow = traits.bundle.glow_readings * (flat / traits.bundle.flat_readings)
        scales: Image = 1 / flat if lacking is None else np.exp(lacking) / flat
        scales = scales if self.in_view is None else scales * self.in_view
        # Caching a method of this object would tie it in a cycle, which only the garbage collector frees.
        maker = LayoutMaker(traits.bundle, traits.reader, traits.ripple, self.pose, scales)
        self._layouts = lru_cache(_KEPT_LAYOUTS)(maker.make)

    def weigh_shading(self, values: Floats) -> Doubles:
        """Returns the chances of the shading's changes, from (cores,) values read with none."""
        if self._shading is None:
            return PRIOR
        return self._traits.shading.weigh(self._shading, values)

    def prepare(self, pixels: FramePixels) -> tuple[GreyFrame, BlackLevel | None]:
        """Returns the frame for the tracker, and its black level if that shows beside the bundle."""
        meter, levels = self.meter, pixels.levels
        black = meter.beside_bundle(pixels.planes, levels)
        lowest, floor = (black.mean, black.mean) if black else meter.bounds(pixels.grey, levels)
        return GreyFrame(pixels.grey, lowest, floor, meter.count_scale(levels)), black

    def layout(
        self, pixels: FramePixels, shift: tuple[int, int], black: BlackLevel, noise: float
    ) -> tuple[CoreLayout, float]:
        """Returns how to read a frame whose cores have drifted by `shift`, in 1/32 px, and its values' noise.

        `noise` is the tracker's estimate of that.
        """
        traits, reader = self._traits, self._traits.reader
        layout, rippled = self._layouts(shift, len(pixels.planes), black.dark_scale)
        has_rippled = rippled and rippled[0].shows_in(pixels.grey, reader, black.mean)
        layout = rippled[1] if rippled and has_rippled else layout
        if not traits.bundle.flat_tops.size or (layout.pose.is_shift and not any(layout.drift_px)):
            return layout, noise
        centres = layout.pose.apply(traits.bundle.centres)
        pixel_noise = noise_on_tops(pixels.grey, centres if self.in_view is None else centres[self.in_view])
        noise = min(
            noise, pixel_noise * reader.noise_gain * len(pixels.planes) ** 0.5 / float(self._flat.mean())
        )
        if not (traits.tops and has_rippled):
            return layout, noise
        readings = reader.read(pixels.grey[None], layout.windows)[0] - np.float32(black.mean)
        ratios = top_ratios(pixels.grey, centres, readings, black.mean)
        factors = traits.tops.factors(
            ratios, pixel_waves(centres), readings, layout.scales.mean(axis=0), pixel_noise
        )
        return replace(layout, scales=layout.scales / factors), noise
