"""A rig's library of probes, on the simulator: swapping, mapping, reporting, checking and packing."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from uncomb.app.bench.harness import BenchOptions, Measurement
from uncomb.app.workflows.rig import SIMULATED, Rig, write_rig_file
from uncomb.app.workflows.rig.archive import pack_rig, unpack_rig
from uncomb.app.workflows.rig.camera_check import check_cameras
from uncomb.app.workflows.rig.geometry import FrameGeometry
from uncomb.app.workflows.rig.probe_report import report_on_probe
from uncomb.app.workflows.rig.probe_watcher import ProbeState
from uncomb.app.workflows.rig.probes import ProbeLibrary
from uncomb.app.workflows.rig.store import RigStore
from uncomb.drivers.camera import CameraSettings, SensorRegion
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.models import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.optics.fibre import FibreSpec

_PATIENCE_S = 60
_SPECS = {
    "256 px, 2,800 cores": FibreSpec((256, 256), 2800),
    "800 px, 30,000 cores": FibreSpec(),
    "2,048 px, 100,000 cores": FibreSpec((2048, 2048), 100_000, 6),
}


def run(options: BenchOptions) -> Iterator[Measurement]:
    """Times a running rig with a growing library, then a library on disk at three sizes."""
    yield from _running_rig((2,) if options.quick else (2, 10))
    for index, (name, spec) in enumerate(list(_SPECS.items())[: 1 if options.quick else None]):
        rig_file, simulator = options.scratch / f"{index}.toml", Simulator(spec=spec)
        write_rig_file(rig_file, SIMULATED)
        geometry = FrameGeometry.of(simulator.fb_camera.configure(CameraSettings()))
        library = RigStore.beside(rig_file).probes()
        library.add(_calibrated(simulator), geometry)
        simulator.replug(seed=0)
        archive = rig_file.with_suffix(".zip")
        jobs: dict[str, Callable[[], object]] = {
            "File a flat": partial(library.add, _calibrated(simulator), geometry),
            "Report": partial(_report_on_newest, library),
            "Pack": partial(pack_rig, rig_file, archive),
            "Unpack": partial(unpack_rig, archive, rig_file.with_suffix("")),
        }
        yield from [Measurement(job, _seconds(work), "s", row=name) for job, work in jobs.items()]


def _running_rig(library_sizes: tuple[int, ...]) -> Iterator[Measurement]:
    with Rig(SIMULATED.without_gt()) as rig:
        simulator = rig.wait_ready().simulator
        assert simulator
        for size in library_sizes:
            for number in range(len(rig.probes.all), size):
                simulator.replug(seed=number, number=number)
                rig.use_bundle(_calibrated(simulator))
                _await_probe(rig, rig.probe_status.name)
            # The probe that was used longest ago is the last to be tried.
            name = rig.probes.all[-1].name
            simulator.replug(seed=size, number=int(name.split()[-1]) - 1)
            swap_s = _seconds(partial(_await_probe, rig, name))
            yield Measurement(f"From a swap to its calibration, with {size} probes", swap_s, "s")
        change = rig.fb.change(region=SensorRegion(40, 40, 720, 720), pixel_format="Mono12")
        yield Measurement("Mapping to another region and format", _seconds(change.result), "s")
        yield Measurement("Checking one camera", _seconds(partial(check_cameras, rig)), "s")


def _calibrated(simulator: Simulator) -> Bundle:
    dark, flat = simulator.dark_and_flat(CameraSettings())
    return Bundle.from_flat(flat, dark, 255)


def _report_on_newest(library: ProbeLibrary) -> None:
    report_on_probe(library, library.all[0])


def _await_probe(rig: Rig, name: str) -> None:
    deadline_s = time.perf_counter() + _PATIENCE_S
    while (rig.probe_status.state, rig.probe_status.name) != (ProbeState.SEEN, name):
        if time.perf_counter() > deadline_s:
            raise UncombError(f"{name} was not recognised in {_PATIENCE_S} s: run this on a quieter machine.")
        time.sleep(0.01)


def _seconds(work: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    work()
    return time.perf_counter() - began_s
