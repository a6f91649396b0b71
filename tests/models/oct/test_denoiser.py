from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.oct.phantoms import as_bytes, phantom
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.metrics import psnr
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.levels import ScanRange
from uncomb.models.oct.methods import CLASSICAL, READY
from uncomb.models.oct.noise import estimate_noise
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.weights import SHIPPED_WHITE_NOISE
from uncomb.models.runtime.model_file import ModelFile, shipped_path

denoiser = cache(lambda method="fast": load_denoiser(method, "cpu"))
CLEAN = phantom()


def noisy(sigma=0.1, clean=CLEAN):
    return corrupt(clean, np.random.default_rng(0), sigma)


@pytest.mark.parametrize("sigma", [0.02, 0.05, 0.1, 0.2])
def test_the_noise_level_is_measured_past_clipping_and_white_wedges(sigma):
    scan = noisy(sigma, phantom(300, 400))
    scan[200:] = 1
    assert estimate_noise(scan) == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize("sigma", [0.02, 0.1, 0.2])
def test_every_method_adapts_and_the_network_does_best(sigma):
    scores = {method: psnr(denoiser(method)(noisy(sigma)), CLEAN, 1) for method in READY}
    assert min(scores.values()) > psnr(noisy(sigma), CLEAN, 1) + 2
    assert scores["fast"] > max(scores[method] for method in CLASSICAL)


def test_a_scan_with_little_noise_is_not_smeared():
    assert psnr(denoiser()(CLEAN), CLEAN, 1) > 45


def test_strength_scales_what_is_removed():
    scan = noisy(0.04)
    none, half, usual = (np.std(scan - denoiser()(scan, strength)) for strength in (0, 0.5, 1))
    assert 0 == none < half < usual


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(READY), st.sampled_from(["u1", "u2", "f8"]))
def test_any_size_keeps_its_shape_and_type(height, width, method, kind):
    scan = np.random.default_rng(0).integers(0, 256, (height, width)).astype(kind)
    result = denoiser(method)(scan)
    assert (result.shape, result.dtype) == (scan.shape, scan.dtype)
    assert result.max() <= 255


@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(255), np.uint16(900), np.float32(-3)])
def test_an_even_scan_is_unchanged(value):
    assert (denoiser()(np.full((20, 20), value)) == value).all()


@pytest.mark.parametrize(
    ("gain", "offset", "kind"),
    [(257, 0, "u2"), (16, 0, "u2"), (1 / 255, 0, "f4"), (0.2, -70, "f4"), (1e-6, 0, "f8")],
)
def test_the_depth_of_the_values_changes_nothing(gain, offset, kind):
    scan = as_bytes(noisy())
    result = denoiser()((scan * float(gain) + offset).astype(kind))
    assert psnr((result.astype(float) - offset) / gain, denoiser()(scan), 255) > 50


@pytest.mark.parametrize(
    ("pedestal", "hot", "white_level"), [(0, False, 65535), (30_000, False, None), (0, True, None)]
)
def test_a_scan_in_a_small_part_of_its_range_is_denoised_as_well(pedestal, hot, white_level):
    scan = np.uint16(4095 * noisy() + pedestal)
    if hot:
        scan[0, 0] = 65535
    result = denoiser()(scan, white_level=white_level)
    assert (result[0, 0] > 60_000) == hot
    unit = (result[1:] - float(pedestal)) / 4095
    assert psnr(unit, CLEAN[1:], 1) > psnr(denoiser()(noisy())[1:], CLEAN[1:], 1) - 1.5


@pytest.mark.parametrize("fill", [0, 0.5, 1])
def test_wide_padding_does_not_hide_the_noise(fill):
    padded = np.pad(noisy(), ((0, 900), (0, 0)), constant_values=fill)
    assert estimate_noise(padded) == pytest.approx(0.1, rel=0.1)


def test_a_drawing_with_no_noise_is_unchanged():
    drawing = np.zeros((96, 128), np.uint8)
    drawing[20:60, 10:70] = 200
    np.testing.assert_array_equal(denoiser()(drawing), drawing)


@pytest.mark.parametrize(("kind", "white_level"), [("u1", 4095), ("i1", None), ("u4", None)])
def test_white_never_wraps_round(kind, white_level):
    top, scan = np.iinfo(kind).max, noisy().astype(float)
    scan[:30] = 1
    assert denoiser()((top * scan).astype(kind), white_level=white_level)[:28].min() > 0.8 * top


def test_colour_keeps_its_channels_and_grey_as_colour_is_grey():
    scan = as_bytes(noisy())
    np.testing.assert_array_equal(denoiser()(np.dstack([scan] * 3)), denoiser()(scan))
    result = denoiser()(np.dstack([scan, scan // 2, 0 * scan]))
    np.testing.assert_array_equal(result[..., 0], denoiser()(scan))
    assert not result[..., 2].any()


@pytest.mark.parametrize(
    ("scan", "strength", "cause"),
    [
        (np.full((9, 9), np.nan), 1, "NaN"),
        (np.zeros((0, 9)), 1, "shape"),
        (np.zeros((9, 9, 9)), 1, "shape"),
        (CLEAN, float("nan"), "strength"),
    ],
)
def test_bad_input_is_refused(scan, strength, cause):
    with pytest.raises(UncombError, match=cause):
        denoiser()(scan, strength)


def test_wrong_models_are_refused(tmp_path):
    cut = tmp_path / "cut.safetensors"
    ModelFile("oct-fast", dict(list(ModelFile.load(SHIPPED_WHITE_NOISE).tensors.items())[1:])).save(cut)
    for method, cause in [
        (cut, "damaged"),
        (shipped_path("corenet"), "fibre bundles"),
        ("sdae", "oct train"),
    ]:
        with pytest.raises(UncombError, match=cause):
            load_denoiser(method)


def test_the_shipped_weights_are_small_and_had_a_teacher():
    assert SHIPPED_WHITE_NOISE.stat().st_size < 5e6
    assert ModelFile.load(SHIPPED_WHITE_NOISE).record["settings"]["semantic_weight"] > 0


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (1, 4), (2, 3, 3), (40, 33)])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 4095), (np.uint32, 2**20)])
def test_results_are_rounded_and_stop_at_black_and_white(shape, dtype, white):
    counts = np.random.default_rng(0).integers(-white // 2, 2 * white, shape)
    result = ScanRange(0, white).from_unit(np.float32((counts + 0.3) / white), np.zeros(shape, dtype))
    np.testing.assert_array_equal(result, counts.clip(0, white).astype(dtype), strict=True)
