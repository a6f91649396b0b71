"""The simulated LED."""

import time

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import LightReading

_HISTORY = 64


class SimulatedLight:
    """A simulated LED. Set `broken` to make it go dark and report a fault."""

    name = "Simulated LED"
    step_percent = 0.1

    def __init__(self) -> None:
        self._on, self._percent, self._broken = False, 0.0, False
        self._history: tuple[tuple[float, float], ...] = ()

    @property
    def broken(self) -> bool:
        return self._broken

    @broken.setter
    def broken(self, broken: bool) -> None:
        self._broken = broken
        self._on = self._on and not broken
        self._record()

    def output_at(self, time_s: float) -> float:
        """Returns the output at a time, from 0 to 1, so that an earlier exposure shows the old light."""
        return next((output for since_s, output in reversed(self._history) if since_s <= time_s), 0)

    def open(self) -> None:
        self.switch(False)

    def set_percent(self, percent: float) -> None:
        self._check()
        self._percent = percent
        self._record()

    def switch(self, on: bool) -> None:
        self._check()
        self._on = on
        self._record()

    def read(self) -> LightReading:
        self._check()
        return LightReading(self._on, self._percent)

    def close(self) -> None:
        """Does nothing, as there is no port to free."""

    def _check(self) -> None:
        if self._broken:
            raise DeviceError("The simulated LED has failed: clear the fault in the simulator's controls.")

    def _record(self) -> None:
        output = self._percent / 100 if self._on and not self._broken else 0
        self._history = (*self._history[-_HISTORY:], (time.perf_counter(), output))
