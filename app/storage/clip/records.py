"""What a clip says about itself and its frames, and where it keeps that."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from uncomb.drivers.camera import CameraSettings, Frame
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.models import Bundle

FORMAT_VERSION = 1
HEADER = "clip.json"
INDEX = "frames.jsonl"
PIXELS = "frames.raw"
SEEN = "seen.tif"
LONGEST_UNSYNCED_S = 5.0
"""A recording stops when the disk is this far behind, so no frame before that can be torn by a power cut."""

Kind = Literal["recording", "recent", "snapshot", "mosaic"]


class ClipError(UncombError):
    """A clip that cannot be written or read."""


@dataclass(frozen=True)
class ClipHeader:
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

    @property
    def can_invent(self) -> bool:
        """Only a network or fusion can show what this frame's cores did not see."""
        return bool(self.model) or self.fuse > 1


@dataclass(frozen=True)
class Conditions:
    camera: CameraSettings
    light_percent: float | None
    """None for a light that is set by hand."""
    calibration: str | None
    """The bundle's fingerprint."""
    um_per_px: float | None
    view: View


@dataclass(frozen=True, eq=False)
class FrameRecord:
    """A frame on its way into a clip, with the things that its conditions name."""

    frame: Frame
    conditions: Conditions
    bundle: "Bundle | None"
    model: bytes | None = field(repr=False)


def is_clip(folder: Path) -> bool:
    return (folder / HEADER).is_file()


def calibration_path(folder: Path, fingerprint: str) -> Path:
    return folder / f"calibration-{fingerprint}.npz"


def model_path(folder: Path, digest: str) -> Path:
    return folder / f"model-{digest[:16]}.safetensors"


def frames_lost(last_id: int, next_id: int) -> int:
    """By the camera, between two frames. Ids start again when its settings change."""
    return max(0, next_id - last_id - 1)
