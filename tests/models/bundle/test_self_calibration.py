import cv2
import numpy as np
import pytest
import tifffile
from scipy.spatial import cKDTree

from tests.models import moving_probe
from tests.models.bundle.lattice import Lattice
from tests.models.small_bundle import calibrated
from uncomb.app.bench.moving_scenes import hand_held
from uncomb.app.bench.suites.quality import ring_fall_db
from uncomb.models import Bundle, CalibrationError, Pipeline, load_restorer
from uncomb.models.bundle.self_calibration.core_graph import CoreGraph
from uncomb.models.bundle.self_calibration.frame_sample import FrameSample
from uncomb.models.restoration.self_calibrating import SelfCalibrator


def gain_errors(found, true):
    """The log error of each true core's gain, without slow shading."""
    nearest = cKDTree(found.centres).query(true.centres)[1]
    errors = np.log(found.gains[nearest] / true.gains)
    return errors - CoreGraph(true.centres, true.pitch_px).smooth(errors, 30)


def spread(errors):
    return np.quantile(np.abs(errors), 0.68)


@pytest.mark.parametrize(
    "options", [{}, {"pitch_px": 3.6}, {"pitch_px": 9.0, "cores": 900, "bits": 12}, {"packing": "square"}]
)
def test_one_frame_gives_the_flats_cores_outline_and_brightness(options):
    small, true = calibrated(**options)
    frame = small.frame(small.scene())
    found = Bundle.from_frames([frame])
    distances = cKDTree(found.centres).query(true.centres)[0]
    assert np.quantile(distances, 0.9) < 0.15 * true.pitch_px
    assert found.cores == pytest.approx(true.cores, rel=0.03)
    assert (found.mask != true.mask).mean() < 0.03
    assert (found.self_calibrated, found.dead_cores) == (True, 0)
    own, with_flat = (load_restorer("kriging", each)(frame)[true.mask] for each in (found, true))
    assert own.mean() == pytest.approx(with_flat.mean(), rel=0.1)


def test_motion_gives_the_gains_and_the_mark_is_saved(tmp_path):
    frames, true = moving_probe.glide(16)[1], moving_probe.bundle()
    one, many = Bundle.from_frames(frames[0]), Bundle.from_frames(iter(frames))
    assert spread(gain_errors(many, true)) < min(0.025, spread(gain_errors(one, true)) / 2)
    many.save(tmp_path / "scene.npz")
    assert (
        Pipeline("kriging", Bundle.load(tmp_path / "scene.npz")).process(frames[0]).provenance.self_calibrated
    )


@pytest.mark.parametrize("disturbance", ["noise", "flicker", "swimmers"])
def test_a_still_scene_is_not_learned_as_gains(disturbance):
    small, true = calibrated()
    scene, frames = small.scene(), []
    for time in range(24):
        view = scene.copy()
        for row in range(40, 260, 45) if disturbance == "swimmers" else ():
            cv2.circle(view, (60 + 7 * time, row), 9, 0.1, -1)
        level = {"noise": 0.08, "flicker": 0.3 + 0.1 * (time % 4)}.get(disturbance, 0.6)
        frames.append(small.frame(view, level, seed=time))
    found = Bundle.from_frames(frames)
    x, y = np.round(found.centres).astype(int).T
    learned = np.polyfit(np.log(scene[y, x]), np.log(found.gains), 1)[0]
    assert abs(learned) < 0.05
    assert found.dead_cores <= true.dead_cores


def test_parts_that_were_never_lit_are_not_dead_and_show_their_light_later():
    small, true = calibrated()
    sparse = np.zeros(small.shape, np.float32)
    for place in ((100, 100), (200, 120), (140, 210)):
        cv2.circle(sparse, place, 22, 1, -1)
    found = Bundle.from_frames([small.frame(sparse, seed=seed) for seed in range(3)])
    assert found.dead_cores == 0
    assert found.mask[true.mask].all()
    restore = load_restorer("kriging", found)
    assert np.median(restore(small.frame(sparse))[true.mask]) <= 1
    lit = restore(small.frame(np.maximum(sparse, 0.3)))
    # A stand-in falls between the spots as often as on one.
    assert 0.15 < lit[150:180, 60:100].mean() / lit[92:108, 92:108].mean() < 0.33


def test_tissue_that_sticks_to_a_moving_probe_stays_in_the_picture():
    scenes = moving_probe.glide(12)[0]
    stuck = np.arange(256) < 90
    frames = [
        moving_probe.probe().frame(np.where(stuck, scenes[0], scene), at) for at, scene in enumerate(scenes)
    ]
    picture = load_restorer("kriging", Bundle.from_frames(frames))(frames[0])
    part = np.s_[80:180, 25:75]
    assert picture[part].std() > 0.85 * moving_probe.restorer("kriging")(frames[0])[part].std()


