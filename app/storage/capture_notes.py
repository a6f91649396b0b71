"""What the clinician adds to a capture. It lies in the clip's folder, so it moves and goes with the clip."""

import math
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from uncomb.app.storage.cases import CaseError, tidy_text, write_private_json
from uncomb.app.storage.documents import read_json

FORMAT_VERSION = 1
NOTES = "notes.json"
LONGEST_TEXTS = {"site": 64, "finding": 1000, "biopsy": 64}
"""The most characters in each field. DICOM holds a site or a specimen's number in 64."""
_SAVING = threading.Lock()


@dataclass(frozen=True)
class SavedDistance:
    """A distance measured on one frame. Its ends are (x, y) in the pixels of the restored picture."""

    frame: int
    """The frame's index, counted from 0."""
    start: tuple[float, float]
    end: tuple[float, float]

    def text(self, um_per_px: float | None) -> str:
        """Returns the length with its unit, given the frame's scale, or in pixels if that is None."""
        return f"{math.dist(self.start, self.end) * (um_per_px or 1):,.1f} {'µm' if um_per_px else 'px'}"


@dataclass(frozen=True)
class CaptureNotes:
    """A capture's notes. The three texts are typed freely, so they may name a patient and have no repr."""

    site: str = field(default="", repr=False)
    finding: str = field(default="", repr=False)
    biopsy: str = field(default="", repr=False)
    """The biopsy's number."""
    key_frame: int | None = None
    """The index of the frame that is marked as a key image, or None if the capture is not marked."""
    measurements: tuple[SavedDistance, ...] = ()
    in_frame: int | None = None
    """The index of the first frame to export, or None for the clip's first."""
    out_frame: int | None = None
    """The index of the last frame to export, or None for the clip's last."""

    def trimmed(self, frames: int) -> range:
        """Returns the indices from the in point to the out point in a clip of `frames`: at least one."""
        first = min(self.in_frame or 0, frames - 1)
        last = frames - 1 if self.out_frame is None else min(self.out_frame, frames - 1)
        return range(first, max(first, last) + 1)

    def with_in_point(self, frame: int) -> "CaptureNotes":
        """Sets the in point, or clears it if it is at `frame` already. An out point before it is cleared."""
        out_frame = None if self.out_frame is None or self.out_frame < frame else self.out_frame
        return replace(self, in_frame=None if frame == self.in_frame else frame, out_frame=out_frame)

    def with_out_point(self, frame: int) -> "CaptureNotes":
        """Sets the out point, or clears it if it is at `frame` already. An in point after it is cleared."""
        in_frame = None if self.in_frame is None or self.in_frame > frame else self.in_frame
        return replace(self, in_frame=in_frame, out_frame=None if frame == self.out_frame else frame)

    def measured_on(self, frame: int) -> tuple[SavedDistance, ...]:
        return tuple(each for each in self.measurements if each.frame == frame)


def read_notes(clip: Path) -> CaptureNotes:
    """Reads the notes in a clip's folder, which are empty if it has none."""
    path = clip / NOTES
    if not path.is_file():
        return CaptureNotes()
    return read_json(path, FORMAT_VERSION, _parse, CaseError, "restore it from a copy, or delete it")


def update_notes(clip: Path, change: Callable[[CaptureNotes], CaptureNotes]) -> CaptureNotes:
    """Applies `change` to the notes as they are on disk, saves them and returns them."""
    with _SAVING:
        if not clip.is_dir():
            raise CaseError("The capture has been moved or deleted: choose it again.")
        notes = _parse(asdict(change(read_notes(clip))))
        write_private_json(clip / NOTES, {"version": FORMAT_VERSION} | asdict(notes))
    return notes


def _parse(stored: dict[str, Any]) -> CaptureNotes:
    texts = {name: tidy_text(stored[name]) for name in LONGEST_TEXTS}
    for name, text in texts.items():
        if len(text) > LONGEST_TEXTS[name]:
            raise CaseError(f"The {name} is too long: shorten it to {LONGEST_TEXTS[name]:,} characters.")
    frames = {
        name: None if stored[name] is None else _index(stored[name])
        for name in ("key_frame", "in_frame", "out_frame")
    }
    measurements = tuple(
        SavedDistance(_index(each["frame"]), _point(each["start"]), _point(each["end"]))
        for each in stored["measurements"]
    )
    fields: dict[str, Any] = texts | frames
    return CaptureNotes(**fields, measurements=measurements)


def _index(stored: object) -> int:
    if not isinstance(stored, int) or stored < 0:
        raise ValueError("not a frame's index")
    return stored


def _point(stored: list[float]) -> tuple[float, float]:
    x, y = map(float, stored)
    if not math.isfinite(x + y):
        raise ValueError("not a point")
    return x, y
