"""A zip file for whoever is asked to help. It takes only what is named here, and no text of the user's."""

import json
import os
import platform
import re
import shutil
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal, get_origin

from pydantic import BaseModel

from uncomb.app.storage.home import home_folder
from uncomb.app.storage.log import WITHHELD, outline, shareable_logs
from uncomb.app.workflows.rig import CameraStatus, Rig, last_rig, open_rig, read_rig_file
from uncomb.app.workflows.rig.check import check_rig
from uncomb.models.atomic import atomic_path
from uncomb.models.errors import UncombError

FORMAT_VERSION = 1
_STREAM_S = 1.0
_HARDWARE_NAME = re.compile(
    r"(COM|/dev/tty(USB|ACM|S)|Line)\d{1,2}|(Mono|Bayer(RG|GR|GB|BG)|RGBa?|BGRa?)\d{1,2}(p|Packed)?"
)
_CALIBRATION = ("cores", "dead_cores", "pitch_px", "shape", "channels", "white_level", "black", "flat_noise")
_LIGHT = ("state", "on", "percent", "max_percent", "verified", "manual")


def diagnose(path: Path, rig_file: Path | None) -> str:
    """Streams a rig for a moment first: by default the window's last. One that cannot open is left out."""
    with ExitStack() as stack:
        try:
            rig = stack.enter_context(open_rig(rig_file or last_rig()))
        except (UncombError, OSError) as error:
            if rig_file and not rig_file.is_file():
                raise
            return f"{save_diagnostics(path, None, rig_file)} The rig did not open: {error}"
        check_rig(rig, rig.config, _STREAM_S)
        return save_diagnostics(path, rig)


def save_diagnostics(path: Path, rig: Rig | None, rig_file: Path | None = None) -> str:
    """Returns a sentence for the user. With no running rig, it describes `rig_file` or the last one used."""
    sections: dict[str, Callable[[], object]] = {"software": _software, "computer": _computer, "gpus": _gpus}
    if rig:
        sections |= {
            "rig": lambda: _table(rig.config),
            "devices": partial(_devices, rig),
            "calibration": partial(_calibration, rig),
        }
    elif file := rig_file or last_rig():
        sections["rig"] = lambda: _table(read_rig_file(file))
    facts = {"version": FORMAT_VERSION} | {name: _attempt(gather) for name, gather in sections.items()}
    with atomic_path(path) as unfinished, zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("diagnostics.json", json.dumps(facts, indent=1))
        for log in shareable_logs():
            archive.write(log, log.name)
    return f"Saved {path}. It holds no picture, patient's detail or file name."


def _attempt(gather: Callable[[], object]) -> object:
    """Returns a section or its failure's outline, since diagnostics matter most when things are broken."""
    try:
        return gather()
    except Exception as error:
        return {"failed": outline(error).splitlines()}


def _software() -> dict[str, object]:
    needed = [re.split(r"[^\w-]", each)[0] for each in metadata.requires("uncomb") or () if ";" not in each]
    names = ["uncomb", *sorted([*needed, "genicam", "llvmlite"], key=str.lower)]
    return {"python": platform.python_version()} | {
        name: _attempt(partial(metadata.version, name)) for name in names
    }


def _computer() -> dict[str, object]:
    from llvmlite import binding

    return {
        "platform": platform.platform(),
        "processor": binding.get_host_cpu_name(),
        "instructions": " ".join(name for name, has in binding.get_host_cpu_features().items() if has),
        "logical_cores": os.cpu_count(),
        "free_disk_gb": round(shutil.disk_usage(home_folder()).free / 1e9, 1),
    }


def _gpus() -> dict[str, object]:
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return {
        "torch_cuda": torch.version.cuda,
        "cuda": [{"name": card.name, "memory_gb": round(card.total_memory / 1e9, 1)} for card in cards],
        "mps": torch.backends.mps.is_available(),
    }


def _table(table: BaseModel) -> dict[str, object]:
    """Returns a rig file's table without its comments, keeping only the words that the schema lists."""
    fields = type(table).model_fields
    return {
        key: value if key == "driver" or get_origin(fields[key].annotation) is Literal else _setting(value)
        for key, value in table
        if value not in (None, "")
    }


def _setting(value: object) -> object:
    if isinstance(value, BaseModel):
        return _table(value)
    if isinstance(value, tuple):
        return [_setting(each) for each in value]
    if isinstance(value, str) and _HARDWARE_NAME.fullmatch(value):
        return value
    return value if value is None or isinstance(value, int | float) else WITHHELD


def _devices(rig: Rig) -> dict[str, object]:
    """Returns states and counts, but no message: one may quote a path."""
    configs, status = rig.config.cameras, rig.status()
    return {
        "source": rig.source,
        **{
            role: _camera(camera.status(), configs[role].source == "live")
            for role, camera in rig.cameras.items()
        },
        "pairs": status.pairs,
        "orphans": status.orphans,
        "light": {name: getattr(rig.light.status, name) for name in _LIGHT},
    }


def _camera(status: CameraStatus, is_device: bool) -> dict[str, object]:
    facts = {name: getattr(status, name) for name in ("state", "frames", "dropped", "incomplete", "fps")}
    if info := status.info:
        settings = {name: _setting(value) for name, value in asdict(info.settings).items()}
        facts |= settings | {"trigger": info.settings.trigger, "white_level": info.white_level}
        # A replay's serial is its file's name.
        if is_device:
            facts |= {"model": info.model, "serial": info.serial}
    return facts


def _calibration(rig: Rig) -> dict[str, object] | None:
    if (bundle := rig.bundle) is None:
        return None
    return {name: getattr(bundle, name) for name in _CALIBRATION} | {"peak": bundle.peak.tolist()}
