"""The rig file's [light] table: one model for each driver. Titles and descriptions are for forms."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
)

LEVEL_PLACEHOLDER = "{level}"


def _one_line(command: str) -> str:
    if not (command.isascii() and command.isprintable()):
        raise ValueError("use one line of plain ASCII, and leave its ending to line_ending")
    return command


def _driver_in_any_case(table: object) -> object:
    if isinstance(table, dict) and isinstance(driver := table.get("driver"), str):
        return table | {"driver": driver.strip().lower()}
    return table


_CAPITALS = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
Address = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]
Command = Annotated[str, StringConstraints(max_length=200), AfterValidator(_one_line)]
# As text, `true` is refused instead of counting as 1.
Number = Annotated[float, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
IdleLimit = Annotated[
    Number,
    Field(ge=0, title="Idle limit, s", description="Switch off after this long unused. 0 means never."),
]


class _Guarded(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: ClassVar[str]
    start_percent: ClassVar[float] = 0
    """The level to ask for once connected. Only a light that shines on nothing real starts by itself."""

    max_percent: Number = Field(
        default=100, ge=1, le=100, title="Power cap, %", description="No level above this is ever set."
    )
    idle_limit_s: IdleLimit = 600


class _OnSerialPort(_Guarded):
    port: Address = Field(title="Port", description="Such as COM3 or /dev/ttyUSB0.")


class ManualSettings(_Guarded):
    title = "Manual (turn the knob)"
    driver: Literal["manual"] = "manual"
    idle_limit_s: IdleLimit = 0


class SimulatedSettings(_Guarded):
    title = "Simulated LED"
    start_percent = 50
    driver: Literal["simulated"] = "simulated"
    idle_limit_s: IdleLimit = 0


class Dc2200Settings(_Guarded):
    title = "Thorlabs DC2200"
    driver: Literal["dc2200"] = "dc2200"
    port: Address = Field(
        title="VISA resource", description="Such as USB0::0x1313::0x80C8::M00123456::INSTR."
    )
    channel: int = Field(default=1, ge=1, le=2, title="Socket", description="LED1 or LED2 on the back.")
    visa_library: str = Field(default="", title="VISA library", description="Empty lets PyVISA choose.")

    @field_validator("port")
    @classmethod
    def _usb_only(cls, port: str) -> str:
        if not port.upper().startswith("USB"):
            raise ValueError("give the USB resource name, such as USB0::0x1313::0x80C8::M00123456::INSTR")
        return port


class Dc4100Settings(_OnSerialPort):
    title = "Thorlabs DC4100 or DC4104"
    driver: Literal["dc4100"] = "dc4100"
    channel: int = Field(default=1, ge=1, le=4, title="Channel", description="As on the display, from 1.")


class CoolLedSettings(_OnSerialPort):
    title = "CoolLED pE"
    driver: Literal["coolled"] = "coolled"
    channel: Annotated[Literal["A", "B", "C", "D"], _CAPITALS] = Field(default="A", title="Channel")


class MightexSettings(_OnSerialPort):
    title = "Mightex SLC"
    driver: Literal["mightex"] = "mightex"
    channel: int = Field(default=1, ge=1, le=32, title="Channel")
    max_current_ma: Number = Field(
        ge=1, le=3500, title="LED rating, mA", description="The current at 100%, from the LED's data sheet."
    )


class SerialSettings(_OnSerialPort):
    title = "Other serial controller"
    driver: Literal["serial"] = "serial"
    baud: int = Field(default=9600, ge=50, le=4_000_000, title="Baud rate")
    line_ending: Annotated[Literal["LF", "CR", "CRLF", "LFCR"], _CAPITALS] = Field(
        default="LF", title="Line ending"
    )
    on_command: Command = Field(min_length=1, title="On command")
    off_command: Command = Field(min_length=1, title="Off command")
    level_command: Command = Field(title="Level command", description="With {level} where the number goes.")
    full_scale: float = Field(default=100, ge=1, title="Full scale", description="The number that is 100%.")
    decimals: int = Field(default=0, ge=0, le=6, title="Decimal places")
    width: int = Field(
        default=0, ge=0, le=12, title="Width", description="Pad the number with zeros to this."
    )
    acknowledgement: Command = Field(
        default="", title="Acknowledgement", description="How the reply to each command starts, if any."
    )
    level_query: Command = Field(default="", title="Level query", description="Its reply ends in the level.")
    state_query: Command = Field(
        default="", title="State query", description="Its reply ends in 1, 0, ON or OFF."
    )
    identity_query: Command = Field(default="", title="Identity query", description="Sent before all else.")
    identity: Command = Field(default="", title="Identity", description="Text that its reply must contain.")
    startup_s: float = Field(
        default=0, ge=0, le=3, title="Start-up, s", description="For boards that restart when the port opens."
    )

    @field_validator("level_command")
    @classmethod
    def _has_placeholder(cls, command: str) -> str:
        if LEVEL_PLACEHOLDER not in command:
            raise ValueError(f"put {LEVEL_PLACEHOLDER} where the number goes")
        return command


AnyLightSettings = (
    ManualSettings
    | SimulatedSettings
    | Dc2200Settings
    | Dc4100Settings
    | CoolLedSettings
    | MightexSettings
    | SerialSettings
)
LightSettings = Annotated[
    AnyLightSettings, Field(discriminator="driver"), BeforeValidator(_driver_in_any_case)
]
LIGHT_SETTINGS: dict[str, type[AnyLightSettings]] = {
    model.model_fields["driver"].default: model for model in get_args(AnyLightSettings)
}
