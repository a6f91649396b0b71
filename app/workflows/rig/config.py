"""What a rig file may say."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticKnownError

from uncomb.drivers.camera import CameraSettings, SensorRegion, Source, Trigger
from uncomb.drivers.lights.base_settings import Number
from uncomb.drivers.lights.registry import LightSettings
from uncomb.drivers.lights.settings import ManualSettings, SimulatedSettings
from uncomb.drivers.registry import CAMERA_DRIVERS
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.drivers.simulated.specimens import SpecimenName
from uncomb.drivers.stages.registry import SimulatedStageSettings, StageSettings


def _registered(name: object) -> object:
    if not isinstance(name, str) or name not in CAMERA_DRIVERS:
        *others, last = map(repr, CAMERA_DRIVERS)
        raise PydanticKnownError("literal_error", {"expected": f"{', '.join(others)} or {last}"})
    return name


def _beside_rig_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


RigPath = Annotated[Path, AfterValidator(_beside_rig_file)]
Positive = Annotated[Number, Field(gt=0)]
_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )


class CameraConfig(_Table):
    driver: Annotated[str, BeforeValidator(_registered), _ANY_CASE]
    serial: str | None = None
    producer: RigPath | None = None
    path: RigPath | None = None
    flat: RigPath | None = None
    dark: RigPath | None = None
    bundle: RigPath | None = None
    white_level: Annotated[int, Field(gt=0, le=65535)] | None = None

    exposure_ms: Positive | None = None
    gain: Number | None = None
    frame_rate_hz: Positive | None = None
    region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    binning: PositiveInt = 1
    pixel_format: str | None = None
    trigger: Annotated[Trigger, _ANY_CASE] = "free"
    trigger_line: str = "Line1"
    bandwidth_mb_s: Positive | None = None
    features: dict[str, bool | int | float | str] | None = None
    """Other GenICam features, by name."""

    @model_validator(mode="after")
    def _fits_driver(self) -> Self:
        driver = CAMERA_DRIVERS[self.driver]
        for key in driver.required:
            if not getattr(self, key):
                raise ValueError(f'has no {key}, which the {self.driver} driver needs: add {key} = "..."')
        # A serial may stay behind when a camera is swapped for a replay or the simulator.
        allowed = {"driver", "serial", *driver.keys, *(field.name for field in fields(CameraSettings))}
        for key, value in self:
            if value is not None and key not in allowed:
                raise ValueError(f"has {key}, which the {self.driver} driver does not take: remove it")
        return self

    @property
    def source(self) -> Source:
        return CAMERA_DRIVERS[self.driver].source

    @property
    def driver_arguments(self) -> dict[str, object]:
        """The keywords for the driver's `make` and `is_emulated`."""
        return {key: getattr(self, key) for key in CAMERA_DRIVERS[self.driver].keys}

    @property
    def settings(self) -> CameraSettings:
        values = {field.name: getattr(self, field.name) for field in fields(CameraSettings)}
        values["region"] = self.region and SensorRegion(*self.region)
        return CameraSettings(**values)

    def is_same_device(self, other: "CameraConfig") -> bool:
        """Tells whether two tables name one camera. Either may leave its producer to be found."""
        producers = {camera.producer.name for camera in (self, other) if camera.producer}
        return (
            bool(self.serial)
            and (self.driver, self.serial) == (other.driver, other.serial)
            and len(producers) < 2
        )

    def with_settings(self, settings: CameraSettings) -> "CameraConfig":
        return CameraConfig.model_validate(dict(self) | asdict(settings))


class SimulatorConfig(_Table):
    specimen: Annotated[SpecimenName, _ANY_CASE] = "tissue"
    images: RigPath | None = None
    """A folder of slides, in place of the generated specimen."""
    seed: NonNegativeInt = 0


class RigConfig(_Table):
    fb_camera: CameraConfig
    gt_camera: CameraConfig | None = None
    light: LightSettings = ManualSettings()
    stage: StageSettings | None = None
    simulator: SimulatorConfig = SimulatorConfig()
    simulated_probe: ProbeSettings = ProbeSettings()

    @model_validator(mode="after")
    def _devices_fit(self) -> Self:
        if self.gt_camera and self.gt_camera.is_same_device(self.fb_camera):
            raise ValueError("fb_camera and gt_camera have the same serial: give each role its own camera")
        if self.light.driver == "simulated" and self.source != "simulated":
            raise ValueError('a simulated light needs a simulated camera: set light.driver to "manual"')
        if self.has_simulated_stage and self.source != "simulated":
            raise ValueError("a simulated stage needs a simulated camera: remove [stage]")
        return self

    @property
    def has_simulated_stage(self) -> bool:
        return isinstance(self.stage, SimulatedStageSettings)

    @property
    def cameras(self) -> dict[str, CameraConfig]:
        return {"fb_camera": self.fb_camera} | ({"gt_camera": self.gt_camera} if self.gt_camera else {})

    @property
    def source(self) -> Source:
        """The source by the drivers alone. Label pictures by `Rig.source`, which also knows an emulator."""
        sources = {camera.source for camera in self.cameras.values()}
        return "simulated" if "simulated" in sources else "replay" if "replay" in sources else "live"

    def without_gt(self) -> "RigConfig":
        """Returns the rig without its GT camera, unless a simulated light or stage depends on that."""
        needed = (
            self.light.driver == "simulated" or self.has_simulated_stage
        ) and self.fb_camera.driver != "simulated"
        return self if needed else self.model_copy(update={"gt_camera": None})


SIMULATED = RigConfig(
    fb_camera=CameraConfig(driver="simulated"),
    gt_camera=CameraConfig(driver="simulated"),
    light=SimulatedSettings(),
    stage=SimulatedStageSettings(),
)
