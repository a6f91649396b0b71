"""One zip file that carries a rig, with its probes, records and models, to another computer."""

import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from uncomb.app.storage.documents import read_json
from uncomb.app.storage.durable import atomic_folder, is_vacant, naming_full_disk
from uncomb.app.storage.home import home_folder
from uncomb.app.workflows.rig.config import RigConfig
from uncomb.app.workflows.rig.rig_file import RigFileError, read_rig_file
from uncomb.app.workflows.rig.store import RigStore
from uncomb.models.atomic import atomic_path

FORMAT_VERSION = 1
MAX_FILES, MAX_BYTES = 20_000, 20 << 30
_MANIFEST = "uncomb-rig.json"
_MODELS = "models"
_DATA_SUFFIXES = {".toml", ".json", ".npz", ".html", ".pdf", ".csv", ".png", ".safetensors"}
"""What a rig keeps. Nothing else is packed or unpacked, so an archive carries no program."""
_UNSAFE_NAME = re.compile(
    r'^$|^\.|[. ]$|[<>:"\\|?*\x00-\x1f]|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.IGNORECASE
)
"""A part of a path that is hidden, leads elsewhere, or that Windows takes for something else."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeDecodeError)


@dataclass(frozen=True)
class ArchiveContents:
    rig_file: Path
    probes: int
    models: tuple[Path, ...]
    left_out: tuple[Path, ...]
    """Files and folders that the rig file names but the archive does not hold, such as a GenTL producer."""

    @property
    def summary(self) -> str:
        text = f"{self.rig_file.name} (probes: {self.probes}, models: {len(self.models)})."
        names = ", ".join(path.name for path in self.left_out)
        return f"{text} Not in the archive, though the rig needs it: {names}." if names else text


def trained_models() -> list[Path]:
    """Returns the models in the folder where the window saves them."""
    return sorted((home_folder() / _MODELS).glob("[!.]*.safetensors"))


def pack_rig(rig_file: Path, archive: Path, models: Sequence[Path] = ()) -> ArchiveContents:
    """Writes a saved rig, all that is kept with it and `models` to a zip file, replacing any at `archive`."""
    config, store = read_rig_file(rig_file), RigStore.beside(rig_file)
    probes = len(store.probes().all)
    packed_rig = Path(_portable(rig_file.stem) + ".toml")
    files = {packed_rig.name: rig_file}
    for path in sorted(store.folder.rglob("*")):
        inside = path.relative_to(store.folder).as_posix()
        if path.is_file() and _is_safe(inside):
            files[f"{packed_rig.stem}.uncomb/{inside}"] = path
    unique_models = tuple(dict.fromkeys(model.resolve() for model in models))
    for model in unique_models:
        if model.suffix != ".safetensors" or not model.is_file():
            raise RigFileError(f"{model} is not a model: give a .safetensors file.")
        stem = _portable(model.stem)
        while f"{_MODELS}/{stem}.safetensors".casefold() in map(str.casefold, files):
            stem += " (2)"
        files[f"{_MODELS}/{stem}.safetensors"] = model
    _require_within_limits(rig_file, len(files), sum(path.stat().st_size for path in files.values()))
    with (
        naming_full_disk(archive),
        atomic_path(archive) as partial,
        zipfile.ZipFile(partial, "w", strict_timestamps=False) as zipped,
    ):
        zipped.writestr(_MANIFEST, json.dumps({"version": FORMAT_VERSION, "rig": packed_rig.name}))
        for name, path in files.items():
            zipped.write(path, name)
    return ArchiveContents(rig_file, probes, unique_models, _named_paths(config))


def unpack_rig(archive: Path, folder: Path) -> ArchiveContents:
    """Unpacks an archive, whole or not at all, into a new or empty folder. It opens no device."""
    if not archive.is_file():
        raise RigFileError(f"There is no archive at {archive}: check the path.")
    if not is_vacant(folder):
        raise RigFileError(f"{folder} is not empty: choose a new folder, so that nothing is replaced.")
    try:
        with zipfile.ZipFile(archive) as zipped:
            entries = _checked_entries(archive, zipped)
            with atomic_folder(folder) as partial:
                for entry in entries:
                    (target := partial / entry.filename).parent.mkdir(parents=True, exist_ok=True)
                    # zipfile stops at an entry's stated size, and checks its checksum.
                    with zipped.open(entry) as source, target.open("xb") as copy:
                        shutil.copyfileobj(source, copy)
                name = _checked_rig_file(archive, partial).name
    except (*_DAMAGE, FileExistsError, NotADirectoryError) as error:
        raise RigFileError(f"{archive.name} is damaged or is not a rig's archive: copy it again.") from error
    rig_file, models = folder / name, sorted((folder / _MODELS).glob("*.safetensors"))
    absent = tuple(path for path in _named_paths(read_rig_file(rig_file)) if not path.exists())
    return ArchiveContents(rig_file, len(RigStore.beside(rig_file).probes().all), tuple(models), absent)


def _checked_entries(archive: Path, zipped: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
    _require_within_limits(archive, len(entries), sum(entry.file_size for entry in entries))
    if _MANIFEST not in zipped.namelist():
        raise RigFileError(f"{archive.name} is not a rig's archive: make one with `uncomb rig pack`.")
    for entry in entries:
        if not _is_safe(entry.filename):
            raise RigFileError(
                f"{archive.name} holds {entry.filename!r:.80}, which is no part of a rig: pack the rig again."
            )
    return entries


def _checked_rig_file(archive: Path, folder: Path) -> Path:
    manifest = folder / _MANIFEST
    try:
        name = read_json(
            manifest, FORMAT_VERSION, lambda stored: str(stored["rig"]), RigFileError, "pack it again"
        )
    except RigFileError as error:
        raise RigFileError(str(error).replace(str(manifest), archive.name)) from None
    manifest.unlink()
    if name not in (path.name for path in folder.glob("*.toml")):
        raise RigFileError(f"{archive.name} holds no rig file: pack the rig again.")
    # A producer is a program, and is loaded whatever its name ends in.
    for camera in read_rig_file(folder / name).cameras.values():
        if camera.producer and camera.producer.suffix.lower() != ".cti":
            raise RigFileError(
                f"The rig in {archive.name} names a producer that is no .cti file: correct it."
            )
    return folder / name


def _require_within_limits(source: Path, files: int, size_bytes: int) -> None:
    if files > MAX_FILES or size_bytes > MAX_BYTES:
        raise RigFileError(
            f"{source.name} comes to over {MAX_FILES:,} files or {MAX_BYTES >> 30} GB: "
            "pack the rig with fewer probes and models."
        )


def _is_safe(name: str) -> bool:
    is_data = PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES
    return is_data and not any(_UNSAFE_NAME.search(part) for part in name.split("/"))


def _portable(stem: str) -> str:
    """Returns a file name's stem with an underscore for whatever another system would refuse."""
    return _UNSAFE_NAME.sub("_", stem)


def _named_paths(config: RigConfig) -> tuple[Path, ...]:
    tables = (*config.cameras.values(), config.simulator)
    return tuple(dict.fromkeys(value for table in tables for _, value in table if isinstance(value, Path)))
