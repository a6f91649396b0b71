"""The default denoiser on speckle that was not made by its training's simulator."""

import weakref
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models.oct.phantoms import as_bytes, lifted, phantom, speckled
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.oct import survival
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.noise import estimate_noise, white_noise_share
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.speckle.noise import SpeckleSimulator
from uncomb.models.oct.volume import choose_neighbours, denoise_in_order, denoise_volume
from uncomb.models.oct.weights import SHIPPED_WHITE_NOISE, OctModel

denoiser = cache(load_denoiser)
CLEAN = phantom(160, 224)
BLURS = (1, 1.5, 2, 3)


def read(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255


@pytest.mark.parametrize("deviation", [0.03, 0.15, np.linspace(0.18, 0.02, 160)[:, None]])
def test_speckle_is_removed_better_than_by_the_best_blur(deviation):
    scan, truth = speckled(CLEAN, 0, deviation), lifted(CLEAN)
    blurred = max(psnr(cv2.GaussianBlur(scan, (0, 0), sigma), truth, 1) for sigma in BLURS)
    assert psnr(denoiser()(scan), truth, 1) > blurred + 2


def test_only_white_noise_is_taken_for_white_noise():
    rng = np.random.default_rng(0)
    assert white_noise_share(corrupt(CLEAN, rng)) == 1
    white_speckle = lifted(CLEAN) + 0.1 * np.log(rng.exponential(size=CLEAN.shape))
    multiplied = lifted(CLEAN) * rng.normal(1, 0.2, CLEAN.shape)
    for scan in (CLEAN, speckled(CLEAN), white_speckle, multiplied):
        assert white_noise_share(np.float32(scan.clip(0, 1))) == 0


def test_the_choice_of_network_changes_gradually():
    white, grainy = corrupt(CLEAN, np.random.default_rng(0)), speckled(CLEAN)
    shares = [
        white_noise_share(white + step * (grainy - white)) for step in np.linspace(0, 1, 100, dtype="f")
    ]
    assert (shares[0], shares[-1]) == (1, 0)
    assert np.abs(np.diff(shares)).max() < 0.4


def test_real_speckle_at_half_size_keeps_its_foci(shared_data):
    scan = read(shared_data / "oct_speckle" / "02" / "scan.png")
    scan = cv2.resize(scan, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    foci = survival.plant_foci(scan, survival.CLEAR, np.random.default_rng(0))
    assert foci.contrast_kept(denoiser()(scan), denoiser()(foci.planted)) > 0.8


def test_the_network_for_white_noise_runs_in_full_precision():
    scan = corrupt(CLEAN, np.random.default_rng(0))
    network = OctModel.load(SHIPPED_WHITE_NOISE).denoising_network()
    with torch.no_grad():
        expected = network(torch.tensor(scan)[None, None], torch.tensor(estimate_noise(scan)))[0, 0]
    np.testing.assert_allclose(denoiser("fast", "cpu")(scan), expected.clip(0, 1), atol=1e-5)


def test_linear_power_gets_no_black_spots_and_keeps_its_mean():
    scan = 1e4 ** speckled(np.pad(CLEAN, ((0, 160), (0, 0)), "edge"), 0, 0.1)
    denoised = denoiser()(scan)
    assert denoised.mean() == pytest.approx(scan.mean(), rel=0.02)
    assert (denoised[:160] / 1e4 ** lifted(CLEAN)).min() > 0.25


def test_an_averaged_scan_keeps_its_foci(shared_data):
    scan = read(shared_data / "oct" / "CNV" / "CNV-163081-8.jpeg")
    foci = survival.plant_foci(scan, survival.CLEAR, np.random.default_rng(0))
    assert foci.contrast_kept(denoiser()(scan), denoiser()(foci.planted)) > 0.8


def test_more_strength_removes_more():
    scan = speckled(CLEAN)
    removed = [np.std(scan - denoiser()(scan, strength)) for strength in (0, 0.5, 1, 2, 4)]
    assert removed[0] == 0
    assert (np.diff(removed) > 0).all()


def test_the_measures_of_survival_tell_blur_from_none():
    scan, rng = speckled(CLEAN), np.random.default_rng(0)
    for lesions in (survival.plant_foci(scan, survival.CLEAR, rng), survival.plant_cysts(scan, rng)):
        assert lesions.contrast_kept(scan, lesions.planted) == pytest.approx(1)
        assert lesions.contrast_kept(*(cv2.blur(each, (15, 15)) for each in (scan, lesions.planted))) < 0.35
    assert survival.edge_slope_kept(scan, lifted(CLEAN), lifted(CLEAN)) == pytest.approx(1, abs=0.15)
    assert survival.edge_slope_kept(scan, cv2.blur(scan, (9, 9)), lifted(CLEAN)) < 0.5


def test_neighbours_help_after_the_eye_has_jumped():
    tall = np.pad(CLEAN, ((30, 30), (4, 4)), "edge")
    corners = ((5, 0), (42, 6), (30, 4), (22, 2), (58, 8))
    scans = [speckled(tall[top : top + 160, left : left + 224], top) for top, left in corners]
    middle = list(denoise_volume(denoiser(), scans))[2]
    assert psnr(middle, lifted(CLEAN), 1) > psnr(denoiser()(scans[2]), lifted(CLEAN), 1) + 1


def test_a_lesion_in_one_scan_stays_there_and_only_there():
    scans = [speckled(CLEAN, seed, 0.1) for seed in range(5)]
    foci = survival.plant_foci(scans[2], survival.CLEAR, np.random.default_rng(0))
    plain = list(denoise_volume(denoiser(), scans))
    planted = list(denoise_volume(denoiser(), [*scans[:2], foci.planted, *scans[3:]]))
    assert foci.contrast_kept(plain[2], planted[2]) > 0.8
    assert abs(foci.contrast_kept(plain[1], planted[1])) < 0.03


def test_unrelated_pages_do_not_mix():
    pages = [CLEAN, CLEAN[::-1], np.full_like(CLEAN, 0.3), CLEAN[:100]]
    scans = [as_bytes(speckled(page, seed)) for seed, page in enumerate(pages)]
    scans.append(np.dstack([scans[0], scans[1], scans[2]]))
    for scan, result in zip(scans, denoise_volume(denoiser(), scans), strict=True):
        np.testing.assert_allclose(result, denoiser()(scan).astype(int), atol=1)


@given(st.lists(st.integers(0, 2), max_size=30), st.integers(0, 16))
def test_each_scan_gets_the_nearest_of_its_own_stack(stacks, count):
    for index, others in enumerate(choose_neighbours(stacks, count)):
        own = [place for place, stack in enumerate(stacks) if stack == stacks[index]]
        window = sorted(own.index(place) for place in (index, *others))
        assert window == list(range(window[0], window[0] + min(count + 1, len(own))))


def test_a_long_volume_is_not_held_in_memory():
    alive = []

    def scans():
        for _ in range(30):
            scan = speckled(CLEAN[:16, :16])
            alive.append(weakref.ref(scan))
            yield scan

    results = denoise_in_order(denoiser("diffusion"), scans(), choose_neighbours([0] * 30, 4))
    held = [sum(each() is not None for each in alive) for _ in results]
    assert len(held) == 30
    assert max(held) <= 12


def test_the_simulators_target_is_the_mean_of_its_noise():
    simulator, errors = SpeckleSimulator(6, seed=0), []
    for seed in range(30):
        noisy, target = simulator(CLEAN, np.random.default_rng(seed))
        errors.append(np.mean(noisy - target))
    assert np.abs(errors).max() < 0.01


def test_on_real_speckle_it_beats_the_best_blur_and_keeps_foci(shared_data):
    scan, average = (read(shared_data / "oct_speckle" / "02" / f"{name}.png") for name in ("scan", "average"))
    denoised = denoiser()(scan)
    blurred = max(psnr(cv2.GaussianBlur(scan, (0, 0), sigma), average, 1) for sigma in BLURS)
    assert psnr(denoised, average, 1) > blurred + 0.7
    assert psnr(denoiser()(average), average, 1) > 34
    foci = survival.plant_foci(scan, survival.CLEAR, np.random.default_rng(0))
    assert foci.contrast_kept(denoised, denoiser()(foci.planted)) > 0.8


@pytest.mark.parametrize("strength", [1, 2, 4])
def test_no_dark_blotch_appears_in_tissue(shared_data, strength):
    scan = read(shared_data / "oct" / "CNV" / "CNV-163081-8.jpeg")
    darkening = cv2.GaussianBlur(scan - denoiser()(scan, strength), (0, 0), 4)
    tissue = cv2.GaussianBlur(scan, (0, 0), 8) > 0.25
    assert darkening[tissue].max() < 0.04
