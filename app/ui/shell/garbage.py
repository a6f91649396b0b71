"""Collects Python's cyclic garbage in small steps, on the GUI thread alone.

Left to itself, the collector stops every thread for a tenth of a second once numba or torch is loaded, and
may destroy a Qt object on a worker's thread.
"""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

_TICK_MS = 100
_TICKS_TO_FULL = 50
_LIBRARY_MODULES = 20


class GarbageCollector(QTimer):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ticks = self._modules = 0
        gc.disable()
        self.timeout.connect(self._collect)
        self.start(_TICK_MS)

    def _collect(self) -> None:
        self._ticks += 1
        # A library's objects live for good, so no collection need visit them.
        if len(sys.modules) > self._modules + _LIBRARY_MODULES:
            self._modules = len(sys.modules)
            gc.freeze()
        gc.collect(1 if self._ticks % _TICKS_TO_FULL else 2)
