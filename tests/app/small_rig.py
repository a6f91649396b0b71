"""Frames through a bundle that is small enough to calibrate in a moment."""

from functools import cache

import numpy as np

from uncomb.models import Bundle
from uncomb.models.optics.fibre import Fibre, FibreSpec
from uncomb.models.optics.sensor import Sensor
from uncomb.models.optics.specimens import lens_tissue

SHAPE = (256, 256)
EMPTY = np.ones(SHAPE, np.float32)


@cache
def fibre(seed=0):
    return Fibre.generate(FibreSpec(shape=SHAPE, cores=2800, dust_specks=0), seed)


@cache
def tissue(seed=0):
    return lens_tissue(SHAPE, 1.0, np.random.default_rng(seed))


def fb_frame(scene, level=0.55, bits=8, probe=0, seed=0):
    irradiance = fibre(probe).render(fibre(probe).collect(scene))
    return Sensor(bits=bits).expose(irradiance, level, np.random.default_rng(seed))


def gt_frame(scene, level=0.8, bits=8, seed=1):
    return Sensor(bits=bits).expose(scene, level, np.random.default_rng(seed))


@cache
def bundle():
    return Bundle.from_flat(fb_frame(EMPTY))
