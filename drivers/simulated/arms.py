"""The two optical paths, from the specimen to the light on each sensor."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from uncomb.drivers.simulated.aberrations import defocus, veil
from uncomb.drivers.simulated.bench import Bench
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.drivers.simulated.specimens import StageRegion
from uncomb.models.arrays import Doubles, Floats
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.packing import CELL_AREA

CORE_PITCH_UM = 3.3
_OBJECTIVE_SIGMA_UM = 0.47
_SIGMA_PER_DEFOCUS = 0.125
"""Half the radius of the blur disc, at a numerical aperture of 0.25."""
_SEEDS_A_PROBE = 1_000_003
"""It keeps a rig's second probe from being the first probe of the rig with the next seed."""
_GLOW_SPREAD = 0.15
_SPECK_PITCHES, _SPECK_OPACITY = (1, 3), (0.4, 0.9)
"""The ranges of a speck's radius, and of the share of light that it stops."""
_STAIN_DENSITIES = (0.6, 1.4, 0.9)
"""A pink stain's optical density in red, green and blue, over the grey specimen's."""
_COLOUR_LOSSES, _COLOUR_BLURS_PX = (0, 0.15, 0.5), (1.0, 0, 1.5)
"""At the strongest colour error: the share of red, green and blue that is lost, and their defocus."""

_generate_fibre = lru_cache(maxsize=2)(Fibre.generate)


@dataclass(frozen=True)
class OpticalState:
    """All that the irradiance depends on, so an equal scene need not be drawn again."""

    bench: Bench
    probe: ProbeSettings
    region: StageRegion
    position_px: tuple[float, float]
    """The point of the region that lies on the axis, from its centre."""


class OpticalPaths:
    """The two optical paths.

    Each gives float32 irradiance, with an empty field or its core peaks at 1, as (height, width) or, with
    `rgb`, as (height, width, 3).
    """

    def __init__(self, spec: FibreSpec, seed: int) -> None:
        self.spec, self._seed = spec, seed
        self.um_per_px = CORE_PITCH_UM / spec.pitch_px
        self._blurred = lru_cache(maxsize=2)(_blur)

    def fibre(self, probe: ProbeSettings) -> Fibre:
        """Returns a probe's bundle, centred and unturned."""
        spec = self.spec
        if probe.packing == "square":
            # Square cells are larger, so fewer fit on the sensor.
            spec = replace(spec, packing="square", cores=round(spec.cores * CELL_AREA))
        return _generate_fibre(spec, self._seed + _SEEDS_A_PROBE * probe.number)

    def through_bundle(self, scene: OpticalState, rgb: bool = False) -> Floats:
        focus_um = scene.bench.input_focus_um + scene.bench.sample_defocus_um
        # A core's acceptance already holds the objective's own blur.
        view = self._view(scene, np.eye(2, 3), self._defocus_px(focus_um))
        if not rgb:
            return self._relay(scene, view, scene.probe.blur_px)
        planes, error = [], scene.probe.colour
        for plane, loss, spread_px in zip(_stained(view), _COLOUR_LOSSES, _COLOUR_BLURS_PX, strict=True):
            blur_px = float(np.hypot(scene.probe.blur_px, error * spread_px))
            planes.append(self._relay(scene, plane, blur_px) * np.float32(1 - error * loss))
        return np.dstack(planes)

    def direct(self, scene: OpticalState, rgb: bool = False) -> Floats:
        bench = scene.bench
        # A GT pixel that is larger than the picture's averages over more of it.
        pixel_variance = max(bench.scale**2 - 1, 0) / 12
        defocus_px = self._defocus_px(bench.gt_focus_um + bench.sample_defocus_um)
        variance = (_OBJECTIVE_SIGMA_UM / self.um_per_px) ** 2 + defocus_px**2
        view = self._view(scene, bench.gt_to_fb(self.spec.shape), float(np.sqrt(variance + pixel_variance)))
        return np.dstack(_stained(view)) if rgb else view

    def _relay(self, scene: OpticalState, view: Floats, blur_px: float) -> Floats:
        """Carries one colour from the specimen, through the objective and the bundle, to the sensor."""
        bench, probe = scene.bench, scene.probe
        fibre = self.fibre(probe)
        light = fibre.collect(veil(defocus(view, blur_px), probe.glare))
        if probe.debris:
            light *= _debris_transmission(fibre, probe.debris)
        if probe.glow:
            light += probe.glow * _glow(fibre)
        plugged = _plugged(fibre, tuple(probe.to_sensor(self.spec.shape).ravel().tolist()))
        drift_px = bench.drift_x_px, bench.drift_y_px
        image = veil(
            plugged.render(light, drift_px, self._defocus_px(bench.core_focus_um)), probe.relay_glare
        )
        if probe.relay_shading:
            image *= np.linspace(1, 1 - probe.relay_shading, image.shape[1], dtype=np.float32)
        return image

    def _defocus_px(self, focus_um: float) -> float:
        return _SIGMA_PER_DEFOCUS * abs(focus_um) / self.um_per_px

    def _view(self, scene: OpticalState, to_fb: Doubles, sigma_px: float) -> Floats:
        shape, region = self.spec.shape, scene.region
        if scene.bench.capped:
            return np.zeros(shape, np.float32)
        if not scene.bench.sample_in:
            return np.ones(shape, np.float32)
        # Whole pixels, so that a stage at rest shows the picture without interpolation.
        corner = (np.array(region.picture.shape[::-1]) - shape[::-1]) // 2
        to_picture = to_fb + np.c_[np.zeros((2, 2)), corner + scene.position_px]
        picture = self._blurred(region, sigma_px) if sigma_px else region.picture
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(picture, to_picture, shape[::-1], flags=flags, borderMode=region.border)
        return np.asarray(view, np.float32)


def _blur(region: StageRegion, sigma_px: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(region.picture, (0, 0), sigma_px), np.float32)


def _stained(view: Floats) -> list[Floats]:
    """Returns the red, green and blue views of a grey specimen, by the Beer-Lambert law."""
    return [np.maximum(view, 0) ** np.float32(density) for density in _STAIN_DENSITIES]


@lru_cache(maxsize=2)
def _plugged(fibre: Fibre, matrix: tuple[float, ...]) -> Fibre:
    to_sensor = np.reshape(matrix, (2, 3))
    return fibre if np.array_equal(to_sensor, np.eye(2, 3)) else fibre.moved(to_sensor)


@lru_cache(maxsize=2)
def _glow(fibre: Fibre) -> Floats:
    """Returns each core's own light, typically 1. It follows the core's gain only in part."""
    own = np.exp(np.random.default_rng(0).normal(0, _GLOW_SPREAD, len(fibre.centres)))
    return np.asarray(own * fibre.collect(np.ones(fibre.spec.shape, np.float32)), np.float32)


@lru_cache(maxsize=2)
def _debris_transmission(fibre: Fibre, specks: int) -> Floats:
    """Returns the share of light that reaches each core. More specks leave the earlier ones in place."""
    rng, passed = np.random.default_rng(1), np.ones(len(fibre.centres), np.float32)
    for _ in range(specks):
        middle = fibre.centres[rng.integers(len(passed))]
        distances = np.hypot(*(fibre.centres - middle).T) / (fibre.pitch_px * rng.uniform(*_SPECK_PITCHES))
        passed *= 1 - rng.uniform(*_SPECK_OPACITY) * np.exp(-(distances**4))
    return passed
