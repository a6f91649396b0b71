"""Registration's error over random misalignments, its first lock, and its tracking rate. All simulated."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from uncomb.app.bench.harness import BenchOptions, Durations, Measurement
from uncomb.app.bench.misaligned_pairs import SPECIMENS, PairMaker
from uncomb.app.workflows.align.engine import AlignEngine
from uncomb.app.workflows.rig import SIMULATED
from uncomb.app.workflows.session import Session
from uncomb.models.errors import UncombError
from uncomb.models.optics.fibre import FibreSpec
from uncomb.models.registration.geometry import worst_gap_px
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar

_POSES_A_SCENE = 5
_PATIENCE_S = 60


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Registers pairs from cold, then tracks a moving one, then tracks the simulated rig."""
    maker = PairMaker(FibreSpec(shape=(480, 480), cores=10_000) if options.quick else FibreSpec(), seed=2019)
    registrar = Registrar(maker.bundle)
    # Compiles the kernels, which an installation does once.
    registrar.decomb(maker.fb(maker.scene("usaf")))
    yield from _cold_starts(maker, registrar, 2 if options.quick else 200)
    yield from _tracking(maker, registrar, 3 if options.quick else 100)
    yield _page_rate(0.2 if options.quick else 5)


def _cold_starts(maker: PairMaker, registrar: Registrar, count: int) -> Iterator[Measurement]:
    errors_px, times = [], Durations()
    for index in range(count):
        if index % _POSES_A_SCENE == 0:
            scene = maker.scene(SPECIMENS[index // _POSES_A_SCENE % len(SPECIMENS)])
        pose = maker.random_pose()
        fb, gt = maker.fb(scene), maker.gt(scene, pose)
        with suppress(CannotMeasureError):
            with times.timing():
                found = registrar.register(fb, gt)
            errors_px.append(worst_gap_px(found.matrix, pose.gt_to_fb, found.rim))
    yield Measurement(f"Refused, of {count} random misalignments", count - len(errors_px), at_most=0)
    if errors_px:
        yield Measurement("Error anywhere in the field, worst", max(errors_px), "px", at_most=0.1)
        yield Measurement("Error anywhere in the field, median", float(np.median(errors_px)), "px")
        yield Measurement("First lock, slowest", max(times) / 1e3, "s", at_most=2)
        yield Measurement("First lock, median", times.median / 1e3, "s")


def _tracking(maker: PairMaker, registrar: Registrar, count: int) -> Iterator[Measurement]:
    """Follows a GT that moves by up to 3 px between frames, as under a turning screw."""
    scene, previous, errors_px, times = maker.scene("usaf"), None, [], Durations()
    for phase in 0.1 * np.arange(count + 1):
        pose = maker.pose((20 * np.cos(phase), 15 * np.sin(phase)), 1.5 * np.sin(phase), mirrored=True)
        fb, gt = maker.fb(scene), maker.gt(scene, pose)
        with times.timing():
            previous = registrar.register(fb, gt, previous)
        errors_px.append(worst_gap_px(previous.matrix, pose.gt_to_fb, previous.rim))
    yield Measurement("Tracking", 1e3 * count / sum(times[1:]), "updates/s", at_least=20)
    yield Measurement("Error while tracking, worst", max(errors_px), "px", at_most=0.1)


def _page_rate(seconds: float) -> Measurement:
    """Counts Align's updates, with its focus meters, while the simulator draws frames on the same CPU."""
    session = Session()
    engine = AlignEngine(session)
    try:
        simulator = SIMULATED.simulator.model_copy(update={"specimen": "usaf"})
        session.open(SIMULATED.model_copy(update={"simulator": simulator}))
        if session.rig and session.rig.simulator:
            session.rig.simulator.adjust(moving=False, x_px=12, rotation_deg=2)
        engine.resume()
        deadline_s = time.perf_counter() + _PATIENCE_S
        while not ((snapshot := engine.newest()) and snapshot.registration):
            if time.perf_counter() > deadline_s:
                raise UncombError(f"The simulated rig gave no lock. {engine.fault}")
            time.sleep(0.05)
        time.sleep(seconds)
        trend = (engine.newest() or snapshot).trend
    finally:
        engine.close()
        session.close()
    locked = sum(age_s < seconds and error_px is not None for age_s, error_px in trend)
    name = "Tracking on the simulated rig at 30 frames/s"
    return Measurement(name, locked / seconds, "updates/s", at_least=20)
