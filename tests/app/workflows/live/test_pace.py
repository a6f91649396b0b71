import numpy as np
import pytest

from uncomb.app.workflows.live.pace import Pace
from uncomb.drivers.camera import Frame


@pytest.mark.parametrize(
    ("ids", "busy_ms", "lags"),
    [
        pytest.param(range(90), [30] * 90, False, id="just in time"),
        pytest.param(range(0, 90, 2), [40] * 45, True, id="too slow"),
        pytest.param([*range(20), *range(80, 90)], [20] * 19 + [2000] + [20] * 10, False, id="one stall"),
        pytest.param(range(0, 90, 3), [20] * 30, False, id="a camera that loses frames"),
    ],
)
def test_only_steady_slowness_is_a_lag(ids, busy_ms, lags):
    pace = Pace()
    for id_, each_ms in zip(ids, busy_ms, strict=True):
        pace.add(Frame(np.zeros((1, 1), np.uint8), id_, id_ / 30), each_ms / 1000)
    assert pace.lags is lags
