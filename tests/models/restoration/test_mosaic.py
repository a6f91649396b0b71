import numpy as np
import pytest

from tests.models.moving_probe import MIDDLE, SHAPE, bundle, slide
from uncomb.app.bench.moving_scenes import poses_along, view_of
from uncomb.models import FrameMismatchError
from uncomb.models.registration.filters import blur, erode
from uncomb.models.registration.motion import Motion
from uncomb.models.registration.rigid import Pose
from uncomb.models.restoration.mosaic import Mosaic

START = Pose(1, 320 + 330j)


def picture_at(pose, light=1.0):
    return (
        (200 * light * view_of(blur(slide(), 1), START @ pose, SHAPE) * bundle().mask)
        .round()
        .astype(np.uint8)
    )


def sweep(mosaic, step=-17.3 + 6.1j, count=16, run=0, degrees=2.0, picture=picture_at):
    poses = poses_along(step * np.arange(count), degrees * np.arange(count), SHAPE)
    for index, pose in enumerate(poses):
        mosaic.add(picture(pose), Motion(pose, run, index > 0))
    return poses


def blank(_):
    return np.uint8(100) * bundle().mask


def test_the_piece_is_the_slide_where_the_probe_went():
    mosaic = Mosaic(bundle().mask)
    sweep(mosaic)
    (piece,) = mosaic.pieces
    image = piece.image()
    truth = 200 * view_of(blur(slide(), 1), START @ Pose(1, piece.corner), image.shape)
    assert (image.shape, image.dtype, piece.frames) == (piece.shape, np.uint8, 16)
    assert image.shape[1] == pytest.approx(15 * 17.3 + 240, abs=10)
    assert np.abs(image - truth)[erode(image > 0, 1)].max() < 5
    assert (image > 0).sum() > 2 * bundle().mask.sum()


def test_a_change_of_light_leaves_no_seam():
    mosaic = Mosaic(bundle().mask)
    sweep(mosaic, 30, 10, degrees=0, picture=lambda pose: blank(pose) * np.uint8(1 + (pose.shift.real > 130)))
    image = mosaic.pieces[0].image().astype(int)
    middle = image[len(image) // 2, 5:-5]
    assert (middle[0], middle[-1]) == (100, 200)
    assert np.abs(np.diff(middle)).max() <= 3


@pytest.mark.parametrize("side", [100, 300, 2000])
def test_the_preview_is_bounded_and_marks_the_probe(side):
    mosaic = Mosaic(bundle().mask)
    assert mosaic.preview(side) is None
    sweep(mosaic, count=3)
    mosaic.preview(side)
    mosaic.reset()
    poses = sweep(mosaic)
    view, piece = mosaic.preview(side), mosaic.pieces[0]
    assert max(view.image.shape) <= side
    assert view.image.shape == pytest.approx(np.divide(piece.shape, view.shrink), abs=2)
    assert float(view.image.sum()) * view.shrink**2 == pytest.approx(piece.image().sum(), rel=0.01)
    middle = complex(*(view.outline.min(axis=0) + view.outline.max(axis=0)) / 2)
    assert abs(middle - (poses[-1](MIDDLE) - piece.corner) / view.shrink) < 3


def test_lost_tracking_is_told_and_starts_one_new_piece():
    mosaic = Mosaic(bundle().mask)
    sweep(mosaic, count=4)
    assert not mosaic.lost
    for run in range(1, 6):
        mosaic.add(blank(None), Motion(Pose(), run, False))
        assert (mosaic.lost, len(mosaic.pieces)) == (True, 1)
    sweep(mosaic, count=3, run=6)
    assert (mosaic.lost, [piece.frames for piece in mosaic.pieces]) == (False, [4, 3])


def test_it_can_join_a_run_that_is_under_way():
    mosaic, pose = Mosaic(bundle().mask), Pose(1j, 5e6)
    mosaic.add(blank(None), Motion(pose, 7, True))
    assert not mosaic.lost
    assert mosaic.pieces[0].image().max() == 100


def test_memory_is_bounded_and_what_is_let_go_is_counted():
    mosaic = Mosaic(bundle().mask, megabytes=12)
    sweep(mosaic, 100 + 70j, 80, picture=blank, degrees=0)
    assert sum(piece.nbytes for piece in mosaic.pieces) <= 12 * 2**20
    assert mosaic.dropped > 0
    assert not mosaic.lost


def test_colour_and_depth_are_kept_and_never_overshoot():
    def deep(pose):
        return np.dstack([picture_at(pose) > level for level in (60, 100, 140)]).astype(np.uint16) * 4095

    mosaic = Mosaic(bundle().mask)
    sweep(mosaic, count=4, picture=deep)
    image = mosaic.pieces[0].image()
    assert (image.dtype, image.shape[2], image.max()) == (np.uint16, 3, 4095)
    assert mosaic.preview(64).image.shape[2] == 3


def test_a_piece_holds_only_pictures_of_one_kind_and_size():
    mosaic, grey = Mosaic(bundle().mask), bundle().mask * np.uint8(100)
    mosaic.add(np.dstack([grey] * 3), Motion(Pose(), 0, False))
    mosaic.add(grey, Motion(Pose(1, 30), 0, True))
    assert [(len(piece.shape), piece.frames) for piece in mosaic.pieces] == [(2, 1)]
    with pytest.raises(FrameMismatchError):
        mosaic.add(grey[:200], Motion(Pose(1, 60), 0, True))
