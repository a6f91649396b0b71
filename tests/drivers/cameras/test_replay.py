import numpy as np
import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, numbered, opened
from uncomb.drivers import pacing
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.replay import ReplayCamera


class Recording(list):
    readings = 0

    def __iter__(self):
        self.readings += 1
        return super().__iter__()


class Clock:
    """Every sleep overruns, as on a busy machine."""

    now_s = 0.0

    def perf_counter(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds + 0.003


@pytest.mark.parametrize(("cache_bytes", "readings"), [(10**6, 1), (40, 3)])
def test_it_loops_from_memory_only_if_the_recording_fits(cache_bytes, readings):
    recording = Recording(numbered(3, shape=(4, 4)))
    with opened(ReplayCamera(recording, 255, 1000, cache_bytes=cache_bytes)) as camera:
        camera.configure(CameraSettings())
        camera.start()
        assert [camera.grab(PATIENCE_S).image[0, 0] for _ in range(8)] == [0, 1, 2, 0, 1, 2, 0, 1]
    assert recording.readings == readings


def test_late_wakings_do_not_lower_the_rate_and_a_long_stall_brings_no_flood(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(pacing, "time", clock)
    with opened(ReplayCamera(numbered(1), 255)) as camera:
        camera.configure(CameraSettings(frame_rate_hz=60))
        camera.start()
        assert all(camera.grab(1) for _ in range(601))
        assert clock.now_s == pytest.approx(10, abs=0.005)
        clock.now_s += 100
        assert sum(camera.grab(0) is not None for _ in range(100)) <= 8


@pytest.mark.parametrize(
    ("images", "cause"), [([], "no frames"), ([np.zeros((4, 4), np.float32)], "float32")]
)
def test_what_cannot_be_played_is_refused(images, cause):
    with pytest.raises(DeviceError, match=cause):
        ReplayCamera(images, 255).open()
