"""A probe that was plugged in again is found, and no other is taken for it."""

import cv2
import numpy as np
import pytest
import tifffile

from tests.models.bundle.lattice import Lattice, lattice_and_bundle
from tests.models.small_bundle import calibrated
from uncomb.models import Bundle, FrameMismatchError, load_restorer
from uncomb.models.bundle import search
from uncomb.models.bundle.recognition import match_bundles, pick_bundle, recognise
from uncomb.models.bundle.sampler import CoreSampler

PERFECT, EQUAL, SQUARE = {"jitter": 0}, {"spread": 0}, {"square": True, "jitter": 0.01}


def move(shape, angle_deg, scale=1.0, shift_px=(0, 0)):
    matrix = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), angle_deg, scale)
    matrix[:, 2] += shift_px
    return matrix


def replugged(small, matrix, scene=None, level=0.6, shading=1):
    light = small.fibre.collect(
        np.broadcast_to(np.float32(small.scene() if scene is None else scene), small.shape)
    )
    irradiance = small.fibre.moved(matrix).render(light) * shading
    return small.sensor.expose(irradiance, level, np.random.default_rng(3))


def tissue(lattice):
    x, y = lattice.centres.T / lattice.pitch
    return 0.6 + 0.3 * np.tanh(2 * np.sin(0.7 * x + np.cos(0.4 * y)) * np.cos(0.9 * y))


def miss_px(pose, matrix, bundle):
    return np.hypot(*(pose.apply(bundle.centres) - bundle.centres @ matrix[:, :2].T - matrix[:, 2]).T).max()


def read(sampler, frame):
    return sampler.values(sampler.locate(frame))[0]


@pytest.mark.parametrize("options", [{}, {"pitch_px": 3.2}, {"grain": 1e4, "disorder": 0.02}])
@pytest.mark.parametrize(("angle_deg", "scale"), [(0.3, 1), (0, 1.01), (60, 0.97), (180, 1), (-101, 1.03)])
def test_the_cores_read_the_same_at_any_angle_and_scale(options, angle_deg, scale):
    small, bundle = calibrated(**options)
    sampler = CoreSampler(bundle)
    before = read(sampler, small.frame(small.scene()))
    after = read(sampler, replugged(small, move(small.shape, angle_deg, scale, (3.3, -0.6))))
    assert np.sqrt(np.mean((after - before) ** 2)) < 0.017
    np.testing.assert_allclose(read(sampler, small.frame(small.scene())), before, atol=0.003)


@pytest.mark.parametrize("options", [PERFECT, EQUAL, SQUARE])
@pytest.mark.parametrize("steps", [0, 1, 2])
def test_a_regular_lattice_is_not_fooled_by_its_symmetries(options, steps):
    lattice, bundle = lattice_and_bundle(**options)
    matrix = move(bundle.shape, steps * (90 if lattice.square else 60), 1, (2 * lattice.pitch, 0))
    located = CoreSampler(bundle).locate(lattice.frame(tissue(lattice), pose=matrix))
    assert miss_px(located.pose, matrix, bundle) < 0.15


@pytest.mark.parametrize("options", [{}, PERFECT, EQUAL, SQUARE])
def test_another_lattice_of_the_same_design_and_a_mirror_image_are_refused(options):
    lattice, bundle = lattice_and_bundle(**options)
    others = [Lattice(**options, seed=seed) for seed in (1, 2)]
    frames = [other.frame(tissue(other), pose=move(bundle.shape, 60 * other.seed - 60)) for other in others]
    for frame in (*frames, lattice.frame(tissue(lattice))[::-1]):
        assert recognise(bundle, frame) is None
        with pytest.raises(FrameMismatchError, match="another probe"):
            CoreSampler(bundle).locate(frame)


def test_a_pattern_that_repeats_identifies_nothing():
    lattice = Lattice(square=True, jitter=0, spread=0, vignetting=0)
    column, row = np.rint(lattice.centres / lattice.pitch).astype(int).T % 6
    blocks = np.random.default_rng(0).normal(1, 0.1, (6, 6))[row, column]
    bundle = Bundle.from_flat(lattice.frame(blocks))
    assert recognise(bundle, lattice.frame(blocks, seed=1, pose=move(bundle.shape, 17))) is None


def test_a_mirror_image_is_recognised_only_on_request():
    small, bundle = calibrated()
    frame = small.frame(small.scene())[:, ::-1]
    assert recognise(bundle, frame) is None
    pose = recognise(bundle, frame, mirrored=True)
    assert pose.mirrored
    assert miss_px(pose, np.array([[-1, 0, small.shape[1] - 1], [0, 1, 0]]), bundle) < 0.1


def test_cores_that_left_the_sensor_are_black_and_the_rest_are_right():
    small, bundle = calibrated()
    matrix, scene = move(small.shape, 40, 1, (120, 30)), 0.5 + 0.3 * small.scene()
    sampler = CoreSampler(bundle)
    before, after = (read(sampler, frame) for frame in (small.frame(scene), replugged(small, matrix, scene)))
    x, y = (bundle.centres @ matrix[:, :2].T + matrix[:, 2]).T
    assert not after[x > small.shape[1]].any()
    seen = (x < small.shape[1] - 6) & (y < small.shape[0] - 6)
    assert np.sqrt(np.mean((after - before)[seen] ** 2)) < 0.025


