"""The application's state: the rig in use, its scale, the chosen method and the open case."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from uncomb.app.storage.cases import Case, default_cases_folder
from uncomb.app.storage.log import Public
from uncomb.app.workflows.cases.controller import CaseController, RunningRecording
from uncomb.drivers.camera import Frame
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD

# The rig's package brings in scipy and numba, so it is imported only when a rig opens.
if TYPE_CHECKING:
    from uncomb.app.workflows.rig import Rig, RigConfig
    from uncomb.drivers.lights.guard import LightGuard

_log = logging.getLogger(__name__)


class Session:
    """The state that all pages share. Any thread may read it. Opening or closing a rig blocks."""

    def __init__(self, frames_first: bool = False) -> None:
        """With `frames_first`, a rig's frames do not wait for its calibration."""
        self._frames_first = frames_first
        self.rig: Rig | None = None
        self.opening = True
        """Whether a rig is on its way, as one is at the start."""
        self.fault = ""
        """Why there is no rig, if one failed to open."""
        self.abandoned_light = ""
        """A warning, if a rig was closed whose light could not be switched off. Its reader clears it."""
        self.method = DEFAULT_METHOD
        """What Live restores with: a method's name or a model file's path."""
        self.cases_folder = default_cases_folder()
        self.case: Case | None = None
        self.cases = CaseController(self)
        self.before_case_change: list[Callable[[], object]] = []
        """What must run while a case is still the open one, such as saving its frozen picture."""
        self.details_form: Literal["", "new", "open"] = ""
        """Which case Live is to ask the details of. Live then clears this."""
        self.recording: RunningRecording | None = None
        self.clip_to_review: Path | None = None
        """A clip's folder for Review to open. Review then clears this."""
        self.cleared_s = 0.0
        """When a case was last started or closed."""
        self._lock = threading.RLock()
        self._ended = False

    @property
    def light(self) -> "LightGuard | None":
        """The rig's light. A replay has none, unless its rig file names a controller."""
        rig = self.rig
        return None if rig is None or (rig.source == "replay" and rig.light.status.manual) else rig.light

    @property
    def um_per_px(self) -> float | None:
        """The FB camera's pixel size. A measured one lapses if its geometry or the cores' pitch changes."""
        return rig.um_per_px if (rig := self.rig) else None

    def change_case(self, case: Case | None) -> None:
        """Closes the open case, and starts or reopens `case` if given. All that was seen so far is void."""
        try:
            for call in self.before_case_change:
                call()
        finally:
            closed, self.cleared_s, self.case = self.case, time.perf_counter(), case
            self.cases.record_change(closed, case)

    def admits(self, frame: Frame) -> bool:
        """Returns whether a frame may be shown or saved. One from before the last change of case may not."""
        return frame.time_s >= self.cleared_s

    def set_scale(self, um_per_px: float) -> None:
        """Sets the FB camera's measured pixel size, which a real rig keeps for later runs."""
        if (rig := self.rig) is None:
            raise UncombError("A scale belongs to a calibrated bundle: calibrate first.")
        rig.set_scale(um_per_px)

    def open_last(self) -> None:
        """Opens the rig file that was used last, or at first the simulated rig."""
        from uncomb.app.workflows.rig import last_rig

        self.open_file(last_rig())

    def open_file(self, path: Path | None) -> None:
        """Opens a rig file, or with None the simulated rig, and remembers it for the next start."""
        from uncomb.app.workflows.rig import SIMULATED, read_rig_file, remember_rig

        try:
            config = read_rig_file(path) if path else SIMULATED
        except (UncombError, OSError) as error:
            self.fault, self.opening = "" if self.rig else str(error), False
            raise
        self.open(config, path)
        remember_rig(path)

    def open_recording(self, path: Path, flat: Path | None = None) -> None:
        from uncomb.app.workflows.rig import replay_config

        self.open(replay_config(path, flat))

    def open(self, config: "RigConfig", path: Path | None = None) -> None:
        """Replaces the rig. If the new one needs no device and fails to open, the old one runs on."""
        from uncomb.app.workflows.rig import Rig

        drivers = {config.light.driver, *(camera.driver for camera in config.cameras.values())}
        has_devices = config.light.driver not in ("simulated", "manual") or any(
            camera.source == "live" for camera in config.cameras.values()
        )
        has_devices |= config.stage is not None and not config.has_simulated_stage
        with self._lock:
            if self._ended:
                return
            self.opening, self.fault = True, ""
            try:
                if has_devices:
                    self._replace(None)
                rig = Rig(config, path, frames_first=self._frames_first)
                self._replace(rig)
                _log.info("Opened a %s rig with %s", Public(rig.source), Public(", ".join(sorted(drivers))))
                rig.load_scale()  # Again, so that a damaged record is reported.
            except Exception as error:
                self.fault = "" if self.rig else str(error)
                raise
            finally:
                self.opening = False

    def close_rig(self) -> None:
        """Frees the devices, as for a search, until another rig is opened."""
        with self._lock:
            self.opening = False
            self._replace(None)

    def close(self) -> None:
        self._ended = True
        # Ahead of the lock, which a slow opening may hold.
        if rig := self.rig:
            rig.light.off()
        self.close_rig()

    def _replace(self, rig: "Rig | None") -> None:
        old, self.rig = self.rig, rig
        if old:
            old.close()
            self.abandoned_light = old.light.exit_warning or self.abandoned_light
