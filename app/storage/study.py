"""A study's folder: pictures under random names, the key that says which method made each, and grades.

Rating never reads the key, so the folder can be lent without it.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from filelock import FileLock, Timeout
from PIL import Image as Picture
from pydantic import BaseModel, Field

from uncomb.app.storage.dataset.records import Identifier
from uncomb.app.storage.documents import read_json
from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.images import read_image
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.names import name_key

FORMAT_VERSION = 1


class StudyError(UncombError):
    """A study that cannot be made, opened or graded."""


class _Document(BaseModel):
    version: int = FORMAT_VERSION


class Trial(BaseModel):
    """One pair's GT and each method's result, as the names of pictures."""

    reference: Identifier
    results: Annotated[list[Identifier], Field(min_length=1)]


class Design(_Document):
    """What raters are shown, with no hint of which method made each picture."""

    id: Identifier
    trials: Annotated[list[Trial], Field(min_length=1)]


class PictureOrigin(BaseModel):
    """The method and the pair that one picture came from."""

    method: str
    region: str
    name: str
    sample_type: str
    level: int


class Key(_Document):
    """What unblinds a study. Raters never need it."""

    dataset: str
    simulated: bool
    origins: dict[Identifier, PictureOrigin]


class Grades(_Document):
    """One rater's grades, by picture."""

    study: Identifier
    rater: str
    grades: dict[Identifier, Literal[1, 2, 3, 4, 5]]


Kind = TypeVar("Kind", bound=_Document)


def new_name() -> str:
    """Returns a random name that tells a rater nothing."""
    return secrets.token_hex(8)


def rater_key(rater: str) -> str:
    """Returns a digest of a rater's name that is safe as a file name."""
    return hashlib.sha256(name_key(rater).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class StudyFolder:
    """Reads and writes the files of one study."""

    path: Path

    def write_picture(self, name: str, image: Image) -> None:
        self._picture_path(name).parent.mkdir(exist_ok=True)
        # Uncompressed, since a file's size would give away a blurry method.
        Picture.fromarray(image).save(self._picture_path(name), compress_level=0)

    def picture(self, name: str) -> Image:
        return read_image(self._picture_path(name))

    def write_design(self, design: Design, key: Key) -> None:
        _write(self.path / "study.json", design)
        _write(self.path / "key.json", key)

    def design(self) -> Design:
        return _read(Design, self.path / "study.json", "give a folder made by `uncomb study create`")

    def key(self) -> Key:
        design, path = self.design(), self.path / "key.json"
        key = _read(Key, path, "put the study's key back")
        if set(key.origins) != {name for trial in design.trials for name in trial.results}:
            raise StudyError(f"{path} belongs to another study: put this study's key back.")
        return key

    def grades_of(self, rater: str) -> Grades:
        path, study = self._grades_path(rater), self.design().id
        return _read_grades(path, study) if path.exists() else Grades(study=study, rater=rater, grades={})

    def all_grades(self) -> list[Grades]:
        study = self.design().id
        found: dict[str, Grades] = {}
        for path in sorted(self.path.glob("grades/[!.]*.json")):
            grades = _read_grades(path, study)
            if found.setdefault(rater_key(grades.rater), grades) is not grades:
                raise StudyError(f"{path.parent} has two files of {grades.rater}'s grades: keep only one.")
        return list(found.values())

    def write_grades(self, grades: Grades) -> None:
        _write(self._grades_path(grades.rater), grades)

    @contextmanager
    def held_by(self, rater: str) -> Iterator[None]:
        """Locks a rater's grades, since two windows under one name would overwrite each other's."""
        try:
            lock = FileLock(self.path / "grades" / f".{rater_key(rater)}.lock", timeout=0).acquire()
        except Timeout:
            raise StudyError(f"{rater} is already rating this study: close the other window.") from None
        with lock:
            yield

    def _picture_path(self, name: str) -> Path:
        return self.path / "pictures" / f"{name}.png"

    def _grades_path(self, rater: str) -> Path:
        return self.path / "grades" / f"{rater_key(rater)}.json"


def _read_grades(path: Path, study: str) -> Grades:
    grades = _read(Grades, path)
    if grades.study != study:
        raise StudyError(f"{path} holds grades from another study: move it away.")
    return grades


def _write(path: Path, document: _Document) -> None:
    with naming_full_disk(path), atomic_path(path) as partial:
        partial.write_text(document.model_dump_json(indent=1), encoding="utf-8")


def _read(kind: type[Kind], path: Path, if_missing: str = "restore it from a copy") -> Kind:
    if not path.is_file():
        raise StudyError(f"There is no {path}: {if_missing}.")
    return read_json(path, FORMAT_VERSION, kind.model_validate, StudyError)
