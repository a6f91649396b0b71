"""Square and coarse bundles, raw colour mosaics, and faults that only the frames show."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from scipy.spatial import cKDTree

from tests.models.bundle.lattice import Lattice, lattice_and_bundle
from tests.models.small_bundle import SmallBundle, calibrated
from uncomb.models import Bundle, CalibrationError, FrameMismatchError, load_restorer
from uncomb.models.bundle.hot_pixels import find_hot_pixels
from uncomb.models.bundle.mapping import map_bundle
from uncomb.models.bundle.sampler import CoreSampler


def values(bundle, frame):
    sampler = CoreSampler(bundle)
    return sampler.values(sampler.locate(frame))


@pytest.mark.parametrize(
    "options",
    [
        {"pitch": 3.3, "jitter": 0.03},
        {"pitch": 4, "jitter": 0, "sigma": None},
        {"pitch": 6, "jitter": 0.01, "dead_share": 0.01},
        {"pitch": 5.4, "jitter": 0.08, "sigma": 0.3},
    ],
)
def test_square_packing(options):
    lattice, bundle = lattice_and_bundle(square=True, cores=1200, **options)
    assert bundle.pitch_px == pytest.approx(lattice.pitch, rel=0.015)
    assert bundle.cores == pytest.approx((lattice.gains > 0).sum(), rel=0.01)
    assert bundle.dead_cores == pytest.approx((lattice.gains == 0).sum(), abs=4)
    assert values(bundle, lattice.frame(0.5, drift_px=(0.6, 0))).mean() == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("packing", ["hexagonal", "square"])
def test_cores_thirty_pixels_apart(packing, tmp_path):
    small = SmallBundle(30.0, cores=400, packing=packing)
    Bundle.from_flat(small.flat).save(tmp_path / "probe.npz")
    bundle = Bundle.load(tmp_path / "probe.npz")
    assert (bundle.cores, bundle.pitch_px) == pytest.approx((400, 30), rel=0.03)
    picture = load_restorer("corenet", bundle, "cpu")(small.frame(0.5, drift_px=(4, -3)))
    assert np.abs(picture[bundle.mask] / bundle.peak[0] - 0.5).mean() < 0.01


def mosaic(colours, pattern, balance=(0.6, 1, 0.4)):
    small, _ = calibrated()
    raw = np.empty(small.shape, np.uint8)
    for index, letter in enumerate(pattern):
        channel, part = "RGB".index(letter), np.s_[index // 2 :: 2, index % 2 :: 2]
        raw[part] = small.frame(colours[channel] * balance[channel], seed=index)[part]
    return raw


@pytest.mark.parametrize(("pattern", "twin"), [("RGGB", "BGGR"), ("GBRG", "GRBG")])
def test_a_mosaic_is_named_and_with_its_pattern_gives_each_cores_colour(pattern, twin, tmp_path):
    flat, colours = mosaic((1, 1, 1), pattern), (0.9, 0.3, 0.6)
    for wrong in (None, pattern[1] + pattern[0] + pattern[3] + pattern[2]):
        with pytest.raises(
            CalibrationError, match=f"Bayer mosaic.*({pattern} or {twin}|{twin} or {pattern})"
        ):
            Bundle.from_flat(flat, bayer=wrong)
    Bundle.from_flat(flat, bayer=pattern.lower()).save(tmp_path / "probe.npz")
    bundle, frame = Bundle.load(tmp_path / "probe.npz"), mosaic(colours, pattern)
    cropped = map_bundle(bundle, [[1, 0, -1], [0, 1, 0]], frame[:, 1:].shape)
    for seen in (
        values(bundle, frame),
        values(bundle, frame.astype(np.float32)),
        values(cropped, frame[:, 1:]),
    ):
        assert seen.mean(axis=1) == pytest.approx(colours, abs=0.015)
        assert seen.std(axis=1).max() < 0.025
    assert load_restorer("kriging", bundle, "cpu")(frame).shape == (*frame.shape, 3)


def test_a_mosaic_that_white_balance_hid_in_the_flat_is_named_in_the_frames():
    bundle = Bundle.from_flat(mosaic((1, 1, 1), "RGGB", (1, 1, 1)))
    for colours in ((0.9, 0.5, 0.7), (0, 1, 0)):
        with pytest.raises(FrameMismatchError, match="Bayer mosaic"):
            values(bundle, mosaic(colours, "RGGB", (1, 1, 1)))
    with pytest.raises(CalibrationError, match="no Bayer pattern"):
        Bundle.from_flat(calibrated()[0].flat, bayer="RGB")


@pytest.mark.parametrize("in_flat", [True, False])
@pytest.mark.parametrize("dark", [True, False])
def test_warm_pixels_leave_no_specks_in_a_dim_frame(in_flat, dark):
    small, rng = calibrated(bits=12)[0], np.random.default_rng(0)
    warm = np.where(rng.random(small.shape) < 0.002, rng.integers(150, 1200, small.shape), 0).astype(
        np.uint16
    )
    bundle = Bundle.from_flat(small.flat + in_flat * warm, small.dark + in_flat * warm if dark else None)
    assert np.abs(values(bundle, small.frame(0.1) + warm) - 0.1).max() < 0.02


@pytest.mark.parametrize("quality", [None, 98, 85, 60])
def test_bright_cores_and_compression_are_no_hot_pixels(quality):
    small, bundle = calibrated(pitch_px=4.3)
    for seed in range(6):
        frame = small.frame(np.maximum(small.scene(seed) - 0.15 * seed, 0), seed=seed)
        if quality:
            frame = cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)
        np.testing.assert_array_equal(CoreSampler(bundle).locate(frame).planes[0], frame)


def test_hard_edged_cores_keep_their_values_and_their_noise_after_a_drift():
    lattice = Lattice(pitch=3.5)

    def frame(drift_px, seed):
        pixels = np.indices((lattice.side,) * 2).T
        cores = cKDTree(lattice.centres + drift_px).query(pixels, distance_upper_bound=1.22)[1]
        return np.random.default_rng(seed).normal(4 + 160 * np.r_[lattice.gains, 0][cores], 1)

    sampler = CoreSampler(Bundle.from_flat(frame(0, 0)))
    located = sampler.locate(frame(0.25, 1))
    assert sampler.values(located).std() < 0.015
    assert located.noise < 0.01


@pytest.mark.parametrize("stays", [False, True], ids=["a sample", "a film on the probe"])
def test_texture_in_the_flat_is_dropped_only_if_the_frames_lack_it(stays):
    small = calibrated(gain_spread=0.03)[0]
    texture = 1 + 0.07 * (small.scene(5) - 0.55)
    bundle, frame = Bundle.from_flat(small.frame(texture, seed=1)), small.frame(texture if stays else 1)
    # A calibration from a scene is never searched for a sample.
    share_left = values(bundle, frame).std() / values(replace(bundle, self_calibrated=True), frame).std()
    assert share_left == 1 if stays else share_left < 0.88


def test_moving_frames_show_the_rest_of_a_sample_in_the_flat_and_still_ones_are_not_learned():
    small = calibrated(gain_spread=0.03)[0]
    bundle = Bundle.from_flat(small.frame(1 + 0.1 * (small.scene(5) - 0.55), seed=1))
    left = {}
    for name, seeds in {"one": [10], "still": [10] * 17, "moving": range(10, 27)}.items():
        sampler = CoreSampler(bundle)
        for seed in seeds:
            for frame in [small.frame(0.8 + 0.25 * small.scene(seed), seed=seed)] * 4:
                sampler.locate(frame)
        left[name] = sampler.values(sampler.locate(small.frame())).std()
    assert left["still"] == pytest.approx(left["one"], rel=0.02)
    assert left["moving"] < 0.8 * left["one"]


@pytest.mark.parametrize("blur", [0.1, 0.2, 0.3])
def test_a_blurred_faint_scene_keeps_its_brightness_on_a_filled_sensor_with_no_dark(blur):
    small, inside = calibrated()[0], np.s_[60:-60, 70:-70]
    frame = cv2.GaussianBlur(small.frame(0.56 + 0.25 * small.scene())[inside], (0, 0), blur * 5)
    with_dark = values(Bundle.from_flat(small.flat[inside], small.dark[inside]), frame)
    assert values(Bundle.from_flat(small.flat[inside]), frame).mean() == pytest.approx(
        with_dark.mean(), rel=0.06
    )


@pytest.mark.parametrize(("blur", "quality"), [(0.3, 50), (0.4, 90), (0.4, 30)])
def test_blur_and_jpeg_at_a_small_pitch_fit_and_another_probe_does_not(blur, quality):
    def spoiled(small):
        blurred = cv2.GaussianBlur(small.frame(small.scene()), (0, 0), blur * 3.2)
        return cv2.imdecode(cv2.imencode(".jpg", blurred, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)

    small, bundle = calibrated(pitch_px=3.2)
    assert CoreSampler(bundle).locate(spoiled(small)).drift_px == pytest.approx((0, 0), abs=0.3)
    with pytest.raises(FrameMismatchError):
        CoreSampler(bundle).locate(spoiled(calibrated(pitch_px=3.2, seed=1)[0]))


def test_the_real_colour_frames_rim_is_smooth_and_has_no_blue_specks(shared_data):
    flat, frame = (tifffile.imread(shared_data / f"bundle/colour/{name}.tif") for name in ("flat", "frame"))
    bundle = Bundle.from_flat(flat)
    rim = cv2.findContours(bundle.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0]
    assert cv2.contourArea(rim) > 0.995 * cv2.contourArea(cv2.convexHull(rim))
    picture = load_restorer("kriging", bundle, "cpu")(frame).astype(int)
    assert (picture[..., 2] - picture[..., 0]).max() < 30


@pytest.mark.parametrize(("depth", "step_px"), [(0.08, 5), (0.08, 0), (0, 5)])
def test_a_short_moving_clip_takes_out_a_sample_that_wide_gains_hide(depth, step_px):
    lattice = Lattice(spread=0.15)
    x, y = np.rint(lattice.centres).astype(int).T
    fields = np.random.default_rng(4).standard_normal((2, 400, 400), np.float32)
    sample, tissue = (cv2.GaussianBlur(each, (0, 0), 4) for each in fields)
    bundle = Bundle.from_flat(lattice.frame(0.8 + 0.8 * depth * sample[y, x] / sample.std(), seed=99))
    sampler = CoreSampler(bundle)
    for time in range(17):
        light = 0.6 + 0.1 * tissue[y + step_px * time // 2, x + step_px * time] / tissue.std()
        sampler.locate(lattice.frame(light, seed=time))
    left = sampler.values(sampler.locate(lattice.frame(0.8))).std()
    at_first = values(bundle, lattice.frame(0.8)).std()
    assert left < 0.55 * at_first if depth and step_px else left > 0.8 * at_first
    assert left <= 1.05 * at_first


def test_hard_edged_cores_of_unequal_size_are_not_overcorrected_after_a_drift():
    lattice = Lattice(pitch=3.5, cores=800)
    points = (np.indices((8 * lattice.side,) * 2).T + 0.5) / 8 - 0.5
    radii = np.random.default_rng(5).normal(1.26, 0.075, len(lattice.centres))

    def frame(drift_px):
        distances, cores = cKDTree(np.add(lattice.centres, (drift_px, 0))).query(points)
        fine = 4 + 160 * lattice.gains[cores] * (distances < radii[cores])
        return cv2.resize(fine, (lattice.side,) * 2, interpolation=cv2.INTER_AREA)

    bundle = Bundle.from_flat(frame(0))
    uncorrected = replace(bundle, flat_tops=np.empty(0, np.float32))
    assert values(bundle, frame(0.25)).std() < 0.67 * values(uncorrected, frame(0.25)).std()


def test_a_hot_pixel_is_found_once_in_whichever_row_it_lies():
    plane = np.random.default_rng(0).integers(20, 23, (400, 500), np.uint8)
    rows = np.arange(3, 397)
    columns = 10 + rows * 37 % 480
    plane[rows, columns] = 200
    assert np.array_equal(find_hot_pixels(plane, 5), np.c_[columns, rows])
