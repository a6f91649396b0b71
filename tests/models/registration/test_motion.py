import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.moving_probe import MIDDLE, PITCH_PX, SHAPE, bundle, clip_along, probe, restorer, slide
from uncomb.app.bench.moving_scenes import SimulatedClip, poses_along, view_of
from uncomb.app.bench.suites.mosaic import closed_loop
from uncomb.models.registration.motion import MotionTracker
from uncomb.models.registration.rigid import Pose

RIM = MIDDLE + 120 * np.exp(1j * np.arange(6))


def follow(clip):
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


def test_a_closed_loop_closes():
    poses = closed_loop(10 * SHAPE[0], 80, SHAPE, seed=0, sway=10)
    motions = follow(clip_along(poses))
    assert all(motion.tracked for motion in motions[1:])
    assert abs(motions[-1].pose(MIDDLE) - MIDDLE) < 2


def test_a_still_probe_does_not_creep():
    motions = follow(SimulatedClip(clip_along([Pose()]).scenes * 60, [0.1] * 60))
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
