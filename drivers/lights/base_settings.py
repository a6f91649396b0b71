"""What every driver's [light] table in a rig file has in common. Titles and descriptions are for forms."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from uncomb.drivers.errors import DeviceError
from uncomb.drivers.light import Light
from uncomb.drivers.lights.manual import ManualLight


def _one_line(command: str) -> str:
    if not (command.isascii() and command.isprintable()):
        raise ValueError("use one line of plain ASCII, and leave its ending to line_ending")
    return command


CAPITALS = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
Address = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Command = Annotated[str, StringConstraints(max_length=200), AfterValidator(_one_line)]
# As text, `true` is refused instead of counting as 1.
Number = Annotated[float, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
IdleLimit = Annotated[
    Number,
    Field(ge=0, title="Idle limit, s", description="Switch off after this long unused. 0 means never."),
]


class BaseLightSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: ClassVar[str]
    port_hint: ClassVar[str] = ""
    """Text, in lower case, that marks the description of a serial port as this controller's."""
    start_percent: ClassVar[float] = 0
    """The level to ask for once connected. Only a light that shines on nothing real starts by itself."""

    max_percent: Number = Field(
        default=100, ge=1, le=100, title="Power cap, %", description="No level above this is ever set."
    )
    idle_limit_s: IdleLimit = 600

    @abstractmethod
    def make(self) -> Light:
        """Builds the driver, without touching the device."""


class SerialPortSettings(BaseLightSettings):
    port: Address = Field(title="Port", description="Such as COM3 or /dev/ttyUSB0.")


class ManualSettings(BaseLightSettings):
    title = "Manual (turn the knob)"
    driver: Literal["manual"] = "manual"
    idle_limit_s: IdleLimit = 0

    def make(self) -> Light:
        return ManualLight()


class SimulatedSettings(BaseLightSettings):
    title = "Simulated LED"
    start_percent = 50
    driver: Literal["simulated"] = "simulated"
    idle_limit_s: IdleLimit = 0

    def make(self) -> Light:
        raise DeviceError('A simulated light needs a simulated camera: use the driver "manual".')
