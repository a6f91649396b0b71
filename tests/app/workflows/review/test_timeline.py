import cv2
import numpy as np
import pytest

from tests.app import small_rig
from tests.app.small_clip import frame_records, write_clip
from uncomb.app.storage.capture_notes import CaptureNotes
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.workflows.review.timeline import Timeline


def judge(folder, scenes, bundle):
    frames = [small_rig.fb_frame(scene, seed=seed) for seed, scene in enumerate(scenes)]
    timeline = Timeline(open_clip(write_clip(folder, frame_records(frames, bundle))))
    while not timeline.is_complete:
        timeline.advance(5)
    return timeline.verdicts()


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_only_the_steady_and_sharp_stretch_is_good(tmp_path, is_calibrated):
    tissue = small_rig.tissue()
    blurred = [cv2.GaussianBlur(tissue, (0, 0), 9)] * 3
    rushed = [np.roll(tissue, 45 * step, 1) for step in range(1, 4)]
    steady = [np.roll(tissue, step, 1) for step in range(4)]
    dark = [0.01 * tissue] * 3
    verdicts = judge(
        tmp_path, blurred + rushed + steady + dark, small_rig.bundle() if is_calibrated else None
    )
    assert np.flatnonzero(verdicts.good).tolist() == [6, 7, 8, 9]
    assert verdicts.best in (7, 8)


def test_a_frame_with_a_warning_is_marked_and_is_not_the_best(tmp_path):
    tissue = small_rig.tissue()
    glaring = cv2.circle(tissue.copy(), (100, 100), 25, 6.0, -1)
    verdicts = judge(tmp_path, [glaring] * 3 + [tissue] * 3, small_rig.bundle())
    assert verdicts.warned.tolist() == [True] * 3 + [False] * 3
    assert verdicts.best >= 3


def test_in_and_out_points_never_cross_and_a_second_press_clears_one():
    notes = CaptureNotes().with_in_point(2).with_out_point(5)
    assert notes.trimmed(9) == range(2, 6)
    assert notes.with_in_point(7).trimmed(9) == range(7, 9)
    assert notes.with_out_point(1).trimmed(9) == range(2)
    assert notes.with_in_point(2).with_out_point(5) == CaptureNotes()
