import errno
import os
import shutil
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from tests.app.small_clip import noise
from tests.app.small_simulator import small_simulated_rig
from tests.waiting import wait_until
from uncomb.app.storage.clip import writer
from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.workflows.record import recording as module
from uncomb.app.workflows.record import ring_buffer as ring_buffer_module
from uncomb.app.workflows.record.recording import Recording
from uncomb.app.workflows.record.ring_buffer import RingBuffer
from uncomb.app.workflows.session import Session
from uncomb.drivers.lights.settings import SimulatedSettings


@pytest.fixture
def session(monkeypatch):
    with closing(Session()) as session:
        session.open(small_simulated_rig(monkeypatch))
        session.rig.wait_ready().fb.change(frame_rate_hz=60).result(60)
        yield session


@pytest.fixture
def running(session, tmp_path):
    """A recording that holds a few frames, with all that the camera has sent."""
    sent = {}
    session.rig.fb.listen(lambda frame: sent.setdefault(frame.id, frame.image))
    with closing(RingBuffer(session, session.rig, lambda: None)) as ring_buffer:
        recording = Recording(ring_buffer, lambda: tmp_path / "clip")
        wait_until(lambda: recording.progress().frames > 3)
        yield SimpleNamespace(recording=recording, sent=sent, rig=session.rig)
        recording.stop()
        assert recording.wait(60)


def ended(running):
    """The clip, once it is shown to hold every frame from its first to its last."""
    assert running.recording.wait(60)
    progress = running.recording.progress()
    clip = open_clip(progress.folder)
    ids = [entry.id for entry in clip.entries]
    assert ids == [each for each in list(running.sent) if ids[0] <= each <= ids[-1]]
    assert all(np.array_equal(clip.frame(index), running.sent[each]) for index, each in enumerate(ids))
    assert (len(clip), clip.fault) == (progress.frames, progress.fault)
    return clip


def test_a_fault_in_describing_a_frame_ends_the_recording_with_its_cause_and_spares_the_camera(
    running, monkeypatch
):
    monkeypatch.setattr(RingBuffer, "describe", lambda *_: 1 / 0)
    assert running.recording.wait(60)
    assert "ZeroDivisionError" in running.recording.progress().fault
    last = running.rig.fb.newest()
    wait_until(lambda: running.rig.fb.newest().id > last.id + 2)


def test_it_keeps_every_frame_through_a_change_of_light(running):
    running.rig.light.set(20).result(60)
    frames = running.recording.progress().frames
    wait_until(lambda: running.recording.progress().frames > frames + 10)
    running.recording.stop()
    clip = ended(running)
    assert clip.fault == ""
    assert [clip.entries[index].conditions.light_percent for index in (0, -1)] == [50, 20]


def test_a_nearly_full_disk_stops_it(running, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6, total=10**11))
    assert "disk is full" in ended(running).fault


def test_a_disk_that_fills_within_a_frame_stops_it(running, monkeypatch):
    write_all = writer._write_all

    def half_of_a_frame(file, content):
        write_all(file, content[:1000])
        if len(content) > 1000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "_write_all", half_of_a_frame)
    assert "disk is full" in ended(running).fault


def test_a_slow_disk_stops_it_at_once_and_loses_none_of_the_backlog(running, monkeypatch):
    gate, fsync = threading.Event(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: gate.wait(60) and fsync(descriptor))
    monkeypatch.setattr(module, "LONGEST_UNSYNCED_S", 0.4)
    wait_until(lambda: not running.recording.is_taking_frames)
    assert "too slow" in running.recording.progress().fault
    gate.set()
    assert "too slow" in ended(running).fault


def test_a_lost_camera_stops_it(running):
    running.rig.simulator.fb_camera.plugged_in = False
    assert "FB camera" in ended(running).fault


def test_another_pixel_format_stops_it(running):
    running.rig.fb.change(pixel_format="Mono12").result(60)
    assert running.recording.wait(60)
    assert "size or format changed" in open_clip(running.recording.progress().folder).fault


def test_a_still_scene_stays_lit_while_it_is_recorded(monkeypatch, tmp_path):
    light = SimulatedSettings().model_copy(update={"idle_limit_s": 1.0})
    with closing(Session()) as session:
        session.open(small_simulated_rig(monkeypatch).model_copy(update={"light": light}))
        rig = session.rig.wait_ready()
        with closing(RingBuffer(session, rig, lambda: None)) as ring_buffer:
            recording = Recording(ring_buffer, lambda: tmp_path / "clip")
            wait_until(lambda: recording.progress().frames)
            rig.simulator.adjust(moving=False)
            rig.light.set(50).result(60)
            start_s = recording.progress().seconds
            wait_until(lambda: recording.progress().seconds > start_s + 2)
            assert rig.light.status.on
            recording.stop()
            assert recording.wait(60)
        wait_until(lambda: not rig.light.status.on)


def test_the_last_seconds_are_bounded_in_time_and_in_memory(session, monkeypatch):
    with closing(RingBuffer(session, session.rig, lambda: None, recent_s=0.2)) as ring_buffer:
        first = wait_until(ring_buffer.recent)[0]
        recent = wait_until(lambda: first not in (held := ring_buffer.recent()) and held)
        assert (
            recent[-1].frame.time_s - recent[0].frame.time_s
            <= 0.2
            < recent[-1].frame.time_s - first.frame.time_s
        )
        monkeypatch.setattr(ring_buffer_module, "_MEMORY_BYTES", 2 * first.frame.image.nbytes)
        wait_until(lambda: len(ring_buffer.recent()) == 2)
    assert ring_buffer.recent() == []


@pytest.mark.parametrize(("seconds", "text"), [(0, "0.1 s"), (0.43, "0.4 s"), (0.97, "1 s"), (12.2, "12 s")])
def test_no_clip_is_told_as_empty(seconds, text):
    assert RecordingProgress(None, 1, seconds).length == text


def test_a_replayed_files_name_stays_out_of_its_clips(tmp_path):
    tifffile.imwrite(tmp_path / "Okafor.tif", np.stack(noise(5, (64, 64))))
    with closing(Session()) as session:
        session.open_recording(tmp_path / "Okafor.tif")
        with closing(RingBuffer(session, session.rig, lambda: None)) as ring_buffer:
            recording = Recording(ring_buffer, lambda: tmp_path / "clip", seconds=0.05)
            assert recording.wait(60)
    assert open_clip(tmp_path / "clip").header.source == "replay"
    assert not [path for path in (tmp_path / "clip").iterdir() if b"Okafor" in path.read_bytes()]
