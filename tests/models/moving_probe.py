"""A small probe over generated tissue, for the tests of motion, fusion and the mosaic."""

from functools import cache

import numpy as np

from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, view_of
from uncomb.app.bench.scenes import generated_probe
from uncomb.models import Bundle, load_restorer
from uncomb.models.optics.specimens import fluorescence, lens_tissue

SHAPE = (256, 256)
PITCH_PX = 4.3
MIDDLE = 127.5 + 127.5j


@cache
def probe():
    return generated_probe(PITCH_PX, SHAPE)


@cache
def bundle():
    return Bundle.from_flat(*probe().flat_and_dark())


@cache
def restorer(method="corenet"):
    return load_restorer(method, bundle(), "cpu")


@cache
def slide(kind="tissue", seed=0):
    specimen = lens_tissue if kind == "tissue" else fluorescence
    return specimen((900, 900), 1.0, np.random.default_rng(seed))


def clip_along(poses, **specimen):
    return SimulatedClip([view_of(slide(**specimen), pose, SHAPE) for pose in poses])


@cache
def glide(count=8, seed=0):
    """Scenes and raw frames of a hand-held probe."""
    clip = clip_along(hand_held(count, PITCH_PX, SHAPE, seed), seed=seed)
    return clip.scenes, clip.frames(probe())
