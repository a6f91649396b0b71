"""What a clip says about itself and its frames, and where it keeps that."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from uncomb.drivers.camera import CameraSettings, Frame
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.models import Bundle

FORMAT_VERSION = 2
HEADER = "clip.json"
INDEX = "frames.jsonl"
SEEN = "seen.tif"
MOSAIC = "mosaic.tif"
LONGEST_UNSYNCED_S = 5.0
"""A recording stops when the disk is this far behind, so no frame before that can be torn by a power cut."""

Kind = Literal["recording", "recent", "snapshot", "mosaic"]


class ClipError(UncombError):
    """A clip that cannot be written or read."""


@dataclass(frozen=True)
class ClipHeader:
    """The content of clip.json. The fields with defaults are missing from version 1."""

    id: str
    kind: Kind
    started: datetime
    """When the first frame arrived, in local time with its offset."""
    source: Literal["live", "replay", "simulated"]
    camera: str
    shape: tuple[int, ...]
    dtype: Literal["uint8", "uint16"]
    white_level: int
    software: str
    case: str | None
    """The case's id. Nothing else about the patient is in a clip."""
    lossy: bool = False
    """Whether the frames had been through lossy compression, as those of a replayed video may have."""
    seen: dict[str, Any] | None = None
    """The provenance and warnings of a snapshot's or a mosaic's picture, from `Restored.to_record`."""
    codec: Literal["raw", "zstd"] = "raw"
    """How each frame's pixels are stored."""
    is_white_guessed: bool = False
    """Whether `white_level` is only a guess for a replayed file, so that pictures may exceed it."""

    @property
    def stated_white_level(self) -> int | None:
        return None if self.is_white_guessed else self.white_level

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * (1 if self.dtype == "uint8" else 2)


@dataclass(frozen=True)
class View:
    """How a picture is made from raw frames."""

    method: str
    """A method's name, a model file's name, or "plain smoothing"."""
    model: str | None = None
    """The SHA-256 of a network's file."""
    fuse: int = 1
    """The most frames that one picture draws on."""


@dataclass(frozen=True)
class Conditions:
    """The settings under which a frame was taken and shown."""

    camera: CameraSettings
    light_percent: float | None
    """The light's level, or None for a light that is set by hand."""
    calibration: str | None
    """The bundle's fingerprint."""
    um_per_px: float | None
    view: View
    fusion_version: int | None = None
    """Which fusion method Live used, if it fused. Version 1 lacks it, and used the first."""
    light_channel: str | None = None
    """The controller's channel, and so the wavelength, if it has channels."""


@dataclass(frozen=True, eq=False)
class FrameRecord:
    """A frame on its way into a clip, with the calibration and the model that its conditions name."""

    frame: Frame
    conditions: Conditions
    bundle: "Bundle | None"
    model: bytes | None = field(repr=False)


def is_clip(folder: Path) -> bool:
    return (folder / HEADER).is_file()


def pixels_path(folder: Path, header: ClipHeader) -> Path:
    return folder / ("frames.raw" if header.codec == "raw" else "frames.bin")


def calibration_path(folder: Path, fingerprint: str) -> Path:
    return folder / f"calibration-{fingerprint}.npz"


def model_path(folder: Path, digest: str) -> Path:
    return folder / f"model-{digest[:16]}.safetensors"


def frames_lost(last_id: int, next_id: int) -> int:
    """Counts the frames that the camera lost between two ids. Ids start again when its settings change."""
    return max(0, next_id - last_id - 1)