def test_a_cropped_flat_is_found_in_a_whole_frame():
    small, _ = calibrated()
    bundle = Bundle.from_flat(small.flat[60:220, 20:200])
    pose = recognise(bundle, replugged(small, move(small.shape, 75)))
    assert (pose.angle_deg, pose.scale) == pytest.approx((-75, 1), abs=0.03)


def test_a_bundle_that_moved_to_a_dark_part_of_the_sensor_is_not_taken_for_darkness():
    small, _ = calibrated()
    flat, frame = small.flat, small.frame(small.scene())
    blank = small.dark
    sampler = CoreSampler(Bundle.from_flat(np.hstack([flat, blank, blank])))
    assert not sampler.locate(np.hstack([blank] * 3)).cores_seen
    assert sampler.locate(np.hstack([blank, blank, frame])).drift_px == pytest.approx(
        (2 * flat.shape[1], 0), abs=0.1
    )


@pytest.mark.parametrize("owner", ["optics", "probe"])
def test_shading_stays_with_whatever_casts_it(owner):
    small, _ = calibrated()
    slope, matrix = np.linspace(0.6, 1, small.shape[1], dtype=np.float32), move(small.shape, 180)
    bundle = Bundle.from_flat(replugged(small, move(small.shape, 0), 1, shading=slope), small.dark)
    scene = 0.5 + 0.3 * small.scene()
    before = replugged(small, move(small.shape, 0), scene, shading=slope)
    after = replugged(small, matrix, scene, shading=slope if owner == "optics" else slope[::-1])
    ratios = read(CoreSampler(bundle), after) / read(CoreSampler(bundle), before)
    assert ratios.std() < 0.035
    assert ratios.mean() == pytest.approx(1, abs=0.015)


def test_slow_turning_is_followed_without_a_search(monkeypatch):
    small, bundle = calibrated()
    sampler = CoreSampler(bundle)
    monkeypatch.setattr(search, "find_pattern", lambda *_: pytest.fail("searched"))
    for step in range(12):
        matrix = move(small.shape, 0.05 * step**2, 1, (0.2 * step, 0))
        assert miss_px(sampler.locate(replugged(small, matrix)).pose, matrix, bundle) < 0.15


def test_the_wrong_probe_is_seldom_searched_and_the_right_one_is_found_at_once(monkeypatch):
    (small, bundle), (other, _) = calibrated(), calibrated(seed=1)
    sampler, searches, find = CoreSampler(bundle), [], search.find_pattern
    monkeypatch.setattr(search, "find_pattern", lambda *given: searches.append(1) or find(*given))
    frames = [other.frame(other.scene(seed), seed=seed) for seed in range(3)]
    for frame in 20 * frames:
        with pytest.raises(FrameMismatchError, match="another probe"):
            sampler.locate(frame)
    assert len(searches) == 3
    assert sampler.locate(replugged(small, move(small.shape, 33))).pose.angle_deg == pytest.approx(
        -33, abs=0.02
    )


def test_a_larger_change_of_scale_is_named():
    small, bundle = calibrated()
    with pytest.raises(FrameMismatchError, match="85% of its size"):
        CoreSampler(bundle).locate(replugged(small, move(small.shape, 10, 0.85), level=0.4))


def test_the_picture_stays_on_the_calibrations_grid():
    small, bundle = calibrated()
    restore = load_restorer("kriging", bundle, "cpu")
    before, after = restore(small.frame(small.scene())), restore(replugged(small, move(small.shape, 123)))
    assert np.abs(after.astype(float) - before)[bundle.mask].mean() < 2


def test_picks_the_right_calibration_and_matches_two_of_one_probe():
    (small, bundle), (_, other) = calibrated(), calibrated(seed=1)
    matrix = move(small.shape, -140, 0.98)
    assert pick_bundle([other, bundle], replugged(small, matrix))[0] == 1
    assert pick_bundle([other], replugged(small, matrix)) is None
    assert pick_bundle([bundle], small.dark) is None
    again = Bundle.from_flat(replugged(small, matrix, 1))
    assert miss_px(match_bundles(bundle, again), matrix, bundle) < 0.1
    assert match_bundles(other, again) is None


def test_real_frames_of_one_probe_on_two_rigs(shared_data):
    folder = shared_data / "bundle"
    bundle = Bundle.from_flat(tifffile.imread(folder / "usaf_stack/flat.tif"))
    sampler, frame = CoreSampler(bundle), tifffile.imread(folder / "usaf_stack/frames/1.tif")
    before, matrix = read(sampler, frame), move(bundle.shape, 77, 0.98, (40, -5))
    after = read(sampler, cv2.warpAffine(frame, matrix, bundle.shape[::-1], flags=cv2.INTER_LANCZOS4))
    assert np.corrcoef(before, after)[0, 1] > 0.99
    located = sampler.locate(tifffile.imread(folder / "tissue_paper/frame.tif"))
    assert (located.pose.angle_deg, located.pose.scale) == pytest.approx((163.19, 0.972), abs=0.02)
    assert located.pose.distortion
    assert recognise(bundle, tifffile.imread(folder / "usaf_no_flat/1.tif"), mirrored=True) is None
