"""What every camera driver offers. Times are seconds on `time.perf_counter`."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from uncomb.drivers.errors import DeviceError
from uncomb.models.arrays import Image

Trigger = Literal["free", "software", "hardware"]
Source = Literal["live", "replay", "simulated"]
DEFAULT_RATE_HZ = 30.0
"""The rate for a replay or a software trigger that is given none."""
BUFFERS = 32
"""The most frames that a driver holds for a caller who is late."""
BUFFER_BYTES = 256 << 20


def buffers_for(frame_bytes: int) -> int:
    """Returns fewer than BUFFERS where frames are large."""
    return min(max(BUFFER_BYTES // frame_bytes, 4), BUFFERS)


class SensorRegion(NamedTuple):
    """The part of the sensor that is read, in binned pixels."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class CameraSettings:
    """A camera's settings. None leaves the choice to the camera or, in a read-back, means no such control."""

    exposure_ms: float | None = None
    gain: float | None = None
    """The gain in the camera's own unit, which `Limits.unit` names."""
    frame_rate_hz: float | None = None
    region: SensorRegion | None = None
    """The part to read. None asks for the whole sensor, and a read-back always has one."""
    binning: int = 1
    pixel_format: str | None = None
    """A GenICam name, such as Mono8 or BayerRG12p. A read-back always has one."""
    trigger: Trigger = "free"
    trigger_line: str = "Line1"
    bandwidth_mb_s: float | None = None
    """A cap on the link, for cameras that share a USB controller or a network port."""


@dataclass(frozen=True)
class Limits:
    low: float
    high: float
    unit: str = ""

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class CameraInfo:
    """A camera as it is now configured. Every value is read back from the device."""

    model: str
    serial: str
    settings: CameraSettings
    white_level: int
    sensor_size: tuple[int, int]
    """The (width, height) of the largest region at this binning."""
    limits: Mapping[str, Limits] = field(default_factory=dict)
    """The range of each number that can be set, by the name of its CameraSettings field."""
    pixel_formats: tuple[str, ...] = ()
    triggers: tuple[Trigger, ...] = ("free",)
    trigger_lines: tuple[str, ...] = ()
    can_crop: bool = True
    mirrored: tuple[bool, bool] = (False, False)
    """Whether the camera flips its frames along x and along y."""
    resampling: tuple[str, ...] = ()
    """Each other feature that now moves pixels, with its value, such as "DecimationVertical=2"."""
    emulated: bool = False
    """A vendor's library makes up the frames."""
    lossy: bool = False
    """Whether the frames have been through lossy compression."""
    frames_in_flight: int = 2
    """How many frames may have begun their exposure while `grab` still has nothing to return.

    0 promises instead that no frame's `time_s` is later than its true start.
    """
    notes: tuple[str, ...] = ()
    """A sentence for each setting that the camera refused. `settings` holds what it has instead."""
    problems: tuple[str, ...] = ()
    """A sentence, with a remedy, for each feature that spoils the frames and could not be turned off."""
    is_white_guessed: bool = False
    """Whether `white_level` is only a guess, as for a replayed file that states none."""

    @property
    def stated_white_level(self) -> int | None:
        return None if self.is_white_guessed else self.white_level

    @property
    def summary(self) -> str:
        settings, region = self.settings, self.settings.region
        size = f"{region.width} x {region.height} " if region else ""
        exposure = f", {settings.exposure_ms:.4g} ms" if settings.exposure_ms else ""
        trigger = "free run" if settings.trigger == "free" else f"{settings.trigger} trigger"
        return f"{self.model} {self.serial}, {size}{settings.pixel_format}{exposure}, {trigger}"


@dataclass(frozen=True, eq=False)
class Frame:
    image: Image
    """The read-only pixels: (H, W) or (H, W, 3) RGB, in uint8 or right-aligned uint16."""
    id: int
    """A count that rises by one for each exposure since `start`, so a gap is a lost frame."""
    time_s: float
    """The best estimate of when the exposure began."""
    arrived_s: float = field(default_factory=time.perf_counter)

    # The camera's thread fills in the rest.
    white_level: int = 0
    """The camera's, unless the driver gives one for this frame."""
    settings: CameraSettings = CameraSettings()
    generation: int = 0
    """The frame was exposed wholly after the change of settings or light that has this number."""
    trigger_count: int | None = None
    """The software trigger's count, which is the same for the frames of both cameras."""
    stamp_s: float | None = None
    """The driver's timestamp, if it has one. It may date the exposure's end, and so follow `time_s`."""
    is_white_guessed: bool = False
    """Whether `white_level` is only a guess, which serves for display but must not clip a picture."""

    def __post_init__(self) -> None:
        self.image.flags.writeable = False

    @property
    def stated_white_level(self) -> int | None:
        return None if self.is_white_guessed else self.white_level


class IncompleteFrameError(DeviceError):
    """One frame arrived damaged. Its id is used up, and the stream goes on."""


class Camera(Protocol):
    """One thread makes every call: open, then rounds of configure, start, grab..., stop, then close.

    Making the object touches no device. Faults are DeviceErrors; after any but IncompleteFrameError
    the caller closes the camera and may open it again.
    """

    def open(self) -> None: ...

    def configure(self, settings: CameraSettings) -> CameraInfo:
        """Applies settings while stopped.

        It snaps numbers to the limits, and refuses a missing format or trigger.
        """

    def start(self) -> None:
        """Starts streaming. No frame exposed before this call is ever returned after it."""

    def trigger(self) -> None:
        """Begins one exposure, under the software trigger."""

    def grab(self, timeout_s: float) -> Frame | None:
        """Returns the oldest frame not yet returned, or None if none comes in time. Waits without the GIL."""

    def stop(self) -> None: ...

    def close(self) -> None:
        """Frees the device. It never raises, in any state."""


@dataclass(frozen=True)
class FoundCamera:
    """A camera that a driver's search found. `producer` is the path of its GenTL producer, if it has one."""

    driver: str
    serial: str
    model: str
    producer: str | None = None


@dataclass(frozen=True)
class CameraDriver:
    """All that the application knows of a driver. `drivers/registry.py` lists them.

    Attributes:
        name: The value of `driver` in a rig file.
        required: The keys that its table must have, besides the settings that every camera takes.
        optional: The other keys that its table may have.
        make: Builds the camera from those keys, given as keywords. It is None for the replay and the
            simulator, which the rig builds from files.
        find: Lists the cameras that are plugged in. It may yield an error for a part that failed, and go on.
        is_emulated: Tells from the same keywords, before connecting, whether a library makes up the frames.
        source: How its pictures are labelled.
    """

    name: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    make: Callable[..., Camera] | None = None
    find: Callable[[], Iterable[FoundCamera | DeviceError]] = tuple
    is_emulated: Callable[..., bool] = lambda **_: False
    source: Source = "live"

    @property
    def keys(self) -> tuple[str, ...]:
        return self.required + self.optional
