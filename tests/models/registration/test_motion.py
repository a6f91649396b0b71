import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.moving_probe import MIDDLE, PITCH_PX, SHAPE, bundle, clip_along, probe, restorer, slide
from uncomb.app.bench.living_tissue import colon_views, discs, film_pattern, under_specks
from uncomb.app.bench.moving_scenes import SimulatedClip, poses_along, view_of
from uncomb.app.bench.suites.mosaic import closed_loop
from uncomb.models import WarningKind
from uncomb.models.optics.handheld import HandheldPath, Handling
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.fusion import Fuser

RIM = MIDDLE + 120 * np.exp(1j * np.arange(6))


def follow(clip, fused=False):
    if fused:
        fuser = Fuser(restorer(), bundle())
        return [(fuser(frame), fuser.motion)[1] for frame in clip.frames(probe())]
    tracker = MotionTracker(bundle().mask, PITCH_PX)
    return [tracker.follow(restorer()(frame)) for frame in clip.frames(probe())]


def error_px(found, first, pose):
    return np.abs(found(RIM) - (first.inverse @ pose)(RIM)).max()


def test_poses_compose_and_invert():
    first, second = Pose(np.exp(0.3j), 4 - 2j), Pose(np.exp(-1j), 7j)
    assert (second @ first)(RIM) == pytest.approx(second(first(RIM)))
    assert first.inverse(first(RIM)) == pytest.approx(RIM)
    assert complex(*first.matrix @ [3, 5, 1]) == pytest.approx(first(3 + 5j))


@given(st.floats(0, 90), st.floats(0, 6.3), st.floats(-10, 10), st.floats(0.3, 1.4))
def test_finds_any_step_whatever_the_light(distance, direction, degrees, light):
    poses = poses_along([300 + 300j, 300 + 300j + distance * np.exp(1j * direction)], [0, degrees], SHAPE)
    first, second = follow(SimulatedClip(clip_along(poses).scenes, [1, light]))
    assert (first.tracked, second.tracked, second.run) == (False, True, first.run)
    assert error_px(second.pose, *poses) < 0.35


@pytest.mark.parametrize("fused", [False, True])
def test_a_closed_loop_closes(fused):
    poses = closed_loop(10 * SHAPE[0], 80, SHAPE, seed=0, sway=10)
    motions = follow(clip_along(poses), fused)
    assert all(motion.tracked for motion in motions[1:])
    assert abs(motions[-1].pose(MIDDLE) - MIDDLE) < 2


@pytest.mark.parametrize("fused", [False, True])
def test_a_still_probe_does_not_creep(fused):
    motions = follow(SimulatedClip(clip_along([Pose()]).scenes * 60, [0.1] * 60), fused)
    assert max(error_px(motion.pose, Pose(), Pose()) for motion in motions) < 0.15


def test_a_patch_that_moves_on_its_own_is_outvoted():
    poses = poses_along([0, 9 + 4j], [0, 1], SHAPE)
    first, second = clip_along(poses).scenes
    second[70:170, 40:140] = view_of(slide(), Pose(1, 4j) @ poses[1], SHAPE)[70:170, 40:140]
    assert error_px(follow(SimulatedClip([first, second]))[1].pose, *poses) < 0.3