def test_a_sparse_moving_scene_is_gathered_from_all_its_frames():
    clip = moving_probe.clip_along(hand_held(12, 8, moving_probe.SHAPE, 1), kind="fluorescence")
    frames = [
        moving_probe.probe().frame(np.maximum(scene - 0.3, 0), at) for at, scene in enumerate(clip.scenes)
    ]
    pipeline = Pipeline("kriging", Bundle.from_frames(frames))
    assert not any(pipeline.process(frame).warnings for frame in frames)


def test_colour_keeps_its_balance():
    small, _ = calibrated()
    frame = np.dstack(
        [small.frame(small.scene(), level, seed=seed) for seed, level in enumerate((0.6, 0.3, 0.1))]
    )
    found = Bundle.from_frames(frame)
    means = load_restorer("kriging", found)(frame)[found.mask].mean(axis=0)
    assert means / means[0] == pytest.approx([1, 1 / 2, 1 / 6], abs=0.02)


def test_dark_frames_and_another_probes_do_not_spoil_a_calibration():
    (small, _), (other, _) = calibrated(), calibrated(seed=1)
    frame = small.frame(small.scene())
    mixed = [small.dark, frame, other.frame(other.scene(1)), small.dark, np.zeros((9, 9))]
    assert Bundle.from_frames(mixed).fingerprint == Bundle.from_frames([frame]).fingerprint


def test_a_long_clip_is_kept_in_bounded_memory():
    sample, frames = FrameSample(), moving_probe.glide(16)[1]
    for time in range(200):
        sample.add(frames[time % 16])
    assert sample.views > 150
    assert 16 <= len(sample.key_frames) <= 32


def pictures_with_no_bundle():
    y, x = np.indices((256, 256))
    noise = np.random.default_rng(0).standard_normal((256, 256))
    yield from (np.zeros((256, 256), np.uint8), np.ones((3, 5)), noise, moving_probe.slide())
    yield cv2.GaussianBlur(noise, (0, 0), 1.2) - cv2.GaussianBlur(noise, (0, 0), 1.6)
    yield from (np.sin(phase) + 0.1 * noise for phase in (x + 0.4 * y, np.hypot(x - 128, y - 128)))
    yield from (np.sin(x / 1.7) + np.sin(y / 1.7) + 0.1 * noise, (x // 4 + y // 4) % 2 + 0.1 * noise)
    yield cv2.imdecode(cv2.imencode(".jpg", np.uint8(200 * moving_probe.slide()), [1, 5])[1], 0)


def test_an_image_with_no_bundle_is_refused():
    for picture in pictures_with_no_bundle():
        with pytest.raises(CalibrationError, match="No fibre bundle"):
            Bundle.from_frames([picture])
    with pytest.raises(CalibrationError, match="no frames"):
        Bundle.from_frames([])


def test_a_stream_takes_over_only_after_several_misfits_and_gives_back():
    (small, true), (other, _) = calibrated(), calibrated(seed=1)
    calibrator, own, foreign = (
        SelfCalibrator(true, 255),
        small.frame(small.scene()),
        other.frame(other.scene()),
    )
    for frame in (foreign, foreign, own, foreign, foreign):
        calibrator.follow(frame)
    assert calibrator.bundle is None
    for frame in (foreign, foreign, *[small.dark] * 20):
        calibrator.follow(frame)
    assert calibrator.bundle.self_calibrated
    calibrator.follow(own)
    assert calibrator.bundle is None


def test_real_frames_with_no_flat_lose_their_honeycomb(shared_data):
    frames = [tifffile.imread(path) for path in sorted((shared_data / "bundle/usaf_no_flat").glob("*.tif"))]
    found = Bundle.from_frames(frames)
    assert found.cores == pytest.approx(28_000, rel=0.03)
    assert ring_fall_db(frames[0], load_restorer("corenet", found, "cpu")(frames[0]), found) > 30
    # The third frame is almost black, and must not cost fusion the first two.
    first, _, black, last = map(Pipeline("kriging", found, fuse=4).process, frames)
    assert black.motion is None
    assert last.motion.tracked
    assert last.motion.run == first.motion.run
    assert last.provenance.frames_contributing > 1


def test_a_clipped_colour_is_too_bright_and_no_discrepancy(shared_data):
    frame = tifffile.imread(shared_data / "bundle/colour/frame.tif")
    restored = Pipeline("corenet", Bundle.from_frames(frame), device="cpu").process(frame)
    kinds = [warning.kind.value for warning in restored.warnings]
    assert "saturated" in kinds
    assert "differs" not in kinds


@pytest.mark.parametrize("square", [False, True])
def test_one_frame_is_interpolated_across_dead_cores(square):
    lattice = Lattice(dead_share=0.01, square=square)
    frame = lattice.frame(0.8 + 0.2 * np.sin(lattice.centres[:, 0] / 15))
    found = Bundle.from_frames(frame)
    is_read = cKDTree(found.centres).query(lattice.centres)[0] < 0.4 * lattice.pitch
    inner, dead = lattice.away_from(0, 0) < lattice.radius / lattice.pitch - 2, lattice.gains == 0
    assert is_read[inner & ~dead].all()
    assert is_read[inner & dead].mean() < 0.15
