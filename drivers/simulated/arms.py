"""The two optical paths, from the specimen to the light on each sensor."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from uncomb.drivers.simulated.bench import Bench
from uncomb.drivers.simulated.specimens import StageRegion
from uncomb.models.arrays import Doubles, Floats
from uncomb.models.optics.fibre import Fibre, FibreSpec

CORE_PITCH_UM = 3.3
_OBJECTIVE_SIGMA_UM = 0.47
_SIGMA_PER_DEFOCUS = 0.125
"""Half the radius of the blur disc, at a numerical aperture of 0.25."""

_generate_fibre = lru_cache(maxsize=2)(Fibre.generate)


@dataclass(frozen=True)
class OpticalState:
    """All that the irradiance depends on, so an equal scene need not be drawn again."""

    bench: Bench
    region: StageRegion
    position_px: tuple[float, float]
    """The point of the region that lies on the axis, from its centre."""


class OpticalPaths:
    """The two optical paths. Each gives float32 irradiance, with an empty field or its core peaks at 1."""

    def __init__(self, spec: FibreSpec, seed: int) -> None:
        self.spec, self._seed = spec, seed
        self.um_per_px = CORE_PITCH_UM / spec.pitch_px
        self._blurred = lru_cache(maxsize=2)(_blur)

    @property
    def fibre(self) -> Fibre:
        return _generate_fibre(self.spec, self._seed)

    def through_bundle(self, scene: OpticalState) -> Floats:
        bench = scene.bench
        # A core's acceptance already holds the objective's own blur.
        light = self.fibre.collect(self._view(scene, np.eye(2, 3), self._defocus_px(bench.input_focus_um)))
        return self.fibre.render(
            light, (bench.drift_x_px, bench.drift_y_px), self._defocus_px(bench.core_focus_um)
        )

    def direct(self, scene: OpticalState) -> Floats:
        bench = scene.bench
        # A GT pixel that is larger than the picture's averages over more of it.
        pixel_variance = max(bench.scale**2 - 1, 0) / 12
        variance = (_OBJECTIVE_SIGMA_UM / self.um_per_px) ** 2 + self._defocus_px(bench.gt_focus_um) ** 2
        return self._view(scene, bench.gt_to_fb(self.spec.shape), float(np.sqrt(variance + pixel_variance)))

    def _defocus_px(self, focus_um: float) -> float:
        return _SIGMA_PER_DEFOCUS * abs(focus_um) / self.um_per_px

    def _view(self, scene: OpticalState, to_fb: Doubles, sigma_px: float) -> Floats:
        shape, region = self.spec.shape, scene.region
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
