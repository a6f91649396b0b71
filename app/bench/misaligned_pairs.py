"""Simulated frame pairs with a known registration."""

from dataclasses import dataclass

import cv2
import numpy as np

from uncomb.app.bench.scenes import CORE_SPACING_UM, EXPOSURE
from uncomb.models.arrays import Doubles, Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import fluorescence, lens_tissue
from uncomb.models.optics.usaf import usaf_target
from uncomb.models.registration.filters import blur
from uncomb.models.registration.geometry import Shape, centre_of, scale_of, similarity, square

SPECIMENS = ("usaf", "usaf-negative", "tissue", "fluorescence")

_GT_SHAPES = ((800, 800), (600, 800), (960, 1280), (1024, 1024))
_WORLD = 2
"""The scene's side, in FB frames. Past it, the GT sees an even grey."""


@dataclass(frozen=True)
class GtPose:
    """Where the GT camera looks, as a 2 x 3 matrix to the FB's pixels, and the shape of its frame."""

    gt_to_fb: Doubles
    gt_shape: Shape


class PairMaker:
    """Draws what both cameras see of one scene, the FB camera through a generated bundle."""

    def __init__(self, spec: FibreSpec, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.fibre = Fibre.generate(spec, seed)
        self.shape = spec.shape
        self.um_per_px = CORE_SPACING_UM / spec.pitch_px
        self._sensor = Sensor()
        empty = self.fibre.render(self.fibre.collect(np.ones(spec.shape, np.float32)))
        flat, dark = (
            np.mean([self._sensor.expose(empty, level, self.rng) for _ in range(8)], axis=0)
            for level in (EXPOSURE, 0)
        )
        self.bundle = Bundle.from_flat(flat, dark, self._sensor.white_level)

    def scene(self, specimen: str) -> Floats:
        """Draws one of `SPECIMENS` on the FB's scale, with the FB frame in its middle."""
        shape = _WORLD * self.shape[0], _WORLD * self.shape[1]
        if specimen.startswith("usaf"):
            x, y = self.rng.uniform(-0.15, 0.15, 2) * self.shape[0] * self.um_per_px
            return usaf_target(shape, self.um_per_px, negative=specimen != "usaf", centre_um=(x, y))
        return (lens_tissue if specimen == "tissue" else fluorescence)(shape, self.um_per_px, self.rng)

    def pose(
        self,
        shift_px: tuple[float, float] = (0, 0),
        degrees: float = 0,
        scale: float = 1,
        mirrored: bool = False,
        gt_shape: Shape | None = None,
    ) -> GtPose:
        gt_shape = gt_shape or self.shape
        target = centre_of(self.shape) + shift_px
        return GtPose(similarity(centre_of(gt_shape), target, degrees, scale, mirrored), gt_shape)

    def random_pose(self) -> GtPose:
        """Draws any mirror and rotation, a scale from 0.5 to 2, and a shift of up to a third of the field."""
        rng = self.rng
        width_px = float(np.ptp(self.fibre.centres[:, 0]))
        shift = width_px / 3 * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        height, width = np.array(_GT_SHAPES[rng.integers(len(_GT_SHAPES))]) * self.shape[0] // 800
        turn, scale, mirrored = rng.uniform(-180, 180), 2 ** rng.uniform(-1, 1), rng.random() < 0.5
        return self.pose((shift.real, shift.imag), turn, scale, mirrored, (int(height), int(width)))

    def fb(self, scene: Floats, light: float = 1, blur_px: float = 0.6) -> Image:
        top, left = (np.array(scene.shape) - self.shape) // 2
        seen = blur(scene, blur_px)[top : top + self.shape[0], left : left + self.shape[1]]
        irradiance = self.fibre.render(self.fibre.collect(np.ascontiguousarray(seen)))
        return self._sensor.expose(irradiance, EXPOSURE * light, self.rng)

    def gt(self, scene: Floats, pose: GtPose, light: float = 1, blur_px: float = 0.6) -> Image:
        """Exposes the GT camera, with a vignetting of its own that no flat corrects."""
        top, left = (np.array(scene.shape) - self.shape) // 2
        gt_to_scene = square(((1, 0, left), (0, 1, top))) @ pose.gt_to_fb
        seen = cv2.warpAffine(
            blur(scene, float(np.hypot(blur_px, 0.3 * scale_of(pose.gt_to_fb)))),
            gt_to_scene[:2],
            pose.gt_shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_CONSTANT,
            borderValue=(float(scene[::8, ::8].mean()),),
        )
        y, x = (np.linspace(-0.9, 1.1, side, dtype=np.float32) ** 2 for side in pose.gt_shape)
        return self._sensor.expose(seen * (1 - 0.1 * (x + y[:, None])), EXPOSURE * light, self.rng)
