import threading
import time

import pytest

from tests.drivers.cameras.helpers import PATIENCE_S, FakeLink, numbered, running, triggerable
from tests.waiting import wait_until
from uncomb.app.workflows.rig import BacklogError, CameraState, CameraThread, acquisition, camera_thread
from uncomb.app.workflows.rig.feed import Feed
from uncomb.app.workflows.rig.trigger import TriggerClock
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.link import Buffer, Span
from uncomb.drivers.replay import ReplayCamera


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(acquisition, "_SILENCE_S", 0.1)
    monkeypatch.setattr(acquisition, "_POLL_S", 0.025)
    monkeypatch.setattr(acquisition, "_TRIGGER_REPLY_S", 0.05)


def test_frames_queued_or_in_flight_at_a_change_keep_the_old_generation():
    link, held, release = FakeLink(), threading.Event(), threading.Event()
    with running(link.camera()) as camera, camera.subscribe() as frames:
        camera.wait_ready()
        forget = camera.listen(lambda _: (held.set(), release.wait(PATIENCE_S)))
        link.send(0)
        held.wait(PATIENCE_S)
        for value in range(1, 6):
            link.send(value)
        generation = camera.mark_change()
        forget()
        release.set()
        seen = [frames.get(PATIENCE_S) for _ in range(6)]
        wait_until(lambda: link.empty_fetches > 1)
        for value in range(6, 10):
            link.send(value)
        seen += [frames.get(PATIENCE_S) for _ in range(4)]
    assert [frame.image[0, 0] for frame in seen] == list(range(10))
    assert [frame.generation == generation for frame in seen] == [False] * 8 + [True] * 2


def test_old_frames_from_the_cameras_own_memory_are_known_by_their_timestamps():
    link = FakeLink(TimestampLatch=None, TimestampLatchValue=0)
    with running(link.camera()) as camera, camera.subscribe() as frames:
        camera.wait_ready()
        before_s = time.perf_counter() - 1
        generation = camera.mark_change()
        time.sleep(0.15)
        for _ in range(8):
            link.send(ticks=link.ticks(before_s))
        assert all(frames.get(PATIENCE_S).generation < generation for _ in range(8))
        wait_until(
            lambda: (
                link.send(ticks=link.ticks(time.perf_counter())) or camera.newest().generation == generation
            )
        )


def test_lost_frames_are_counted_from_the_gaps():
    link = FakeLink()
    with running(link.camera()) as camera:
        camera.wait_ready()
        for block_id in (65533, 65534, 2, 3):
            link.send(block_id=block_id)
        wait_until(lambda: camera.status().frames == 4)
        assert camera.status().dropped == 2


def test_silence_is_a_fault_that_ends_a_capture_and_clears_with_the_next_frame(impatient):
    link = FakeLink()
    with running(link.camera()) as camera:
        with pytest.raises(DeviceError, match="FB camera: The camera has stopped sending"):
            camera.fresh_frame()
        wait_until(lambda: link.starts > 1)
        assert camera.status().state is CameraState.SILENT
        wait_until(lambda: link.send() or camera.status().state is CameraState.STREAMING)


def test_silence_is_named_within_two_seconds_at_ordinary_settings():
    with running(FakeLink().camera()) as camera:
        assert acquisition.silence_limit_s(camera.wait_ready()) < 1.9


def test_one_incomplete_frame_is_not_blamed_for_ever(impatient, monkeypatch):
    link = FakeLink()
    with running(link.camera()) as camera:
        wait_until(lambda: link.buffers.put(Buffer(memoryview(b""))) or camera.status().incomplete)
        wait_until(lambda: link.send() or "incomplete" in camera.status().message)
        monkeypatch.setattr(camera_thread, "_CUT_SHORT_S", 0.05)
        wait_until(lambda: "stopped sending" in camera.status().message)
        monkeypatch.setattr(camera_thread, "_ADVICE_S", 0.05)
        wait_until(lambda: link.send() or not camera.status().message)


