"""A trained network in one safetensors file, with a record of how it was made."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from uncomb import resources
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import ModelError, is_wrong_call

FORMAT_VERSION = 2
"""Version 2 may hold a rig's optics, without which its weights would give a wrong picture."""
LARGEST_BYTES = 2 * 10**9
OCT_PREFIX = "oct-"
"""The method of every model for OCT scans starts with this."""


@dataclass(frozen=True)
class ModelFile:
    """A network's kind, its tensors by name, and the record of its training."""

    method: str
    tensors: dict[str, Image]
    record: dict[str, Any] = field(default_factory=dict)
    """Plain JSON: the data, settings and scores of its training."""

    def save(self, path: Path) -> None:
        """Writes the file whole or not at all, replacing any of that name."""
        header = {"version": FORMAT_VERSION, "method": self.method, "record": self.record}
        header["crc32"] = self._checksum()
        tensors = {name: np.array(array, order="C") for name, array in self.tensors.items()}
        with atomic_path(path) as partial:
            partial.write_bytes(save(tensors, {"uncomb": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """Reads a model file. Raises ModelError if it is missing, damaged or from a newer Uncomb."""
        return cls.from_bytes(read_model_bytes(path), path.name)

    @classmethod
    def from_bytes(cls, contents: bytes, name: str) -> "ModelFile":
        """Does what `load` does with a file's contents. `name` is what an error should call the file."""
        with reporting_damage(name):
            # The library reads metadata only from a path. It is in the JSON that follows an 8-byte length.
            length = int.from_bytes(contents[:8], "little")
            header = json.loads(json.loads(contents[8 : 8 + length])["__metadata__"]["uncomb"])
            is_newer = header["version"] > FORMAT_VERSION
        # This comes before the tensors, since a newer file may hold types that numpy lacks.
        if is_newer:
            raise ModelError(f"{name} was saved by a newer Uncomb: upgrade to use it.")
        with reporting_damage(name):
            model = cls(str(header["method"]), load(contents), dict(header["record"]))
        # safetensors checks only the layout, and changed weights would give a wrong picture silently.
        changed = "crc32" in header and header["crc32"] != model._checksum()
        if changed or not all(np.isfinite(array).all() for array in model.tensors.values()):
            raise damaged(name)
        return model

    def _checksum(self) -> int:
        checksum = zlib.crc32(json.dumps([self.method, self.record]).encode())
        for name in sorted(self.tensors):
            checksum = zlib.crc32(self.tensors[name].tobytes(), checksum)
        return checksum


def read_model_bytes(path: Path) -> bytes:
    """Returns a model file's contents. Raises ModelError if it is missing or far too large."""
    if not path.is_file():
        raise ModelError(f"There is no model file at {path}: check the path.")
    if path.stat().st_size > LARGEST_BYTES:
        raise ModelError(f"{path.name} is over {LARGEST_BYTES // 10**9} GB, which no Uncomb model is.")
    return path.read_bytes()


def shipped_path(name: str) -> Path:
    """Returns where the weights that come with Uncomb for a method are kept."""
    return resources.FOLDER / "weights" / f"{name}.safetensors"


def damaged(file: Path | str) -> ModelError:
    """Returns the error for a model file that cannot be understood, given its path or name."""
    name = Path(file).name
    return ModelError(f"{name} is damaged or is not an Uncomb model: copy it again, or train a new one.")


@contextmanager
def reporting_damage(file: Path | str) -> Iterator[None]:
    """Turns whatever goes wrong in reading a model file's contents into `damaged`."""
    try:
        yield
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        if is_wrong_call(error):
            raise
        raise damaged(file) from error
