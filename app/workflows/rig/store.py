"""What is kept with a rig: its probes, and other parts' records such as the alignment."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from uncomb.app.storage.documents import read_json
from uncomb.app.workflows.rig.probes import ProbeLibrary
from uncomb.app.workflows.rig.rig_file import RigFileError
from uncomb.models.atomic import atomic_path

T = TypeVar("T")
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class RigStore:
    folder: Path
    """The store's folder, which is made at the first write."""

    @classmethod
    def beside(cls, rig_file: Path) -> "RigStore":
        """Returns a rig file's store: `lab.uncomb` for `lab.toml`."""
        return cls(rig_file.absolute().with_suffix(".uncomb"))

    def copy_to(self, other: "RigStore") -> None:
        if self.folder.is_dir() and self.folder.resolve() != other.folder.resolve():
            shutil.copytree(self.folder, other.folder, dirs_exist_ok=True)

    def probes(self) -> ProbeLibrary:
        """Reads the rig's library of probes."""
        return ProbeLibrary(self.folder).reload()

    def write(self, name: str, record: object) -> None:
        """Keeps a dataclass or pydantic model as `<name>.json`."""
        values = TypeAdapter(type(record)).dump_python(record, mode="json")
        with atomic_path(self.folder / f"{name}.json") as partial:
            partial.write_text(json.dumps({"version": _FORMAT_VERSION, name: values}, indent=1), "utf-8")

    def read(self, name: str, kind: type[T]) -> T | None:
        """Returns the record of this name, or None if there is none.

        Raises RigFileError for a damaged or newer file.
        """
        if not (path := self.folder / f"{name}.json").exists():
            return None
        return read_json(
            path,
            _FORMAT_VERSION,
            lambda stored: TypeAdapter(kind).validate_python(stored[name]),
            RigFileError,
            f"delete it and make the {name} again",
        )