def test_waiting_for_a_slower_partners_trigger_is_not_silence(impatient):
    clock = TriggerClock()
    camera = CameraThread(
        "fb_camera", ReplayCamera(numbered(1), 255), CameraSettings(trigger="software"), clock
    )
    camera.start()
    try:
        camera.fresh_frame()
        clock.join("gt_camera", PATIENCE_S)
        wait_until(lambda: time.perf_counter() - camera.newest().arrived_s > 0.2)
        wait_until(lambda: camera.status().state is CameraState.STREAMING)
        assert time.perf_counter() - camera.newest().arrived_s > 0.2
    finally:
        camera.close()


def test_a_long_exposure_is_not_silence(impatient):
    link = FakeLink({"ExposureTime": Span(1, 1e8)}, ExposureTime=1.0)
    with running(link.camera(), exposure_ms=60_000) as camera:
        wait_until(lambda: link.empty_fetches > 6)
        assert (camera.status().state, link.starts) == (CameraState.CONNECTING, 1)
        link.send()
        wait_until(lambda: camera.status().state is CameraState.STREAMING)


def test_a_quiet_trigger_line_is_waited_for_and_named(impatient):
    link = triggerable()
    with running(link.camera(), trigger="hardware") as camera:
        wait_until(lambda: link.empty_fetches > 6)
        status = camera.status()
        assert (status.state, link.starts) == (CameraState.WAITING, 1)
        assert "Line1" in status.message


def test_a_late_frame_never_answers_the_next_trigger(monkeypatch):
    monkeypatch.setattr(acquisition, "_TRIGGER_REPLY_S", 0.05)
    link = triggerable()
    with running(link.camera(), trigger="software") as camera:
        wait_until(lambda: link.triggers)
        first_stream = link.buffers
        wait_until(lambda: link.triggers > 1)
        assert link.buffers is not first_stream
        assert camera.status().dropped >= 1


def test_a_hung_driver_blocks_no_caller_and_reads_as_silent(impatient, monkeypatch):
    driver, release, callers = ReplayCamera(numbered(1), 255), threading.Event(), set()
    with running(driver) as camera:
        camera.fresh_frame()
        monkeypatch.setattr(
            driver, "grab", lambda _: callers.add(threading.get_ident()) or (release.wait() and None)
        )
        wait_until(lambda: callers and camera.status().state is CameraState.SILENT)
        change = camera.change(frame_rate_hz=10)
        assert camera.wait_newer(camera.newest(), 0.01) is None
        assert not change.done()
        monkeypatch.undo()
        release.set()
        assert change.result(PATIENCE_S).settings.frame_rate_hz == 10
    assert threading.get_ident() not in callers


def test_a_drivers_bug_becomes_a_visible_fault():
    with running(ReplayCamera([None], 255)) as camera, pytest.raises(DeviceError, match="AttributeError"):
        camera.wait_ready()


def test_a_refused_change_leaves_the_old_settings_and_a_closed_camera_refuses():
    with running(ReplayCamera(numbered(1), 255), frame_rate_hz=200) as camera:
        with pytest.raises(DeviceError, match="pixel_format"):
            camera.change(pixel_format="Mono12", frame_rate_hz=5).result(PATIENCE_S)
        assert camera.fresh_frame().settings.frame_rate_hz == 200
    with pytest.raises(DeviceError, match="closed"):
        camera.change(gain=1).result(PATIENCE_S)


def test_an_average_is_of_different_frames():
    with running(ReplayCamera([image * 200 for image in numbered(2)], 255), frame_rate_hz=200) as camera:
        assert camera.average(8)[0, 0] == 100


def test_a_subscriber_that_falls_behind_gets_what_fitted_and_then_an_error():
    feed = Feed(lambda _: 10)
    with feed.subscribe(backlog_bytes=30) as items:
        for number in range(5):
            feed.publish(number)
        assert items.get(0) == 0
        feed.publish(5)
        assert [items.get(0), items.get(0)] == [1, 2]
        with pytest.raises(BacklogError):
            items.get(0)
