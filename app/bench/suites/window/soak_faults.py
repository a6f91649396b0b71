"""What the soak breaks. Each fault waits until the window has shown it, and later until it has recovered."""

import errno
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

from uncomb.app.bench.suites.window.user import ScriptedUser, Steps
from uncomb.app.storage.home import home_folder
from uncomb.app.ui.theme import Tone

FAULT_KINDS = {"fb": "camera", "gt": "camera", "light": "light", "full": "disk", "nearly full": "disk"}
_NEARLY_FULL_BYTES = 90 << 20
"""What a nearly full disk has left: a recording fills it within seconds."""


class FaultInjector:
    """Begins and ends the faults that `FAULT_KINDS` names, on the simulated rig and the home's disk."""

    def __init__(self, user: ScriptedUser) -> None:
        self.active: list[str] = []
        self._user, self._free_disk = user, ExitStack()

    def begin(self, fault: str) -> Steps:
        """Causes a fault. A disk that is not the soak's own is not filled: every sync fails instead."""
        user, kind = self._user, FAULT_KINDS[fault]
        self.active.append(fault)
        if kind == "camera":
            getattr(user.simulator, f"{fault}_camera").plugged_in = False
            state = getattr(user.window.strip, fault)
            yield from user.wait_for(
                f"word of the unplugged {fault} camera",
                lambda: state.tone is Tone.FAULT and "not connected" in state.text(),
            )
        elif kind == "light":
            user.simulator.light.broken = True
            yield from user.wait_for(
                "word of the failed light",
                lambda: user.window.strip.light.tone is Tone.FAULT and "LED has failed" in user.notices,
            )
        elif home_folder().is_mount():
            ballast = home_folder() / "ballast"
            self._free_disk.callback(ballast.unlink)
            yield from user.in_thread(lambda: _fill(ballast, 0 if fault == "full" else _NEARLY_FULL_BYTES))
        else:
            full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._free_disk.enter_context(mock.patch("os.fsync", side_effect=full))

    def end_last(self) -> Steps:
        """Mends the latest fault. The window has to be on the Live page."""
        user, strip, fault = self._user, self._user.window.strip, self.active.pop()
        if FAULT_KINDS[fault] == "camera":
            getattr(user.simulator, f"{fault}_camera").plugged_in = True
            yield from user.wait_for("the camera", lambda: getattr(strip, fault).tone is not Tone.FAULT)
        elif fault == "light":
            user.simulator.light.broken = False
            # It has to stay off until it is asked for.
            yield from user.wait_for("the light's return", lambda: strip.light.text() == "Light off")
            yield from user.click("Switch the light on")
            yield from user.wait_for("the light", lambda: strip.light.tone is Tone.GOOD)
        else:
            yield from user.in_thread(self._free_disk.close)

    @property
    def why_recording_stops(self) -> str:
        """The words with which the window has to stop a recording now, or none if it may go on."""
        if "fb" in self.active:
            return "unplugged"
        return "disk is full" if any(FAULT_KINDS[fault] == "disk" for fault in self.active) else ""


def _fill(ballast: Path, spare_bytes: int) -> None:
    block = bytes(1 << 20)
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while shutil.disk_usage(ballast).free > spare_bytes:
            file.write(block)
