"""The arrows, judged by where the green and magenta bars lie in the overlay's own pixels."""

import cv2
import numpy as np
import pytest

from tests.app.workflows.align.bench import align_rig
from uncomb.app.ui.workspaces.align.overlay_view import OverlayView
from uncomb.app.ui.workspaces.align.scoreboard import AlignmentFigures
from uncomb.app.workflows.align.engine import AlignmentTracker
from uncomb.app.workflows.align.practice import PracticeTarget
from uncomb.app.workflows.session import Session

# Each arrow as a move on the screen: right, down, degrees clockwise, and magnification.
MOVES = {"→": (6, 0, 0, 1), "←": (-6, 0, 0, 1), "↓": (0, 6, 0, 1), "↑": (0, -6, 0, 1)}
MOVES |= {"↻": (0, 0, 3, 1), "↺": (0, 0, -3, 1), "⊕": (0, 0, 0, 1.05), "⊖": (0, 0, 0, 0.95)}


@pytest.fixture(scope="module")
def rig():
    with pytest.MonkeyPatch.context() as patch:
        session = Session()
        session.open(align_rig(patch))
        yield session.rig.wait_ready()
        session.close()


def moved(bars, arrows):
    right, down, degrees, _ = np.sum([MOVES[arrow] for arrow in arrows], axis=0)
    scale = np.prod([MOVES[arrow][3] for arrow in arrows])
    # OpenCV's angles run anticlockwise.
    matrix = cv2.getRotationMatrix2D((np.array(bars.shape[::-1]) - 1) / 2, -degrees, scale)
    matrix[:, 2] += right, down
    return cv2.warpAffine(bars.astype(np.uint8), matrix, bars.shape[::-1]) > 0


@pytest.mark.parametrize("target", ["usaf", "usaf-negative"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("turn", "sign"), [(0, 1), (90, -1), (-90, 1), (180, -1)])
def test_moving_the_green_bars_as_told_puts_them_on_the_magenta(qtbot, rig, target, mirrored, turn, sign):
    sign *= -1 if mirrored else 1
    rotation = (turn + 3 * sign + 180) % 360 - 180
    knobs = {"x_px": 6 * sign, "y_px": -6 * sign, "rotation_deg": rotation, "scale": 1 + 0.05 * sign}
    rig.simulator.adjust(mirrored=mirrored, **knobs)
    PracticeTarget().insert(rig, target)
    pair = rig.fresh_pair()
    snapshot = AlignmentTracker(rig).follow(pair.fb, pair.gt)
    view, board = OverlayView(), AlignmentFigures(print, print)
    for widget in (view, board):
        qtbot.addWidget(widget)
    view.show_snapshot(snapshot, "colour", False)
    board.show_snapshot(snapshot, None)
    arrows = [axis.arrow.text() for axis in (board.across, board.down, board.rotation, board.scale)]

    red, green, _ = np.moveaxis(view.main.pictures[0].image > 110, 2, 0)
    inside = cv2.erode(snapshot.mask.astype(np.uint8), np.ones((61, 61))) > 0
    # Where both views have a bar, the overlay is the opposite of its ground.
    both = (red == green) & (red == (target == "usaf-negative"))
    green_bars, magenta_bars = (green & ~red) | both, (red & ~green) | both

    def overlap(bars):
        return np.sum(bars & magenta_bars & inside) / np.sum((bars | magenta_bars) & inside)

    assert overlap(green_bars) < 0.6 < 0.75 < overlap(moved(green_bars, arrows))
