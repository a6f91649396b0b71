"""What the simulated rig costs the app that runs on it."""

import time
from collections.abc import Iterator

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.simulated.camera import SimulatedCamera
from uncomb.drivers.simulated.simulator import Simulator


def run(options: BenchOptions) -> Iterator[Measurement]:
    start = time.perf_counter()
    # A seed of its own, so that no bundle built earlier in this process is reused.
    simulator = Simulator(seed=1951)
    simulator.fb_camera.open()
    simulator.gt_camera.open()
    yield Measurement("Simulator, ready", time.perf_counter() - start, "s", at_most=1.5)

    frames = 5 if options.quick else 200
    for role, camera in (("FB", simulator.fb_camera), ("GT", simulator.gt_camera)):
        for moving in (True, False):
            simulator.adjust(moving=moving)
            name = f"Simulator, {role} frame of a {'moving' if moving else 'still'} specimen"
            yield Measurement(name, _frame_ms(camera, frames), "ms", at_most=5)

    start = time.perf_counter()
    simulator.go_to_region(1)
    yield Measurement("Simulator, fresh region", time.perf_counter() - start, "s")


def _frame_ms(camera: SimulatedCamera, frames: int) -> float:
    camera.configure(CameraSettings(exposure_ms=0.02, trigger="software"))
    camera.start()
    times_ms = []
    for _ in range(frames):
        camera.trigger()
        start = time.perf_counter()
        camera.grab(1)
        times_ms.append(1e3 * (time.perf_counter() - start))
    return float(np.median(times_ms))
