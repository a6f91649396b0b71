"""Collects Python's cyclic garbage in small steps, on the GUI thread alone, and gives freed memory back.

Left to itself, the collector stops every thread for a tenth of a second once numba or torch is loaded, and
may destroy a Qt object on a worker's thread.
"""

import ctypes
import gc
import sys
import threading

from PySide6.QtCore import QObject, QTimer

_TICK_MS = 100
_TICKS_TO_FULL = 50
_SURGE_BLOCKS = 100_000
# glibc keeps the most that each thread ever held, which over a day of recordings adds up to gigabytes.
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_give_back = getattr(_LIBC, "malloc_trim", None)
_M_ARENA_MAX = -8


class GarbageCollector(QTimer):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ticks = self._frozen_blocks = 0
        gc.disable()
        if _LIBC and _give_back:
            _LIBC.mallopt(_M_ARENA_MAX, 1)  # Trimming leaves the top of every other arena as it is.
        self.timeout.connect(self._collect)
        self.start(_TICK_MS)

    def _collect(self) -> None:
        self._ticks += 1
        # A new height is a library or a compiled kernel, which live for good: no collection need visit them.
        if (blocks := sys.getallocatedblocks()) > self._frozen_blocks + _SURGE_BLOCKS:
            self._frozen_blocks = blocks
            gc.freeze()
        is_full = self._ticks % _TICKS_TO_FULL == 0
        gc.collect(2 if is_full else 1)
        if is_full and _give_back:
            threading.Thread(target=_give_back, args=(ctypes.c_size_t(0),), name="trim").start()
