import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.small_bundle import calibrated
from uncomb.app.bench.scenes import mean_psnr, scored_pixels
from uncomb.app.bench.suites.quality import ring_fall_db
from uncomb.models import Bundle, ModelError, load_restorer
from uncomb.models.interpolation.grid import Grid, to_blocks
from uncomb.models.interpolation.linear import kriging
from uncomb.models.interpolation.upsampler import Upsampler
from uncomb.models.runtime.model_file import ModelFile, shipped_path

METHODS = ["gaussian", "triangular", "kriging", "corenet"]
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize("pitch_px", [3.2, 5.0, 11.0])
def test_each_method_beats_the_one_before(pitch_px):
    small, bundle = calibrated(pitch_px=pitch_px)
    scene, mask = small.scene(), scored_pixels(bundle)
    scores = [mean_psnr([load_restorer(name, bundle)(small.frame(scene))], [scene], mask) for name in METHODS]
    gaussian, triangular, kriging, corenet = scores
    assert 20 < min(gaussian, triangular) <= max(gaussian, triangular) < kriging - 2 < corenet - 2.5


@every_method
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_an_empty_field_is_even_to_the_rim_at_the_flats_peak(method, bits):
    small, bundle = calibrated(bits=bits)
    image = load_restorer(method, bundle)(small.flat)
    assert (image.dtype, image.shape) == (small.flat.dtype, small.flat.shape)
    assert bundle.dead_cores > 5
    np.testing.assert_allclose(image[bundle.mask], bundle.peak[0], rtol=0.008)
    assert bundle.peak[0] == pytest.approx(0.6 * small.sensor.white_level, rel=0.1)
    assert not image[~bundle.mask].any()


@every_method
def test_darkness_stays_dark_with_or_without_a_dark_frame(method):
    small, bundle = calibrated()
    for calibration in (bundle, Bundle.from_flat(small.flat)):
        restore = load_restorer(method, calibration)
        assert restore(small.frame(level=0)).max() <= 1
        assert not restore(np.zeros_like(small.flat)).any()


@every_method
def test_brightness_is_linear_and_never_wraps(method):
    small, bundle = calibrated(bits=12)
    restore, scene = load_restorer(method, bundle, white_level=4095), small.scene()
    half, full = (restore(small.frame(scene, level))[bundle.mask].mean() for level in (0.3, 0.6))
    assert full / half == pytest.approx(2, rel=0.01)
    bright = small.frame(scene, 1.4)
    unclipped = restore(bright.astype(np.float64))
    assert unclipped.dtype == np.float32
    assert unclipped.max() > 4095
    np.testing.assert_allclose(restore(bright), np.minimum(unclipped, 4095), atol=0.6)


@every_method
def test_the_honeycomb_goes(method):
    small, bundle = calibrated()
    frame = small.frame(small.scene())
    assert ring_fall_db(frame, load_restorer(method, bundle)(frame), bundle) > 27


@every_method
def test_a_drifted_frame_stays_on_the_calibrations_grid(method):
    small, bundle = calibrated()
    restore, scene = load_restorer(method, bundle), small.scene()
    still, drifted = (
        mean_psnr([restore(small.frame(scene, drift_px=drift))], [scene], scored_pixels(bundle))
        for drift in ((0, 0), (-1.7, 1.8))
    )
    assert drifted > still - 0.3


def test_kriging_holds_back_in_noise():
    small, bundle = calibrated(bits=12)
    frame = small.frame(level=0.02).astype(np.float32)
    kriging, triangular = (
        load_restorer(name, bundle)(frame)[bundle.mask] for name in ("kriging", "triangular")
    )
    assert kriging.std() < triangular.std()


@pytest.mark.parametrize("tint", [(1, 0.8, 0.5), (0, 1, 0)])
def test_colour_keeps_its_channels_apart(tint):
    small, _ = calibrated()
    scenes = [small.scene(seed) for seed in range(3)]
    flat, frame = (
        np.dstack([small.frame(sample[i], 0.6 * tint[i], seed=i + offset) for i in range(3)])
        for offset, sample in ((5, [1, 1, 1]), (0, scenes))
    )
    bundle = Bundle.from_flat(flat)
    restore = load_restorer("corenet", bundle)
    image = restore(frame)
    for index, share in enumerate(tint):
        if share:
            assert mean_psnr([image[..., index]], [scenes[index]], scored_pixels(bundle)) > 24
        else:
            assert np.quantile(image[..., index], 0.999) <= 4
    kept = image.copy()
    assert not restore(np.zeros_like(frame)).any()
    assert restore(frame // 2).shape == frame.shape
    np.testing.assert_array_equal([image, restore(frame)], [kept, kept])


def test_any_layout_of_the_same_pixels_gives_the_same_picture():
    small, bundle = calibrated()
    restore, frame = load_restorer("corenet", bundle), small.frame(small.scene())
    expected = restore(frame)
    layouts = [
        np.asfortranarray(frame),
        np.dstack([frame] * 3),
        frame[..., None],
        frame.astype(">u2"),
        frame.astype(int),
    ]
    for layout in layouts:
        np.testing.assert_allclose(np.minimum(restore(layout), 255), expected, atol=1)
    assert not np.shares_memory(restore(frame), expected)


@settings(max_examples=15)
@given(st.floats(3, 15), st.integers(40, 200), st.integers(40, 200), st.floats(0.2, 0.8), st.integers(0, 99))
def test_the_upsampler_enlarges_as_opencv_does(pitch_px, height, width, radius, seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width))
    mask = np.hypot(x / width - rng.uniform(0.3, 0.7), y / height - 0.5) < radius
    grid = Grid.over(mask, pitch_px)
    points = rng.uniform(1, 2, grid.shape).astype(np.float32)
    painted, expected = np.zeros((2, height, width), np.float32)
    Upsampler(grid, mask).upsample(to_blocks(points) * grid.active[..., None], 1, 9, painted)
    in_frame, in_grid = grid.overlap(mask.shape)
    expected[in_frame] = grid.enlarge(points)[in_grid]
    np.testing.assert_allclose(painted, expected * mask, atol=1e-3)


def test_bad_names_files_and_devices_are_refused(tmp_path):
    _, bundle = calibrated()
    shipped = ModelFile.load(shipped_path("corenet"))
    ModelFile("corenet", {**shipped.tensors, "filters.1": np.zeros((1, 1))}).save(
        tmp_path / "odd.safetensors"
    )
    (tmp_path / "cut.safetensors").write_bytes(shipped_path("corenet").read_bytes()[:9000])
    cases = {
        "krigging": "kriging",
        tmp_path / "odd.safetensors": "damaged",
        tmp_path / "cut.safetensors": "damaged",
    }
    for method, cause in cases.items():
        with pytest.raises(ModelError, match=cause):
            load_restorer(method, bundle)
    with pytest.raises(ModelError, match="not available"):
        load_restorer("kriging", bundle, device="cuda:99")
    assert shipped_path("corenet").stat().st_size < 10**6


def test_a_bundles_kriging_tables_are_shared_and_go_with_it():
    original = calibrated()[1]
    bundle = replace(original)
    tables = weakref.ref(kriging(bundle))
    assert tables() is kriging(bundle) is not kriging(original)
    del bundle
    assert tables() is None
