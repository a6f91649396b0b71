"""Streams a rig for a while and reports what each device did."""

import time
from contextlib import suppress
from dataclasses import dataclass, fields

from uncomb.app.workflows.rig.camera_thread import CONNECT_S, CameraThread
from uncomb.app.workflows.rig.config import RigConfig
from uncomb.app.workflows.rig.rig import Rig
from uncomb.app.workflows.rig.status import CameraStatus
from uncomb.drivers.camera import CameraInfo, CameraSettings
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.lights.status import LightState, LightStatus

_TELLING_ORPHANS = 10  # A few go unpaired while one camera is still starting.


@dataclass(frozen=True)
class CameraReport:
    name: str
    state: str
    frames: int
    dropped: int
    incomplete: int
    fps: float
    info: CameraInfo | None
    fault: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class RigReport:
    cameras: dict[str, CameraReport]
    light: LightStatus
    pairs: int
    orphans: int
    worst_skew_ms: float | None

    @property
    def lacks_pairs(self) -> bool:
        """Whether no pair was made, though enough frames came to tell."""
        return not self.pairs and self.orphans >= _TELLING_ORPHANS

    @property
    def fault(self) -> str:
        """The first, or empty if the rig works."""
        faults = [f"{camera.name}: {camera.fault}" for camera in self.cameras.values() if camera.fault]
        if self.light.state is not LightState.READY:
            faults.append(f"Light: {self.light.message or 'It did not connect: check its cable and port.'}")
        return faults[0] if faults else ""


def check_rig(rig: Rig, asked: RigConfig, seconds: float) -> RigReport:
    """Counts from when the devices have connected. A fault is reported, so that it hides no other."""
    for camera in rig.cameras.values():
        with suppress(DeviceError):
            camera.wait_ready()
    with suppress(DeviceError):
        rig.light.wait_until_ready(CONNECT_S)

    monitors = {role: _CameraMonitor(camera) for role, camera in rig.cameras.items()}
    before, worst_skew_s = rig.status(), 0.0
    deadline_s = time.perf_counter() + seconds
    with rig.pairs.subscribe() as pairs:
        while time.perf_counter() < deadline_s and not all(monitor.fault for monitor in monitors.values()):
            if pair := pairs.get(0.02):
                worst_skew_s = max(worst_skew_s, abs(pair.skew_s))
            for monitor in monitors.values():
                monitor.poll()
    after = rig.status()
    paired = after.pairs - before.pairs
    return RigReport(
        {role: monitor.report(asked.cameras[role].settings) for role, monitor in monitors.items()},
        rig.light.status,
        paired,
        after.orphans - before.orphans,
        1e3 * worst_skew_s if paired else None,
    )


class _CameraMonitor:
    def __init__(self, camera: CameraThread) -> None:
        self._camera = camera
        self._before, self._since_s = camera.status(), time.perf_counter()
        self.fault: CameraStatus | None = None

    def poll(self) -> None:
        """Keeps the first fault, since a camera that drops out and comes back has still failed."""
        if self.fault is None and (status := self._camera.status()).state.is_fault:
            self.fault = status

    def report(self, asked: CameraSettings) -> CameraReport:
        before, now = self._before, self._camera.status()
        frames, took_s = now.frames - before.frames, time.perf_counter() - self._since_s
        fault = self.fault.message if self.fault else ""
        if not (fault or frames):
            fault = now.message or "No frame came: check its trigger, or give more --seconds."
        notes = [*_setting_mismatches(asked, now.info.settings), *now.info.notes] if now.info else []
        fault = fault or " ".join(now.info.problems if now.info else ())
        return CameraReport(
            name=self._camera.name,
            state=str((self.fault or now).state),
            frames=frames,
            dropped=now.dropped - before.dropped,
            incomplete=now.incomplete - before.incomplete,
            fps=frames / took_s,
            info=now.info,
            fault=fault,
            notes=tuple(notes + ([now.message] if now.message and not fault else [])),
        )


def _setting_mismatches(asked: CameraSettings, actual: CameraSettings) -> list[str]:
    """Returns where the camera did not do as the rig file says."""
    notes = []
    for name in (field.name for field in fields(CameraSettings)):
        wanted, got = getattr(asked, name), getattr(actual, name)
        if wanted is None or isinstance(wanted, str) or wanted == got:
            continue
        if got is None:
            notes.append(f"{name} is ignored: the camera has no such control.")
        elif isinstance(wanted, tuple):
            notes.append(f"{name} is {list(got)}, the nearest to {list(wanted)} that the camera allows.")
        elif abs(got - wanted) > 0.01 * abs(wanted):
            notes.append(f"{name} is {got:.4g}, the nearest to {wanted:g} that the camera allows.")
    return notes
