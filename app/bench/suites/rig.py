"""The camera layer, on pylon's emulator, genicam's simulated producer and the simulator: no real camera."""

import statistics
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement
from uncomb.app.bench.inputs import InputFiles
from uncomb.app.bench.scenes import USUAL
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.rig import CameraConfig, Rig, RigConfig
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.gentl_producer import emulated_producer
from uncomb.drivers.pylon import emulator_features
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.models import Bundle, load_restorer
from uncomb.models.arrays import Image

_FILES = 50
_PAIR_RATE_HZ = 100
_LIVE_RATE_HZ = 200
"""The most that the simulated producer gives."""


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Pairs the frames of two emulated cameras, then restores one camera's through each driver."""
    inputs = InputFiles(options.scratch, USUAL)
    for index, frame in zip(range(_FILES), cycle(inputs.frames), strict=False):
        # Each frame carries its own number, so loss and mispairing are judged from the pixels.
        frame[0, 0] = index
        write_tiff(options.scratch / f"{index:02}.tif", frame)
    yield from _pairs(options.scratch, seconds=1 if options.quick else 60)
    yield from _live(options.scratch, inputs.bundle, frame, seconds=0.3 if options.quick else 2)


def run_simulator(options: BenchOptions) -> Iterator[Measurement]:
    """Measures what the simulated rig costs the app that runs on it."""
    began_s = time.perf_counter()
    # It has a seed of its own, so that no bundle built earlier in this process is reused.
    simulator = Simulator(seed=1951)
    simulator.fb_camera.open()
    simulator.gt_camera.open()
    yield Measurement("Simulator, ready", time.perf_counter() - began_s, "s", at_most=1.5)
    for role, camera in (("FB", simulator.fb_camera), ("GT", simulator.gt_camera)):
        for state in ("moving", "still"):
            simulator.adjust(moving=state == "moving")
            camera.configure(CameraSettings(exposure_ms=0.02, trigger="software"))
            camera.start()
            times = Durations()
            for _ in range(5 if options.quick else 200):
                camera.trigger()
                with times.timing():
                    camera.grab(1)
            yield Measurement(f"Simulator, {role} frame of a {state} specimen", times.median, "ms", at_most=5)
    began_s = time.perf_counter()
    simulator.go_to_region(1)
    yield Measurement("Simulator, fresh region", time.perf_counter() - began_s, "s")


def _emulated(folder: Path, serial: str, rate_hz: float) -> CameraConfig:
    return CameraConfig(
        driver="pylon",
        serial=serial,
        exposure_ms=1,
        frame_rate_hz=rate_hz,
        region=(0, 0, 800, 800),
        pixel_format="Mono8",
        features=emulator_features(folder),
    )


def _pairs(folder: Path, seconds: float) -> Iterator[Measurement]:
    fb, gt = (
        _emulated(folder, serial, _PAIR_RATE_HZ).model_copy(update={"trigger": "software"})
        for serial in ("0815-0000", "0815-0001")
    )
    stamps, skews_s, memory_bytes = [], [], []
    process = psutil.Process()
    with Rig(RigConfig(fb_camera=fb, gt_camera=gt), calibrated=False) as rig:
        rig.fresh_pair()
        started_s = time.perf_counter()
        with rig.pairs.subscribe() as pairs:
            while (took_s := time.perf_counter() - started_s) < seconds:
                if pair := pairs.get(0.1):
                    stamps.append((int(pair.fb.image[0, 0]), int(pair.gt.image[0, 0])))
                    skews_s.append(abs(pair.skew_s))
                    if len(stamps) % 10 == 1:
                        memory_bytes.append(process.memory_info().rss)
    numbers = np.array(stamps)
    lost = ((np.diff(numbers, axis=0) - 1) % _FILES).sum()
    quarter = max(1, len(memory_bytes) // 4)
    growth = statistics.median(memory_bytes[-quarter:]) - statistics.median(memory_bytes[:quarter])
    name = f"Two emulated 800 x 800 cameras for {seconds:g} s"
    yield Measurement(f"{name}: pairs", len(stamps) / took_s, "pairs/s", at_least=0.99 * _PAIR_RATE_HZ)
    yield Measurement(f"{name}: lost", float(lost), "frames", at_most=0)
    yield Measurement(f"{name}: mispaired", float((numbers[:, 0] != numbers[:, 1]).sum()), "pairs", at_most=0)
    yield Measurement(f"{name}: skew, 99th percentile", 1e3 * float(np.percentile(skews_s, 99)), "ms")
    # The allocator is still settling in the first seconds.
    yield Measurement(f"{name}: memory growth", growth / 1e6, "MB", at_most=10 if seconds > 10 else None)


def _live(folder: Path, bundle: Bundle, stand_in: Image, seconds: float) -> Iterator[Measurement]:
    cameras = {"pylon": _emulated(folder, "0815-0000", _LIVE_RATE_HZ)}
    if producer := emulated_producer():
        cameras["gentl"] = CameraConfig(
            driver="gentl", serial="0", producer=producer, pixel_format="Mono8", frame_rate_hz=_LIVE_RATE_HZ
        )
    restore = load_restorer("corenet", bundle)
    restore(stand_in)
    for driver, camera in cameras.items():
        # An emulator falls short of the rate asked of it, so replay is paced at what it gives with no work.
        delivered_hz = _rate(camera, lambda _: None, seconds)
        replay = CameraConfig(driver="replay", path=folder, frame_rate_hz=delivered_hz)
        # The simulated producer cannot show a bundle, so its frames only set the pace.
        work = (lambda _: restore(stand_in)) if driver == "gentl" else restore
        # They take turns, so that a slow spell of the machine falls on both alike.
        turns = [(_rate(camera, work, seconds), _rate(replay, work, seconds)) for _ in range(3)]
        through_driver, from_replay = np.median(turns, axis=0)
        name = f"Live corenet through {driver} (emulated)"
        yield Measurement(name, through_driver, "frames/s")
        yield Measurement(
            f"{name}, over replay at its pace", 100 * through_driver / from_replay, "%", at_least=90
        )


def _rate(camera: CameraConfig, work: Callable[[Image], object], seconds: float) -> float:
    with Rig(RigConfig(fb_camera=camera), calibrated=False) as rig:
        frame, count, started_s = rig.fb.fresh_frame(), 0, time.perf_counter()
        while (took_s := time.perf_counter() - started_s) < seconds:
            if newer := rig.fb.wait_newer(frame, 1):
                frame, count = newer, count + 1
                work(frame.image)
    return count / took_s
