"""What the soak breaks. Each fault waits until the window has shown it, and later until it has recovered."""

import errno
import os
import shutil
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol, TypeVar
from unittest import mock

from uncomb.app.storage.home import home_folder
from uncomb.app.ui.benchmarks.user import Steps, User
from uncomb.app.ui.theme import Tone
from uncomb.drivers.simulated.simulator import Simulator

T = TypeVar("T")
_BRIGHT = 0.15
"""Of the white level: a picture with this peak is lit."""


class Fault(Protocol):
    kind: str

    def begin(self) -> Steps: ...

    def end(self) -> Steps:
        """It is called on the Live page."""


class Unplugged:
    kind = "camera"

    def __init__(self, user: User, role: str) -> None:
        self._user, self._role = user, role
        self._state = user.window.strip.fb if role == "fb_camera" else user.window.strip.gt

    def begin(self) -> Steps:
        getattr(simulator(self._user), self._role).plugged_in = False
        yield from self._user.await_(
            f"word of the unplugged {self._role}",
            lambda: self._state.tone is Tone.FAULT and "not connected" in self._state.text(),
        )

    def end(self) -> Steps:
        getattr(simulator(self._user), self._role).plugged_in = True
        yield from self._user.await_(f"the {self._role}'s return", lambda: self._state.tone is not Tone.FAULT)


class FailedLight:
    kind = "light"

    def __init__(self, user: User) -> None:
        self._user = user

    def begin(self) -> Steps:
        user, state = self._user, self._user.window.strip.light
        simulator(user).light.broken = True
        yield from user.await_(
            "word of the failed light", lambda: state.tone is Tone.FAULT and "LED has failed" in user.notices
        )

    def end(self) -> Steps:
        user = self._user
        simulator(user).light.broken = False
        # It has to stay off until it is asked for.
        yield from user.await_("the light's return", lambda: user.window.strip.light.text() == "Light off")
        yield from user.click("Switch the light on")
        yield from user.await_("the light", lambda: user.window.strip.light.tone is Tone.GOOD)


class FullDisk:
    """Fills the home folder's disk if that is the soak's own. Otherwise every sync fails as on a full one."""

    kind = "disk"

    def __init__(self, user: User, spare_bytes: int) -> None:
        self._user, self._spare_bytes = user, spare_bytes
        self._undo = ExitStack()

    def begin(self) -> Steps:
        if has_own_disk():
            ballast = home_folder() / "ballast"
            self._undo.callback(ballast.unlink)
            yield from aside(self._user, lambda: _fill(ballast, self._spare_bytes))
        else:
            full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._undo.enter_context(mock.patch("os.fsync", side_effect=full))

    def end(self) -> Steps:
        yield from aside(self._user, self._undo.close)


def has_own_disk() -> bool:
    return home_folder().is_mount()


def simulator(user: User) -> Simulator:
    assert user.rig.simulator
    return user.rig.simulator


def is_lit_and_current(user: User) -> bool:
    shown = user.live.shown
    return bool(shown and not user.live.view.message[0] and shown.raw.brightness.peak > _BRIGHT)


def aside(user: User, work: Callable[[], T]) -> Generator[None, None, T]:
    """Does the soak's own slow work off the GUI thread."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        yield from user.await_("the end of the soak's own work", future.done)
    return future.result()


def _fill(ballast: Path, spare_bytes: int) -> None:
    block = bytes(1 << 20)
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while shutil.disk_usage(ballast).free > spare_bytes:
            file.write(block)
