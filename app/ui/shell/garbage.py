"""Collects Python's cyclic garbage on the GUI thread alone, and returns freed memory to the system.

Python's own collector runs on whichever thread allocates, and Qt crashes if a worker destroys a widget.
"""

import ctypes
import gc
import sys
import threading
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_YOUNG_EVERY_MS = 100
_FULL_EVERY_MS = 300_000
"""A full collection stops every thread for 0.1 to 0.25 s once torch and numba are loaded, so it is rare."""
_TRIM_EVERY_MS = 30_000
"""The next fused frame has to fault its memory in again, which makes it late."""
# glibc keeps the most that each thread ever held, which over a day of recordings adds up to gigabytes.
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_TRIM = getattr(_LIBC, "malloc_trim", None)
_M_ARENA_MAX = -8


def trim_heap() -> None:
    """Returns freed memory to the system, where the allocator is glibc's."""
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))


class GarbageCollector(QObject):
    """Takes over from Python's own collector. Keep large objects out of cycles, which go late."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        gc.disable()
        self._every(_YOUNG_EVERY_MS, lambda: gc.collect(1))
        self._every(_FULL_EVERY_MS, gc.collect)
        if _LIBC and _TRIM:
            _LIBC.mallopt(_M_ARENA_MAX, 1)  # Trimming leaves the top of every other arena as it is.
            self._every(_TRIM_EVERY_MS, lambda: threading.Thread(target=trim_heap).start())

    def _every(self, interval_ms: int, step: Callable[[], object]) -> None:
        timer = QTimer(self, interval=interval_ms)
        timer.timeout.connect(step)
        timer.start()
