"""Fusion measures how the cores blur, and so shows fine detail at its true contrast."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.models.moving_probe import PITCH_PX, SHAPE, bundle, glide, probe
from uncomb.app.bench.moving_scenes import SimulatedClip, hand_held, view_of
from uncomb.app.bench.scenes import generated_probe, gt_view, scored_pixels
from uncomb.models import load_restorer
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.registration.filters import blur
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.fusion.response import CoreResponse

CLEAN = {"crosstalk": 0.01, "cladding": 0}


def fused_through(scenes, **flaws):
    flawed = generated_probe(PITCH_PX, SHAPE, 2, **flaws)
    fuser = Fuser(load_restorer("corenet", flawed.bundle, "cpu"), flawed.bundle, 12)
    picture = [fuser(frame) for frame in SimulatedClip(scenes).frames(flawed)][-1]
    return picture, fuser.fusion.response, flawed.bundle


@pytest.mark.parametrize(
    ("flaws", "least", "most"),
    [
        (CLEAN, 0, 0.08),
        ({"crosstalk": 0.22, "cladding": 0}, 0.1, 0.33),
        ({"crosstalk": 0.01, "cladding": 0.25}, 0.25, 0.45),
    ],
)
def test_crosstalk_is_measured_inside_the_fibre_and_in_the_cladding(flaws, least, most):
    assert least <= fused_through(glide(12)[0], **flaws)[1].crosstalk <= most


def test_a_calibration_without_curvatures_measures_the_same():
    clean = generated_probe(PITCH_PX, SHAPE, 2, **CLEAN)
    old = replace(clean.bundle, flat_curvatures=np.empty((1, 0), np.float32))
    fusers = [Fuser(load_restorer("corenet", each, "cpu"), each) for each in (clean.bundle, old)]
    for frame, fuser in product(SimulatedClip(glide(12)[0]).frames(clean), fusers):
        fuser(frame)
    now, then = (fuser.fusion.response.crosstalk for fuser in fusers)
    assert then == pytest.approx(now, abs=0.03)


def test_narrow_spots_narrow_the_acceptance_and_a_blurred_relay_does_not_widen_it():
    narrow, wide = (fused_through(glide(12)[0], spot=spot, **CLEAN)[1].acceptance for spot in (0.17, 0.3))
    assert narrow < 0.19
    assert wide == CoreResponse().acceptance


@pytest.mark.parametrize("flaws", [{}, CLEAN, {**CLEAN, "spot": 0.19, "acceptance": 0.21}])
def test_a_texture_of_fine_detail_alone_keeps_its_contrast(flaws):
    noise = blur(np.random.default_rng(0).standard_normal((900, 900), np.float32), 2.5)
    detail = noise - blur(noise, 2.5)
    slide = (0.6 + 0.12 * detail / detail.std()).clip(0, 1)
    scenes = [view_of(slide, pose, SHAPE) for pose in hand_held(12, PITCH_PX, SHAPE, 0)]
    picture, _, calibration = fused_through(scenes, **flaws)
    shown, truth = (each[scored_pixels(calibration)] for each in (picture, gt_view(scenes[-1], PITCH_PX)))
    assert np.polyfit(truth / truth.mean(), shown / shown.mean(), 1)[0] == pytest.approx(1, abs=0.2)


def test_frames_of_noise_alone_leave_the_response_at_its_usual_value():
    blank = [np.full(SHAPE, 0.5, np.float32)] * 6
    assert fused_through(blank, **CLEAN)[1].crosstalk == pytest.approx(CoreResponse().crosstalk, abs=0.03)


def test_the_noise_of_fluorescence_is_known_in_its_dark_and_its_bright_parts():
    scene = np.zeros(SHAPE, np.float32)
    scene[100:150, 60:140] = 1
    sampler = CoreSampler(bundle())
    frames = [sampler.locate(probe().frame(scene, seed)) for seed in range(8)]
    values = np.array([sampler.values(each)[0] for each in frames])
    light, last = values.mean(axis=0), frames[-1]
    expected = last.noise**2 * (last.read_share + (1 - last.read_share) * light / light.mean())
    for part in (light < 0.01, light > 0.9):
        assert 0.6 < values[:, part].var(axis=0, ddof=1).mean() / expected[part].mean() < 1.5
