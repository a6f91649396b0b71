"""Reading and writing rig files, and remembering the last one used."""

import difflib
import json
import tomllib
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any, get_args

import tomlkit
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from uncomb.app.storage.home import home_folder
from uncomb.app.workflows.rig.config import CameraConfig, RigConfig, SimulatorConfig
from uncomb.drivers.lights.registry import LIGHT_SETTINGS
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.drivers.stages.registry import StageSettings
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError

FORMAT_VERSION = 2
_VERSION_1_TABLES = {"fb_camera", "gt_camera", "light", "simulator"}
"""A file with no other table is still written as version 1, so that earlier releases open it."""
MAX_BYTES = 1 << 20
_TABLES: dict[str | int, type[BaseModel]] = {
    "fb_camera": CameraConfig,
    "gt_camera": CameraConfig,
    "simulator": SimulatorConfig,
    "simulated_probe": ProbeSettings,
}
_DRIVERS: dict[str | int, Mapping[str, type[BaseModel]]] = {
    "light": LIGHT_SETTINGS,
    "stage": {model.model_fields["driver"].default: model for model in get_args(get_args(StageSettings)[0])},
}
"""The tables whose keys depend on their driver."""
_TRAVEL_KEYS = ("stage.x_um", "stage.y_um", "stage.z_um")


class RigFileError(UncombError):
    """A rig file, or a file kept with it, that cannot be used."""


def read_rig_file(path: Path) -> RigConfig:
    """Reads and validates a rig's TOML file, or raises RigFileError with the cause and the remedy."""
    if not path.is_file():
        raise RigFileError(f"There is no rig file at {path}: check the path, or save one from the Rig page.")
    if path.stat().st_size > MAX_BYTES:
        raise RigFileError(f"{path.name} is over 1 MB, so it is no rig file: give the rig's .toml file.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise RigFileError(f"{path.name} is not UTF-8 text: save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise RigFileError(
            f"{path.name} is not valid TOML ({error}): put text in straight quotes, "
            "and Windows paths in 'single' ones."
        ) from error
    version, known = tables.pop("version", FORMAT_VERSION), range(1, FORMAT_VERSION + 1)
    if version not in (*known, *map(str, known)):
        raise RigFileError(
            f"{path.name} has version = {version!r}, but this Uncomb reads 1 to {FORMAT_VERSION}: upgrade it."
        )
    return parse_rig(tables, path.absolute().parent, path.name)


def parse_rig(tables: dict[str, Any], folder: Path = Path(), name: str = "the rig") -> RigConfig:
    """Validates a rig file's tables, with paths taken from `folder`. RigFileError names the key at fault."""
    try:
        return RigConfig.model_validate(tables, context={"folder": folder})
    except ValidationError as error:
        # A misspelt key is also reported as a missing one, which would say less.
        first = min(error.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")
        raise RigFileError(f"In {name}, {_explain(first)}.") from error


def write_rig_file(path: Path, config: RigConfig) -> None:
    """Keeps the file's comments. Paths inside its folder are made relative, so that the folder can move."""
    folder = path.absolute().parent
    tables: dict[str, Any] = {}
    for name, table in config:
        values = table.model_dump(mode="json", exclude_defaults=True) if table else {}
        for key in values:
            if isinstance(value := getattr(table, key), Path):
                value = value.absolute()
                values[key] = (
                    value.relative_to(folder) if value.is_relative_to(folder) else value
                ).as_posix()
        if driver := getattr(table, "driver", None):
            values = {"driver": driver} | values
        if values:
            tables[name] = values
    try:
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, ValueError):
        document = tomlkit.document()
    _update(document, {"version": 1 if tables.keys() <= _VERSION_1_TABLES else FORMAT_VERSION} | tables)
    with atomic_path(path) as partial:
        partial.write_text(tomlkit.dumps(document), encoding="utf-8")


def last_rig() -> Path | None:
    """Returns the rig file that the window last used; None for the simulated rig.

    The file may since have gone.
    """
    try:
        return Path(json.loads(_last_rig_note().read_bytes())["path"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember_rig(path: Path | None) -> None:
    with atomic_path(_last_rig_note()) as partial:
        partial.write_text(json.dumps({"path": path and str(path.absolute())}), encoding="utf-8")


def _last_rig_note() -> Path:
    return home_folder() / "last-rig.json"


def _update(table: MutableMapping[str, Any], values: dict[str, Any]) -> None:
    for key in table.keys() - values.keys():
        del table[key]
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(table.get(key), MutableMapping):
            _update(table[key], value)
        elif table.get(key) != value:
            table[key] = value


def _explain(mistake: ErrorDetails) -> str:
    place, kind = list(mistake["loc"]), mistake["type"]
    table: type[BaseModel] = _TABLES.get(place[0], RigConfig) if len(place) > 1 else RigConfig
    drivers = _DRIVERS.get(place[0], {}) if place else {}
    if drivers and len(place) > 1:
        table = drivers[str(place.pop(1))]
    key = ".".join(str(part) for part in place[:2])
    if kind == "extra_forbidden":
        close = difflib.get_close_matches(str(place[-1]).lower(), table.model_fields, n=1)
        remedy = f"change it to {close[0]}" if close else f"use one of {', '.join(table.model_fields)}"
        unit = ", in micrometres" if close and close[0].endswith("_um") else ""
        return f"{key} is not a known key: {remedy}{unit}"
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        return f"{key}.driver is missing or unknown: use one of {', '.join(drivers)}"
    if key.endswith(".region"):
        return f"{key} is not a region: give [x, y, width, height] in whole pixels"
    if key in _TRAVEL_KEYS and kind != "value_error":
        return f"{key} must give the axis's limits: write [low, high] in micrometres, with no units"
    if kind == "missing":
        return f"{key} is missing: add " + ("it" if len(place) > 1 else f"a [{key}] table")
    if kind == "value_error":
        link = " is not allowed: " if len(place) > 1 else " "
        return f"{key}{link}{mistake['ctx']['error']}".strip()
    if kind in ("model_type", "model_attributes_type"):
        return f"{key} is not a table: write it as [{key}], with its keys below"
    remedy = mistake["msg"].replace("Input should be", "make it").replace("String should", "it must")
    return f"{key} = {mistake['input']!r:.60} is not allowed: {remedy}"
