"""Live view in the real window: its start, pace, stalls and memory, and recording beside it."""

import math
import os
import shutil
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from uncomb.app.bench.harness import CAMERA_HZ, LONGEST_STALL_MS, BenchOptions, Durations, Measurement
from uncomb.app.bench.stopwatch import ChildJob
from uncomb.app.bench.suites.window.user import ScriptedUser, Steps, in_window, pause
from uncomb.models.restoration.registry import DEFAULT_METHOD

_FASTEST_HZ = 200
_IN_TIME_MS = 40
"""The latency at which a picture starts to lag behind the hand that moves the probe."""
_FUSED_IN_TIME_MS = 25
_VIDEO = "corenet from replay, 800 x 800"


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Starts the window on the simulated rig, then has it show a replay camera."""
    name, figures = _run_script("watch_video", "window", options)
    yield Measurement(f"{name}: peak memory", figures.pop("Peak").value, "MB", at_most=1000)
    yield from (replace(each, name=f"{name}: {each.name}") for each in figures.values())


def run_recording(options: BenchOptions) -> Iterator[Measurement]:
    """Records beside live view, and finds out how much a crash costs a second recording."""
    from uncomb.app.storage.cases import list_cases, list_clips
    from uncomb.app.storage.clip.reader import open_clip

    name, figures = _run_script("record_and_crash", "recording 800 x 800 from replay", options)
    whole, crashed = map(open_clip, list_clips(list_cases(options.scratch / "cases")[0]))
    missing = max(0, figures["sent"].value - len(whole)) + whole.lost
    crash_s = max(0, figures["sent before the crash"].value - crashed.entries[-1].time_s)
    yield Measurement(f"{name}: recorded", whole.frame_rate_hz, "frames/s", at_least=60)
    yield Measurement(f"{name}: frames missing from the clip", missing, "frames", at_most=0)
    yield Measurement(f"{name}: corenet live meanwhile", figures["rate"].value, "frames/s", at_least=60)
    yield Measurement(f"{name}: longest GUI stall", figures["stall"].value, "ms", at_most=LONGEST_STALL_MS)
    yield Measurement(f"{name}: lost when the process dies", crash_s, "s", at_most=1)


def _run_script(script: str, name: str, options: BenchOptions) -> tuple[str, dict[str, Measurement]]:
    """Returns `name`, marked if there is no display, and the figures of a script that plays a recording."""
    from uncomb.app.bench.child import is_offscreen, run_child
    from uncomb.app.bench.inputs import InputFiles
    from uncomb.app.bench.scenes import USUAL
    from uncomb.models import load_restorer

    inputs = InputFiles(options.scratch / "recording", USUAL, views=2 if options.quick else 16)
    inputs.words("@flat.tif @loop.tif")
    # Kernels compile once for each installation, which is no part of a start.
    load_restorer(DEFAULT_METHOD, inputs.bundle)(inputs.frames[0])
    job = ChildJob(f"window.live:{script}", [inputs.folder, 0.5 if options.quick else 10])
    figures = run_child(job, environment={"UNCOMB_HOME": str(options.scratch)})
    return f"{name} (offscreen)" if is_offscreen() else name, figures


@in_window
def watch_video(user: ScriptedUser, recording: str, seconds: float) -> Steps:
    """Times the start, then each view of the video, the highest rate, fusion, and a start with no flat."""
    watch = user.watch
    # The first figures are plain corenet's.
    user.live.column.fusion.click()
    yield from user.wait_for("the window", user.window.windowHandle().isExposed)
    watch.report("time to show", watch.age_s, "s", at_most=2)
    yield from user.wait_for("a restored picture", lambda: _restores(user, "simulated"))
    watch.report("time to the first corenet frame, simulated rig", watch.age_s, "s", at_most=5)
    user.report_stall("longest GUI stall while starting")

    user.doing = "watching"
    yield from _play(user, recording)
    for mode in ("restored", "split"):
        user.live.mode.buttons[mode].click()
        rate, latencies = yield from _sample(user, CAMERA_HZ, seconds)
        view, painted = f"{_VIDEO}, {mode} view", Durations(filter(math.isfinite, latencies))
        in_time = 100 * sum(ms <= _IN_TIME_MS for ms in latencies) / len(latencies)
        watch.report(view, rate, "frames/s", at_least=60)
        watch.report(f"{view}, frames painted within {_IN_TIME_MS} ms", in_time, "%", at_least=99)
        watch.report(f"{view}, median latency", painted.median, "ms")
        watch.report(f"{view}, 99th percentile latency", painted.p99, "ms", at_most=_IN_TIME_MS)
    user.report_stall("longest GUI stall while live and changing rig")
    user.live.mode.buttons["restored"].click()
    rate, _ = yield from _sample(user, _FASTEST_HZ, seconds / 2)
    watch.report(f"{_VIDEO}, highest rate", rate, "frames/s")

    # Switched on by hand, fusion keeps all its frames however slow the computer is.
    user.live.column.fusion.click()
    yield from user.wait_for("a fused picture", lambda: _is_fused(user) and _restores(user, "replay"))
    yield from _report_fusion(user, f"{_VIDEO}, fusing {user.live.engine.fused_frames} frames", seconds, True)

    # With the next rig, Live chooses the number of frames again.
    earlier = user.rig
    user.window.open_recording(Path(recording))
    yield from user.wait_for("the next rig", lambda: user.live.shown and user.live.shown.rig is not earlier)
    yield from user.wait_for("fusion again", lambda: _is_fused(user) and _restores(user, "replay"))
    yield from user.wait_for("the new frame rate", user.rig.fb.change(frame_rate_hz=CAMERA_HZ).done)
    yield from pause(seconds)
    yield from _report_fusion(user, f"{_VIDEO}, fusing as by default", seconds, None)
    frames = user.live.engine.selection.fuse
    watch.report(f"{_VIDEO}, fusing as by default, settles on", frames, "frames", at_least=2)

    user.doing = "self-calibrating"
    no_flat = Path(recording).with_name("no-flat")
    no_flat.mkdir()
    opened = Path(shutil.copy(Path(recording) / "loop.tif", no_flat))
    opened_s = time.perf_counter()
    user.window.open_recording(opened)
    yield from user.wait_for("a self-calibrated picture", lambda: _is_self_calibrated(user))
    watch.report("time to a restored picture with no flat", time.perf_counter() - opened_s, "s", at_most=2)


@in_window
def record_and_crash(user: ScriptedUser, recording: str, seconds: float) -> Steps:
    """Records one clip whole while it shows video, then dies in the middle of a second."""
    user.live.column.fusion.click()
    yield from user.wait_for("a restored picture", lambda: _restores(user, "simulated"))
    yield from _play(user, recording)
    yield from _sample(user, CAMERA_HZ, 0.1)
    camera, captures, sent_s = user.rig.fb, user.live.captures, list[float]()
    captures.controller.start_recording()
    stop, user.doing = camera.listen(lambda frame: sent_s.append(frame.time_s)), "recording"
    rate, _ = yield from _sample(user, None, seconds)
    stop()
    # A frame that is being handed out has reached the recording by the time the next one has.
    newest = camera.newest()
    yield from user.wait_for("the next frame", lambda: camera.newest() is not newest)
    captures.controller.stop_recording()
    user.report_stall("stall")
    user.watch.report("rate", rate)
    user.watch.report("sent", len(sent_s))
    yield from user.wait_for("the end of saving", lambda: not captures.unfinished_work())

    sent_s.clear()
    captures.controller.start_recording()
    camera.listen(lambda frame: sent_s.append(frame.time_s))
    yield from pause(min(3, seconds))
    yield from user.wait_for("a recorded frame", user.has_recorded)
    user.watch.report("sent before the crash", sent_s[-1] - sent_s[0])
    os._exit(0)


def _report_fusion(user: ScriptedUser, view: str, seconds: float, fused: bool | None) -> Steps:
    rate, latencies = yield from _sample(user, CAMERA_HZ, seconds, fused)
    in_time = 100 * sum(ms <= _FUSED_IN_TIME_MS for ms in latencies) / len(latencies)
    user.watch.report(view, rate, "frames/s", at_least=60)
    user.watch.report(f"{view}, frames painted within {_FUSED_IN_TIME_MS} ms", in_time, "%", at_least=99)
    user.watch.report(f"{view}, median latency", Durations(filter(math.isfinite, latencies)).median, "ms")


def _restores(user: ScriptedUser, source: str) -> bool:
    shown = user.live.shown
    if shown and shown.cause:
        raise RuntimeError(shown.cause)
    return bool(shown and shown.rig.source == source and user.is_restored())


def _is_fused(user: ScriptedUser) -> bool:
    return bool(user.live.shown and user.live.shown.result.provenance.fuse > 1)


def _is_self_calibrated(user: ScriptedUser) -> bool:
    return bool(user.live.shown and user.live.shown.result.provenance.self_calibrated)


def _play(user: ScriptedUser, recording: str) -> Steps:
    user.window.open_recording(Path(recording))
    yield from user.wait_for("the recording's picture", lambda: _restores(user, "replay"))


def _sample(
    user: ScriptedUser, camera_hz: float | None, seconds: float, fused: bool | None = False
) -> Generator[None, None, tuple[float, list[float]]]:
    """Returns the frames painted a second, and each camera frame's latency in ms: infinite if skipped.

    `fused` says whether the pictures must be fused or must not be. With None they may be either.
    """
    camera, arrivals_s, painted_s = user.rig.fb, list[float](), dict[float, float]()
    if camera_hz:
        yield from user.wait_for("the new frame rate", camera.change(frame_rate_hz=camera_hz).done)
    yield from pause(min(seconds, 0.5))

    def collect(steps: Steps) -> Steps:
        for step in steps:
            assert _restores(user, "replay")
            assert fused in (None, _is_fused(user))
            while user.live.meter.paints:
                painted_s.setdefault(*user.live.meter.paints.popleft())
            yield step

    stop, began_s = camera.listen(lambda frame: arrivals_s.append(frame.arrived_s)), time.perf_counter()
    yield from collect(pause(seconds))
    yield from collect(user.wait_for("a paint", lambda: any(each in painted_s for each in arrivals_s)))
    stop()
    elapsed_s = time.perf_counter() - began_s
    yield from collect(pause(0.2))
    latencies_ms = [1e3 * (painted_s.get(each, math.inf) - each) for each in arrivals_s]
    return sum(map(math.isfinite, latencies_ms)) / elapsed_s, latencies_ms
