"""What the pipeline returns. Whatever shows, stores or exports a picture takes the whole `Restored`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.models.bundle.pose import BundlePose
    from uncomb.models.registration.motion import Motion

Box = tuple[int, int, int, int]
"""The left, top, width and height of a part of the picture, in pixels."""


class WarningKind(StrEnum):
    """A reason to doubt a picture. The values are stored in files, so they never change."""

    DIFFERS = "differs"
    SATURATED = "saturated"
    DEFOCUSED = "defocused"
    COMPRESSED = "compressed"
    UNFIT = "unfit"
    DIRTY_TIP = "dirty_tip"

    @property
    def label(self) -> str:
        """The words that users see, on the screen and in every export."""
        return _LABELS[self]


_LABELS = {
    WarningKind.DIFFERS: "Differs from what was measured",
    WarningKind.SATURATED: "Too bright",
    WarningKind.DEFOCUSED: "Cores out of focus",
    WarningKind.COMPRESSED: "Lossy compression",
    WarningKind.UNFIT: "Calibration does not fit",
    WarningKind.DIRTY_TIP: "Clean the probe's tip",
}


@dataclass(frozen=True)
class PictureWarning:
    """A reason to doubt a picture, and where in the picture it applies."""

    kind: WarningKind
    boxes: tuple[Box, ...] = ()
    """The parts that it applies to. With none, it applies to the whole picture."""
    detail: str = ""
    """The cause and the remedy, in a sentence that names no file or person."""


@dataclass(frozen=True)
class Provenance:
    """How a picture was made, which after a fall-back is not how it was asked for."""

    method: str
    """A method's name, a model file's name, or "plain smoothing"."""
    model: str | None = None
    """The SHA-256 of the network's file, if there is one."""
    fuse: int = 1
    """The most frames that the picture could draw on."""
    frames_contributing: int = 1
    """How many frames it did draw on, on average over the field."""
    calibration: str | None = None
    """The fingerprint of the bundle's calibration."""
    device: str = "CPU"
    fallback_cause: str = ""
    """Why the chosen method or fusion was not used, in a sentence, or empty if it was."""
    fusion_version: int | None = None
    """Which fusion method made the picture, if it is fused."""
    self_calibrated: bool = False
    """Whether the calibration came from frames of a scene, and not from a flat."""
    replugged_deg: int | None = None
    """How far the probe had turned since its calibration, if it was found at another place or angle."""

    @property
    def can_invent(self) -> bool:
        """Whether the picture could show what its frame's cores did not see, as a network or fusion can."""
        return self.model is not None or self.fuse > 1


@dataclass(frozen=True, eq=False)
class Restored:
    """A picture, together with how it was made, the probe's motion and its warnings."""

    image: Image
    """The picture, on the calibration's pixel grid and of the frame's type."""
    provenance: Provenance
    warnings: tuple[PictureWarning, ...] = ()
    motion: "Motion | None" = None
    """The probe's motion over the tissue, if it was measured."""
    drift_px: tuple[float, float] = (0.0, 0.0)
    """How far the bundle lay from its calibration on the sensor, as (x, y)."""
    pose: "BundlePose | None" = None
    """Where the picture's pixels lie in the raw frame, if a calibration fitted it."""

    def warning(self, kind: WarningKind) -> PictureWarning | None:
        """Returns the picture's warning of this kind, or None."""
        return next((warning for warning in self.warnings if warning.kind is kind), None)

    def to_record(self) -> dict[str, Any]:
        """Returns the provenance and the warnings as plain JSON, the form in which every file stores them."""
        warnings = [
            {"kind": each.kind.value, "boxes": [list(box) for box in each.boxes], "detail": each.detail}
            for each in self.warnings
        ]
        return {**vars(self.provenance), "warnings": warnings}

    @classmethod
    def from_record(cls, image: Image, record: Mapping[str, Any]) -> "Restored":
        """Joins a stored picture to its record. Raises ValueError if `to_record` did not make that."""
        try:
            known = {field.name: record[field.name] for field in fields(Provenance) if field.name in record}
            warnings = tuple(
                PictureWarning(
                    WarningKind(each["kind"]),
                    tuple((int(x), int(y), int(width), int(height)) for x, y, width, height in each["boxes"]),
                    str(each["detail"]),
                )
                for each in record["warnings"]
            )
            return cls(image, Provenance(**known), warnings)
        except (KeyError, TypeError) as error:
            raise ValueError("This is not the record of a restored picture.") from error
