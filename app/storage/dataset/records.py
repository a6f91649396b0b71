"""The JSON records of a dataset. Fields that a later release adds without a new version are ignored."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from uncomb.app.storage.documents import read_json
from uncomb.drivers.camera import CameraSettings
from uncomb.drivers.stage import StageCoordinates
from uncomb.models.arrays import Image, Mask
from uncomb.models.errors import UncombError
from uncomb.models.registration.geometry import Registration, warp

FORMAT_VERSION = 2

Role = Literal["fb", "gt"]
ROLES: tuple[Role, Role] = ("fb", "gt")
Split = Literal["train", "validation", "test"]
PlacementSource = Literal["measured", "inherited", "given"]
"""A registration is measured on its region, inherited from the sign-off or others, or given on import."""
Identifier = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
_Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class DatasetError(UncombError):
    """A dataset that cannot be opened, read or written."""


class NewerDatasetError(DatasetError):
    """A dataset that was written in a format version that this release does not know."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Document(Record):
    """A record with a file to itself."""

    version: int = FORMAT_VERSION
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()


class DatasetHeader(Document):
    format: Literal["uncomb-dataset"]
    goal: int | None = None
    """How many regions the operator means to collect."""


class Sample(Record):
    """What the operator says about a region."""

    sample_type: str = ""
    slide: str = ""
    operator: str = ""
    notes: str = ""
    label: str | None = None
    """A class, such as a diagnosis, for training that uses one."""


class Exposure(Record):
    """How a frame was taken. An imported frame has little or none of this."""

    white_level: int | None = None
    time: datetime | None = None
    frame_id: int | None = None
    settings: CameraSettings | None = None
    """The settings as read back from the camera."""
    source: str | None = None
    """The name of the file that it was imported from."""
    um_per_px: float | None = None
    """The side of one of the frame's own pixels at the sample, if the rig's scale was known."""


class StoredFrame(Exposure):
    sha256: str
    """The checksum of the whole file."""
    shape: tuple[int, ...]


class PairRecord(Record):
    level: Annotated[int, Field(ge=0)]
    light_percent: float | None = None
    """The controller's read-back or, for a manual light, the measured share of its brightest level."""
    fb: StoredFrame
    gt: StoredFrame

    def frame(self, role: Role) -> StoredFrame:
        return self.fb if role == "fb" else self.gt


class Placement(Record):
    """Where the GT lies on the FB grid."""

    gt_to_fb: tuple[_Row, _Row]
    source: PlacementSource
    uncertainty_px: float | None = None
    residual_px: float | None = None
    """What the warp leaves, as from distortion."""
    drift_px: float | None = None
    """The worst disagreement with the registration that was in force."""

    @classmethod
    def of(cls, registration: Registration, source: PlacementSource, drift_px: float | None = None) -> Self:
        return cls(
            gt_to_fb=registration.gt_to_fb,
            source=source,
            uncertainty_px=registration.uncertainty_px,
            residual_px=registration.residual_px,
            drift_px=drift_px,
        )

    def warp(self, gt: Image, fb_shape: tuple[int, ...]) -> tuple[Image, Mask]:
        """Returns the GT on the FB grid, in its own type, and where it is valid."""
        if self.source == "given":
            return gt, np.ones(gt.shape[:2], np.bool_)
        return warp(gt, np.array(self.gt_to_fb), (fb_shape[0], fb_shape[1]))


IN_PLACE = Placement(gt_to_fb=((1, 0, 0), (0, 1, 0)), source="given")


class Override(Record):
    """A check that failed, and that the operator chose to pass over."""

    check: str
    finding: str
    reason: str


class StagePlace(Record):
    """Where the simulated stage stood."""

    specimen: str
    index: int


class ScanPlace(Record):
    """Where a scan took a region."""

    scan: Identifier
    field: int
    """The field's place in the order of the scan, from 0."""
    position: StageCoordinates


class Region(Document):
    number: int
    """The region's number, which counts from 1 and is never used again, even after an undo."""
    id: Identifier
    """A digest of its pixels, so it is the same in a copy or a second import."""
    name: str
    sample: Sample
    setup: Identifier
    simulated: bool
    stage: StagePlace | None = None
    scan: ScanPlace | None = None
    placement: Placement
    overrides: tuple[Override, ...] = ()
    region_split: Split
    slide_split: Split
    pairs: Annotated[tuple[PairRecord, ...], Field(min_length=1)]

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(pair.level for pair in self.pairs)

    def pair(self, level: int) -> PairRecord:
        if level not in self.levels:
            raise DatasetError(f"Region {self.name} has no level {level}: choose one of {self.levels}.")
        return self.pairs[self.levels.index(level)]


class LockedCamera(Record):
    model: str
    serial: str
    settings: CameraSettings
    white_level: int


class Lighting(Record):
    """What stays locked while regions are collected."""

    light: str
    percents: tuple[float, ...]
    """The light levels, dimmest first. For a manual light these are shares of the brightest level."""
    manual: bool
    fb: LockedCamera
    gt: LockedCamera
    dark_field: bool = False
    """Whether an empty field is dark, as in fluorescence."""
    channel: str | None = None
    """The controller's channel, and so the wavelength, that was lit, if it has channels."""


SetupFile = Literal["bundle.npz", "fb_dark.ome.tif", "fb_flat.ome.tif", "gt_dark.ome.tif", "gt_flat.ome.tif"]


class Setup(Document):
    """The calibration and settings that a run of regions shares."""

    id: Identifier
    simulated: bool
    calibration: str | None
    """The bundle's fingerprint, if there is one."""
    lighting: Lighting | None
    """The locked settings, or None for an import."""
    files: dict[SetupFile, str]
    """Each file's SHA-256."""


class ScanGrid(Record):
    """Fields in rows, taken back and forth, from a corner toward higher x and y."""

    columns: Annotated[int, Field(ge=1)]
    rows: Annotated[int, Field(ge=1)]
    step_um: Annotated[FiniteFloat, Field(gt=0)]
    corner: StageCoordinates

    @property
    def fields(self) -> int:
        return self.columns * self.rows

    def position_of(self, field: int) -> StageCoordinates:
        row, along = divmod(field, self.columns)
        column = self.columns - 1 - along if row % 2 else along
        return StageCoordinates(
            self.corner.x_um + column * self.step_um, self.corner.y_um + row * self.step_um
        )


class SlideScan(Document):
    """The newest scan, and how far it has got."""

    id: Identifier
    grid: ScanGrid
    sample: Sample
    setup: Identifier
    goal: int | None = None
    """The number of regions at which it ends, if its grid lasts."""
    next_field: int = 0
    empty: int = 0
    failed: int = 0
    """The numbers of fields that were passed over as empty, and for failing a check."""


Kind = TypeVar("Kind", bound=Document)


def read_document(kind: type[Kind], path: Path) -> Kind:
    return read_json(path, FORMAT_VERSION, kind.model_validate, DatasetError, newer=NewerDatasetError)
