"""Collects Python's cyclic garbage in small steps, on the GUI thread alone.

Left to itself, the collector stops every thread for a tenth of a second once numba or torch is loaded, and
may destroy a Qt object on a worker's thread.
"""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

_TICK_MS = 100
_TICKS_TO_FULL = 50
_SURGE_BLOCKS = 100_000


class GarbageCollector(QTimer):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ticks = self._frozen_blocks = 0
        gc.disable()
        self.timeout.connect(self._collect)
        self.start(_TICK_MS)

    def _collect(self) -> None:
        self._ticks += 1
        # A new height is a library or a compiled kernel, which live for good: no collection need visit them.
        if (blocks := sys.getallocatedblocks()) > self._frozen_blocks + _SURGE_BLOCKS:
            self._frozen_blocks = blocks
            gc.freeze()
        gc.collect(1 if self._ticks % _TICKS_TO_FULL else 2)
