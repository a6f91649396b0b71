"""A trained network in one safetensors file, with a record of how it was made."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from uncomb import resources
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import ModelError

FORMAT_VERSION = 1
LARGEST_BYTES = 2 * 10**9


@dataclass(frozen=True)
class ModelFile:
    method: str
    tensors: dict[str, Image]
    record: dict[str, Any] = field(default_factory=dict)
    """Plain JSON: the data, settings and scores of its training."""

    def save(self, path: Path) -> None:
        header = {"version": FORMAT_VERSION, "method": self.method, "record": self.record}
        header["crc32"] = self._checksum()
        tensors = {name: np.array(array, order="C") for name, array in self.tensors.items()}
        with atomic_path(path) as partial:
            partial.write_bytes(save(tensors, {"uncomb": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        if not path.is_file():
            raise ModelError(f"There is no model file at {path}: check the path.")
        if path.stat().st_size > LARGEST_BYTES:
            raise ModelError(f"{path.name} is over {LARGEST_BYTES // 10**9} GB, which no Uncomb model is.")
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["uncomb"])
                # Judged first, since a newer file may hold types that numpy lacks.
                newer = header["version"] > FORMAT_VERSION
                tensors = {} if newer else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            model = None if newer else cls(str(header["method"]), tensors, dict(header["record"]))
        except (SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
            raise damaged(path) from error
        if model is None:
            raise ModelError(f"{path.name} was saved by a newer Uncomb: upgrade to use it.")
        # safetensors checks only the layout, and changed weights would give a wrong picture silently.
        changed = "crc32" in header and header["crc32"] != model._checksum()
        if changed or not all(np.isfinite(array).all() for array in tensors.values()):
            raise damaged(path)
        return model

    def _checksum(self) -> int:
        checksum = zlib.crc32(json.dumps([self.method, self.record]).encode())
        for name in sorted(self.tensors):
            checksum = zlib.crc32(self.tensors[name].tobytes(), checksum)
        return checksum


def guess_white_level(frame: Image, trained: float) -> float:
    """For a frame that comes without one. Its type cannot tell 12 bits from 16, so the training's may."""
    if frame.dtype.kind == "f" or (frame.dtype.itemsize > 1 and trained > 255):
        return trained
    return float(np.iinfo(frame.dtype).max)


def shipped_path(name: str) -> Path:
    return resources.FOLDER / "weights" / f"{name}.safetensors"


def damaged(path: Path) -> ModelError:
    return ModelError(f"{path.name} is damaged or is not an Uncomb model: copy it again, or train a new one.")
