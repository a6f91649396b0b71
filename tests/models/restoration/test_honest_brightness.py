from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uncomb.app.bench.beads import BeadField
from uncomb.app.bench.scenes import generated_probe, scored_pixels
from uncomb.models import load_restorer
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.interpolation.undershoot import limit_undershoot
from uncomb.models.optics.sensor import Sensor
from uncomb.models.restoration.registry import DEFAULT_METHOD, UNENHANCED_METHOD


@cache
def probe(pitch_px):
    return replace(generated_probe(pitch_px, (round(64 * pitch_px),) * 2), sensor=Sensor(12, 30_000, 3))


@cache
def restorer(method, pitch_px):
    return load_restorer(method, probe(pitch_px).bundle, "cpu")


@pytest.mark.parametrize("method", [DEFAULT_METHOD, "kriging"])
@pytest.mark.parametrize(
    ("pitch_px", "diameter_px", "background"),
    [(5, 3.5, 0.05), (5, 3.5, 0.01), (5, 10, 0.03), (3.5, 2.5, 0.03)],
)
def test_beads_keep_their_light_and_get_no_dark_ring(method, pitch_px, diameter_px, background):
    rig = probe(pitch_px)
    beads = BeadField.inside(scored_pixels(rig.bundle), pitch_px, diameter_px, background)
    frames = rig.frame(beads.scene), rig.frame(np.full(rig.shape, background, np.float32), seed=1)
    ours, plain = (
        [restorer(name, pitch_px)(each) for each in frames] for name in (method, UNENHANCED_METHOD)
    )
    # So few beads fall on cores and between them unevenly, which plain interpolation shows too.
    assert beads.flux(*ours).mean() == pytest.approx(beads.flux(*plain).mean(), rel=0.05)
    assert beads.darkest(*ours).min() > 0.6


@pytest.mark.parametrize("levels", [(0.05, 1), (1, 0.05)])
def test_unenhanced_stays_within_what_the_cores_measured(levels):
    rig = probe(5)
    scene = np.where(np.kron(np.random.default_rng(0).random((20, 20)) < 0.3, np.ones((16, 16))), *levels)
    # Without noise, the extremes are the two levels themselves.
    frame = 2000 * rig.irradiance(scene.astype(np.float32), (0, 0)) + rig.bundle.black
    sampler = CoreSampler(rig.bundle)
    values = sampler.values(sampler.locate(frame)) * rig.bundle.peak[0]
    plain, sharp = (restorer(name, 5)(frame)[rig.bundle.mask] for name in (UNENHANCED_METHOD, "kriging"))
    assert values.min() - 0.01 <= plain.min() <= plain.max() <= values.max() + 0.01 < sharp.max()


@settings(max_examples=20)
@given(st.integers(9, 60), st.integers(9, 60), st.integers(3, 12), st.integers(0, 99))
def test_limiting_an_image_keeps_its_light(height, width, reach, seed):
    image = np.random.default_rng(seed).uniform(0, 1, (height, width)).astype(np.float32)
    floor = np.full_like(image, 0.1)
    limited = limit_undershoot(image, floor, reach)
    assert (limited >= floor).all()
    assert limited.sum() == pytest.approx(image.sum(), rel=1e-4)
    np.testing.assert_array_equal(limit_undershoot(image, 0 * floor, reach), image)


def test_narrow_dark_bars_may_come_out_darker_than_their_cores():
    rig = probe(5)
    x = np.indices(rig.shape)[1]
    frame = rig.frame(np.where(x % 30 < 10, 0, 1).astype(np.float32))
    middles = scored_pixels(rig.bundle) & (x % 30 == 5)
    sharp, plain = (restorer(name, 5)(frame)[middles].mean() for name in (DEFAULT_METHOD, UNENHANCED_METHOD))
    assert sharp < 0.5 * plain


def test_beads_in_the_dark_part_of_a_bright_field_get_no_ring():
    rig = probe(5)
    dark_part = np.indices(rig.shape)[1] < 140
    beads = BeadField.inside(scored_pixels(rig.bundle) & np.roll(dark_part, -15, 1) & dark_part, 5, 3.5, 0.02)
    scenes = (np.where(dark_part, scene, 0.8).astype(np.float32) for scene in (beads.scene, 0.02))
    assert beads.darkest(*(restorer(DEFAULT_METHOD, 5)(rig.frame(scene)) for scene in scenes)).min() > 0.6
