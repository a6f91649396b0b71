"""What the guard knows of its light, as a snapshot."""

from dataclasses import dataclass
from enum import StrEnum


class LightState(StrEnum):
    CONNECTING = "connecting"
    READY = "ready"
    FAULT = "fault"
    CLOSED = "closed"


@dataclass(frozen=True)
class LightStatus:
    name: str
    max_percent: float
    manual: bool
    """A person turns the knob, so `on` and `percent` are only what `message` asks of them."""
    state: LightState = LightState.CONNECTING
    on: bool = False
    percent: float = 0
    """The level when on. It is kept while the light is off."""
    verified: bool = False
    """Whether the device itself reported `on` and `percent`."""
    message: str = ""
    """A sentence for people: a fault, the idle warning, or what to do with a manual light."""
    idle_off_in_s: float | None = None
    """The time left, while the idle warning shows."""
    generation: int = 0
    """A count that rises at each change of light."""
    channel: str | None = None
    """The controller's channel, and so the wavelength, that is driven. None if it has no channels."""
    channels: tuple[str, ...] = ()
    """The channels that `LightGuard.choose_channel` can switch between."""