@pytest.mark.parametrize("kind", ["tissue", "fluorescence"])
def test_other_tissue_starts_a_new_run(kind):
    clip = SimulatedClip(
        [view_of(slide(kind, seed % 3), Pose(1, 300j * (seed // 3)), SHAPE) for seed in range(9)]
    )
    assert len({motion.run for motion in follow(clip) if not motion.tracked}) == 9


def test_two_trackers_never_share_a_run():
    clip = clip_along([Pose()])
    assert follow(clip)[0].run != follow(clip)[0].run


@pytest.mark.parametrize("level", [0, 200])
def test_an_even_picture_is_not_tracked(level):
    tracker = MotionTracker(bundle().mask, PITCH_PX)
    assert not any(tracker.follow(bundle().mask * np.uint8(level)).tracked for _ in range(3))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("speed", "cover", "clean_frames"), [(1, 0.04, 0), (4, 0.08, 0), (30, 0.04, 5)])
def test_faint_tissue_is_followed_under_many_specks(fused, speed, cover, clean_frames):
    poses = poses_along(300j + speed * np.exp(0.4j) * np.arange(16), np.zeros(16), SHAPE)
    clean, dirty = (under_specks(clip_along(poses).scenes, 0, cover=each) for each in (0, cover))
    motions = follow(SimulatedClip(clean[:clean_frames] + dirty[clean_frames:]), fused)
    # The track may be lost while the specks arrive.
    first = clean_frames and clean_frames + 2
    assert all(motion.tracked for motion in motions[first + 1 :])
    assert error_px(motions[first].pose.inverse @ motions[-1].pose, poses[first], poses[-1]) < 1.5


def test_specks_that_hold_fusion_still_ask_for_cleaning():
    poses = poses_along(300j + 4 * np.exp(0.4j) * np.arange(8), np.zeros(8), SHAPE)
    clip = SimulatedClip(under_specks(clip_along(poses).scenes, 0, cover=0.08))
    assert warnings_of(clip)[-1] == [WarningKind.DIRTY_TIP]


def under_film(places, depths):
    """Faint tissue at the given places, under a film of the given contrast in each frame."""
    poses = poses_along(300j + np.exp(0.4j) * np.asarray(places), np.zeros(len(places)), SHAPE)
    views, film = (
        under_specks(clip_along(poses).scenes, 0, cover=0),
        film_pattern(SHAPE, 3, np.random.default_rng(0)),
    )
    return poses, SimulatedClip(
        [view * (1 + depth * film).clip(0) for view, depth in zip(views, depths, strict=True)]
    )


def warnings_of(clip):
    fuser = Fuser(restorer(), bundle())
    frames = clip.frames(probe())
    return [(fuser(frame), [each.kind for each in fuser.fusion.warnings])[1] for frame in frames]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("speed", "depth"), [(2, 0.06), (2, 0.2), (10, 0.2)])
def test_an_even_film_ends_the_run_that_it_held_back_and_the_tissue_is_then_followed(fused, speed, depth):
    poses, clip = under_film(speed * np.arange(40), [depth] * 40)
    motions = follow(clip, fused)
    first = [motion.run for motion in motions].index(motions[-1].run)
    travel = (poses[first].inverse @ poses[-1])(MIDDLE) - MIDDLE
    assert 0 < first < 20
    assert abs(motions[-1].pose(MIDDLE) - MIDDLE - travel) < 0.07 * abs(travel)


@pytest.mark.parametrize("depth", [0.06, 0.2])
def test_a_film_that_arrives_late_is_found_as_soon(depth):
    warnings = warnings_of(under_film(6 * np.arange(40), [0] * 20 + [depth] * 20)[1])
    assert warnings[:20] == [[]] * 20
    assert warnings[32:] == [[WarningKind.DIRTY_TIP]] * 8


@pytest.mark.parametrize("fused", [False, True])
def test_a_probe_that_stops_under_a_film_keeps_its_place(fused):
    poses, clip = under_film(8 * np.arange(50).clip(0, 20), [0.2] * 50)
    motions = follow(clip, fused)
    assert motions[10].run == motions[-1].run
    assert error_px(motions[10].pose.inverse @ motions[-1].pose, poses[10], poses[-1]) < 3


def test_a_film_asks_for_cleaning_until_it_is_gone():
    warnings = warnings_of(under_film(8 * np.arange(36), [0.2] * 18 + [0] * 18)[1])
    assert warnings[6:18] == [[WarningKind.DIRTY_TIP]] * 12
    assert warnings[-6:] == [[]] * 6


def test_cells_that_pass_a_resting_probe_are_not_taken_for_the_tissue():
    tissue = 0.7 * view_of(slide(), Pose(1, 300j), SHAPE)
    clip = SimulatedClip([tissue * (1 + 0.37 * discs(SHAPE, 7, 3j, time - 15)[0]) for time in range(30)])
    motions = follow(clip, True)
    assert all(motion.tracked for motion in motions[1:])
    assert abs(motions[-1].pose(MIDDLE) - MIDDLE) < 1


@pytest.mark.parametrize(
    "handling", [Handling(tremor=3), Handling(deformation=1), Handling(1, 1, deformation=3)]
)
def test_bright_spots_under_a_probe_that_hardly_moves_are_no_dirt(handling):
    for seed in range(3):
        path = HandheldPath(handling, SHAPE, 30, np.random.default_rng(seed))
        assert not any(
            warnings_of(SimulatedClip([path.view(slide("fluorescence", 3), time) for time in range(30)]))
        )


def test_blank_glass_with_a_few_marks_is_no_dirt():
    y, x = np.indices(SHAPE)
    marks = sum(
        np.exp(-(abs(x + 1j * y - centre) ** 2) / 30) for centre in (80 + 90j, 170 + 110j, 120 + 180j)
    )
    assert not any(warnings_of(SimulatedClip([(0.9 - 0.2 * marks).astype(np.float32)] * 90)))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("speed", [1, 3])
def test_bright_spots_in_dim_tissue_are_not_taken_for_specks(fused, speed):
    tissue, (y, x) = 0.03 * slide(), np.indices(slide().shape)
    for centre in (120 + 390j, 190 + 440j, 150 + 480j):
        tissue = np.maximum(tissue, (5.5 - abs(x + 1j * y - centre)).clip(0, 1), dtype=np.float32)
    poses = poses_along(300j + speed * np.exp(0.4j) * np.arange(20), np.zeros(20), SHAPE)
    motions = follow(SimulatedClip([view_of(tissue, pose, SHAPE) for pose in poses]), fused)
    assert all(motion.tracked for motion in motions[1:])
    assert abs(motions[-1].pose(MIDDLE) - (poses[0].inverse @ poses[-1])(MIDDLE)) < 3


@pytest.mark.parametrize("fused", [False, True])
def test_specks_do_not_join_unrelated_tissue(fused):
    poses = poses_along([0, 5, 10, 15, 400 + 400j], np.zeros(5), SHAPE)
    motions = follow(SimulatedClip(under_specks(clip_along(poses).scenes, 0, cover=0.04)), fused)
    assert [motion.tracked for motion in motions] == [False, True, True, True, False]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("shear", "stretch"), [(0.4, 0), (-0.25, 0.3)])
def test_a_jump_that_a_scanning_camera_distorts_is_followed(fused, shear, stretch):
    rows = np.indices(SHAPE)[0, ..., None] - MIDDLE.imag
    first, second = Pose(1, 300 + 300j), Pose(1, 350 + 320j)
    scenes = [view_of(slide(), first, SHAPE), view_of(slide(), second, SHAPE, rows * [shear, stretch])]
    motion = follow(SimulatedClip(scenes), fused)[1]
    assert motion.tracked
    assert abs(motion.pose(MIDDLE) - MIDDLE - (50 + 20j)) < 12


def test_real_jumps_over_colon_are_followed_but_distant_frames_are_not(shared_data):
    views = colon_views(shared_data / "video/colon.mpeg")
    radius = len(views[0]) / 2
    tracker = MotionTracker(np.hypot(*(np.indices(views[0].shape) - radius)) < radius - 12, PITCH_PX)

    def is_tracked(first, second):
        tracker.reset()
        tracker.follow(views[first])
        return tracker.follow(views[second]).tracked

    assert all(is_tracked(number - 1, number) for number in (18, 20, 23, 113))
    assert not any(is_tracked(number + 65, number) for number in range(30, 40))
