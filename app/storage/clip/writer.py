"""Writing a clip by appending, so that whatever reached the disk before a crash is a clip."""

import errno
import json
import os
import shutil
import time
import uuid
import zlib
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from importlib.metadata import version
from io import FileIO
from pathlib import Path
from typing import Literal

import numpy as np

from uncomb.app.storage.clip import records
from uncomb.app.storage.clip.codec import encode_frame
from uncomb.app.storage.clip.records import ClipError, ClipHeader, Conditions, FrameRecord, Kind
from uncomb.app.storage.durable import is_vacant
from uncomb.app.storage.images import NotedFrame, write_tiff
from uncomb.drivers.camera import Frame
from uncomb.models.atomic import atomic_path
from uncomb.models.restoration.restored import Restored

_SPARE_BYTES = 100 << 20
"""The space left free, so that the clip can be closed and the computer keeps working."""
_SPARE_SHARE = 0.05
"""The share left free instead on a disk so small that this is less."""
_LEAST_STEP_S = 1e-4
"""An estimate of a frame's time may be revised backwards, but players need times that rise."""


@dataclass(frozen=True)
class ClipOrigin:
    """Where a clip's frames come from. `ClipHeader` describes the fields."""

    kind: Kind
    source: Literal["live", "replay", "simulated"]
    camera: str
    case: str | None = None
    lossy: bool = False


def require_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        raise ClipError(f"{folder} already exists and is not empty: choose a new name for the clip.")


class ClipWriter:
    """Writes one clip. One thread adds frames, and another may `sync` meanwhile."""

    def __init__(
        self, folder: Path, origin: ClipOrigin, first: FrameRecord, seen: Restored | None = None
    ) -> None:
        """Starts a clip in `folder`, which must be new or empty.

        `first` sets the frames' format, and is not added. `seen` is a snapshot's or a mosaic's picture.
        """
        frame = first.frame
        self.folder, self.frames, self.lost, self.seconds = folder, 0, 0, 0.0
        self._first, self._last_id = frame, frame.id
        self._stored_bytes = 0
        self._conditions: Conditions | None = None
        header = ClipHeader(
            uuid.uuid4().hex,
            origin.kind,
            datetime.now().astimezone() - timedelta(seconds=time.perf_counter() - frame.arrived_s),
            origin.source,
            origin.camera,
            frame.image.shape,
            "uint8" if frame.image.dtype == np.uint8 else "uint16",
            frame.white_level,
            f"Uncomb {version('uncomb')}",
            origin.case,
            origin.lossy,
            seen.to_record() if seen else None,
            "zstd",
            frame.is_white_guessed,
        )
        require_vacant(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self._require_room()
        if seen:
            write_tiff(
                folder / (records.MOSAIC if origin.kind == "mosaic" else records.SEEN),
                [NotedFrame(seen.image, seen.to_record())],
                white_level=frame.stated_white_level,
                um_per_px=first.conditions.um_per_px,
                notes={"source": origin.source},
            )
        with ExitStack() as files:
            self._pixels = files.enter_context(FileIO(records.pixels_path(folder, header), "x"))
            self._index = files.enter_context(FileIO(folder / records.INDEX, "x"))
            stored = {"version": records.FORMAT_VERSION} | asdict(header)
            with atomic_path(folder / records.HEADER) as partial:
                partial.write_text(json.dumps(stored, indent=1, default=datetime.isoformat), encoding="utf-8")
            self._files = files.pop_all()

    def add(self, record: FrameRecord) -> None:
        """Appends a frame, and stores its calibration and model if they are new to the clip."""
        frame, first = record.frame, self._first
        if not is_same_format(frame, first):
            raise ClipError("The camera's frame size or format changed: start a new recording.")
        pixels = memoryview(encode_frame(frame.image))
        seconds = max(frame.time_s - first.time_s, self.seconds + _LEAST_STEP_S) if self.frames else 0.0
        line: dict[str, object] = {
            "id": frame.id,
            "time_s": round(seconds, 6),
            "bytes": len(pixels),
            "crc32": zlib.crc32(pixels),
        }
        if record.conditions != self._conditions:
            self._store_calibration_and_model(record)
            self._conditions, line["conditions"] = record.conditions, asdict(record.conditions)
        _write_all(self._pixels, pixels)
        self._add_line(line)
        self._stored_bytes += len(pixels)
        self.lost += records.frames_lost(self._last_id, frame.id)
        self.frames, self.seconds, self._last_id = self.frames + 1, seconds, frame.id

    def sync(self) -> None:
        """Makes the frames added so far outlast a power cut. Raises OSError when the disk is nearly full."""
        os.fsync(self._pixels.fileno())
        os.fsync(self._index.fileno())
        self._require_room()

    def close(self, fault: str = "") -> None:
        """Ends the clip. `fault` says why it ends early, and without one a failure to close is raised."""
        with self._files, suppress(OSError) if fault else ExitStack():
            self._pixels.truncate(self._stored_bytes)
            os.fsync(self._pixels.fileno())
            self._add_line({"end": fault})
            os.fsync(self._index.fileno())

    def _store_calibration_and_model(self, record: FrameRecord) -> None:
        if record.bundle:
            path = records.calibration_path(self.folder, record.bundle.fingerprint)
            if not path.exists():
                record.bundle.save(path)
        if record.model and (digest := record.conditions.view.model):
            path = records.model_path(self.folder, digest)
            if not path.exists():
                with atomic_path(path) as partial:
                    partial.write_bytes(record.model)

    def _add_line(self, line: dict[str, object]) -> None:
        start = self._index.tell()
        try:
            _write_all(self._index, memoryview(f"{json.dumps(line)}\n".encode()))
        except OSError:
            self._index.truncate(self._index.seek(start))
            raise

    def _require_room(self) -> None:
        disk = shutil.disk_usage(self.folder)
        if disk.free < min(_SPARE_BYTES, _SPARE_SHARE * disk.total):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_same_format(one: Frame, other: Frame) -> bool:
    return (one.image.shape, one.white_level) == (other.image.shape, other.white_level)


def _write_all(file: FileIO, content: memoryview) -> None:
    """Writes in a loop, since a disk that fills takes part of a write without an error."""
    while content:
        content = content[file.write(content) :]
