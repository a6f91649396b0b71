"""Switching every light off on each way out of the program that Python can catch."""

import atexit
import ctypes
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from types import FrameType
from typing import Any, Protocol

from uncomb.drivers.lights.logoff import call_at_logoff

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_OFF_TIMEOUT_S = 5
_CONSOLE_ENDINGS = (2, 5, 6)
"""Windows' CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT."""


class Guard(Protocol):
    def off(self) -> Future[Any]: ...

    def close(self) -> None: ...


open_guards: set[Guard] = set()


def catch_signals() -> None:
    """Puts the lights ahead of whatever each ending signal does now, and of Windows' log-off.

    Only the main thread can catch signals. A guard calls this when made, so a program that makes its
    guards on another thread calls it once at the start.
    """
    call_at_logoff(_darken_and_close)
    if threading.current_thread() is not threading.main_thread():
        return
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        previous = signal.getsignal(number)
        # An ignored signal ends nothing, and KeyboardInterrupt leaves through atexit.
        harmless = previous in (signal.SIG_IGN, signal.default_int_handler, None)
        if not harmless and not isinstance(previous, _DarkenFirst):
            signal.signal(number, _DarkenFirst(previous if callable(previous) else None))


def switch_all_off() -> None:
    """Returns once every light is off or has failed, or after a few seconds."""
    wait([guard.off() for guard in list(open_guards)], _OFF_TIMEOUT_S)


class _DarkenFirst:
    def __init__(self, previous: Callable[[int, FrameType | None], object] | None) -> None:
        self._previous = previous

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._previous:
            switch_all_off()
            self._previous(number, frame)
        else:
            _close_all()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


@atexit.register
def _close_all() -> None:
    for guard in list(open_guards):
        guard.close()


def _darken_and_close() -> None:
    """Blocks until the lights are off, since Windows ends the program as soon as its handlers return."""
    switch_all_off()
    _close_all()


def _on_console_event(event: int) -> bool:
    if event in _CONSOLE_ENDINGS:
        _darken_and_close()
    return False


if sys.platform == "win32":
    # Python's SIGBREAK handler only sets a flag and returns. Windows calls the newest handler first.
    _console_handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_on_console_event)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(_console_handler, True)
