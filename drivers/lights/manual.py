"""A light that a person adjusts. It only remembers what was asked of them."""

from dataclasses import replace

from uncomb.drivers.light import LightReading


class ManualLight:
    name = "Manual light"
    step_percent = 1.0

    def __init__(self) -> None:
        self._asked = LightReading(on=False, percent=0, verified=False)

    def open(self) -> None:
        self.switch(False)

    def set_percent(self, percent: float) -> None:
        self._asked = replace(self._asked, percent=percent)

    def switch(self, on: bool) -> None:
        self._asked = replace(self._asked, on=on)

    def read(self) -> LightReading:
        return self._asked

    def close(self) -> None:
        """Does nothing, as there is no port to free."""


def instruction(asked: LightReading) -> str:
    return f"Turn the light's knob to {asked.percent:g}%." if asked.on else "Switch the light off by hand."
