"""A small simulated bundle with a known truth."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from uncomb.models import Bundle
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.packing import bundle_radius
from uncomb.models.optics.sensor import Sensor


class SmallBundle:
    def __init__(self, pitch_px=5.0, bits=8, seed=0, cores=3000, **changes):
        side = int(2 * pitch_px * (bundle_radius(cores) + 3))
        spec = FibreSpec((side, side + 22), cores, pitch_px, dust_specks=1, dead_share=0.004)
        self.fibre = Fibre.generate(replace(spec, **changes), seed)
        self.shape, self.sensor = spec.shape, Sensor(bits)
        self.flat, self.dark = self.frame(seed=101), self.frame(level=0, seed=102)

    def frame(self, scene=1.0, level=0.6, drift_px=(0, 0), seed=0):
        light = self.fibre.collect(np.broadcast_to(np.float32(scene), self.shape))
        return self.sensor.expose(self.fibre.render(light, drift_px), level, np.random.default_rng(seed))

    def scene(self, seed=0):
        """Blobs with sharp edges, a few pitches across."""
        noise = np.random.default_rng(seed).standard_normal(self.shape, np.float32)
        smooth = cv2.GaussianBlur(noise, (0, 0), self.fibre.pitch_px)
        return 0.55 + 0.4 * np.tanh(3 * smooth / smooth.std())


@cache
def calibrated(**options):
    small = SmallBundle(**options)
    return small, Bundle.from_flat(small.flat, small.dark)
