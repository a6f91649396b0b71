import numpy as np
import pytest

from uncomb.app.workflows.live.pace import Pace
from uncomb.drivers.camera import Frame

OFTEN_LATE = [25, 25, 25, 25, 40] * 18
ONE_STALL = [*range(20), *range(80, 90)], [20] * 19 + [2000] + [20] * 10


@pytest.mark.parametrize(
    ("frames", "ids", "busy_ms", "then"),
    [
        pytest.param(8, range(90), [30] * 90, 8, id="just in time"),
        pytest.param(8, range(0, 90, 2), [40] * 45, 5, id="too slow"),
        pytest.param(3, range(0, 90, 2), [40] * 45, None, id="too slow with the fewest"),
        pytest.param(5, range(90), OFTEN_LATE, 3, id="often late"),
        pytest.param(3, range(90), OFTEN_LATE, 3, id="often late with the fewest"),
        pytest.param(8, *ONE_STALL, 8, id="one stall"),
        pytest.param(8, range(0, 90, 3), [20] * 30, 8, id="a camera that loses frames"),
        pytest.param(3, range(90), [18] * 90, 5, id="time to spare"),
        pytest.param(3, range(90), [25] * 90, 3, id="too little to spare"),
        pytest.param(8, range(90), [5] * 90, 8, id="time to spare with the most"),
    ],
)
def test_fusion_takes_as_many_frames_as_a_camera_at_30_hz_has_time_for(frames, ids, busy_ms, then):
    pace = Pace(frames)
    for id_, each_ms in zip(ids, busy_ms, strict=True):
        pace.add(Frame(np.zeros((1, 1), np.uint8), id_, id_ / 30), each_ms / 1000)
    assert pace.load.frames_to_fuse() == then
