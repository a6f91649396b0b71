"""What every light driver offers. The app reaches a light only through `lights.guard.LightGuard`."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class LightReading:
    on: bool
    percent: float
    """The level that the light gives when on, from 0 to 100."""
    verified: bool = True
    """Whether the device reported these values. Otherwise they are only those last requested."""


class Light(Protocol):
    """One channel of one controller, used by one thread. Every call is bounded, and raises `DeviceError`."""

    @property
    def name(self) -> str:
        """The name that people see, such as "CoolLED pE on COM3"."""

    @property
    def step_percent(self) -> float:
        """The finest change of level. It is final once the light is open."""

    def open(self) -> None:
        """Connects, checks the controller's identity and switches it off. It may follow `close`."""

    def set_percent(self, percent: float) -> None:
        """Sets a level that is a whole number of steps, and leaves the switch as it is."""

    def switch(self, on: bool) -> None: ...

    def read(self) -> LightReading:
        """Asks the device, and raises if it reports a fault."""

    def close(self) -> None:
        """Frees the port. It never raises, and is safe when the light is not open."""


@runtime_checkable
class MultiChannelLight(Light, Protocol):
    """A light whose controller knows each LED's own limit, so that its settings suit every channel."""

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that can be chosen, named as in a rig file. It is final once the light is open."""

    def choose_channel(self, channel: str) -> None:
        """Chooses the channel for the next `open`, without touching the device."""
