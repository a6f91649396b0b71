"""Turns files on disk into a replay camera, and finds the flat that goes with them."""

import re
from contextlib import suppress
from pathlib import Path

from uncomb.app.storage.images import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    ImageFileError,
    natural_order,
    open_sequence,
    read_mean,
)
from uncomb.app.workflows.rig.config import CameraConfig, RigConfig
from uncomb.drivers.replay import ReplayCamera
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.levels import Levels

_REFERENCE = re.compile(r"(flat|dark)(?:[ _-]?field)?s?[ _-]*\d*", re.IGNORECASE)


def replay_config(path: Path, flat: Path | None = None, dark: Path | None = None) -> RigConfig:
    """Describes a rig that plays an image, stack, video or folder. `flat` may be a saved calibration."""
    if flat and flat.suffix.lower() == ".npz":
        return RigConfig(fb_camera=CameraConfig(driver="replay", path=path, bundle=flat))
    return RigConfig(fb_camera=CameraConfig(driver="replay", path=path, flat=flat, dark=dark))


def replay_camera(config: CameraConfig) -> ReplayCamera:
    """Returns a camera that plays the recording which `config` names."""
    assert config.path
    frames = open_sequence(*_frame_paths(config))
    stated = config.white_level or frames.white_level
    lossy = any(file.metadata.lossy for file in frames.files)
    return ReplayCamera(
        frames,
        int(Levels.of(next(iter(frames)), stated).white) if stated else None,
        frames.frame_rate_hz,
        config.path.absolute().name,
        lossy=lossy,
        likely_white_level=None if stated else _flat_white_level(config),
    )


def replay_bundle(config: CameraConfig, white_level: int | None) -> Bundle | None:
    """Calibrates from the files that `config` names, or those called flat and dark beside the frames.

    `white_level` is the replay camera's, unless that is a guess. Returns None if there is no flat.
    """
    assert config.path
    if config.bundle:
        return Bundle.load(config.bundle)
    flats = _flats(config)
    darks = [config.dark] if config.dark else [] if config.flat else _references(config.path, "dark")
    if not flats:
        return None
    flat, flat_white_level = read_mean(open_sequence(*flats))
    dark = read_mean(open_sequence(*darks))[0] if darks else None
    levels = Levels.of(flat, config.white_level or flat_white_level, likely=white_level)
    return Bundle.from_flat(flat, dark, None if levels.is_guess else levels.white)


def _flats(config: CameraConfig) -> list[Path]:
    assert config.path
    return [config.flat] if config.flat else _references(config.path, "flat")


def _flat_white_level(config: CameraConfig) -> float | None:
    """Returns the flat's white level, which is a better guess than a dim first frame gives."""
    # A flat that cannot be read is reported when it is calibrated, and the frames still play.
    with suppress(UncombError):
        if config.bundle:
            bundle = Bundle.load(config.bundle)
            return bundle.white_level or Levels.of(bundle.peak + bundle.black).white
        if flats := _flats(config):
            images = open_sequence(*flats)
            return Levels.of(next(iter(images)), images.white_level).white
    return None


def _reference_kind(path: Path) -> str | None:
    match = _REFERENCE.fullmatch(path.stem)
    return match[1].lower() if match else None


def _entries(folder: Path) -> list[Path]:
    """Lists the folder's images, videos and subfolders."""
    return [
        entry
        for entry in sorted(folder.iterdir())
        if not entry.name.startswith(".")
        and (entry.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES or entry.is_dir())
    ]


def _references(path: Path, kind: str) -> list[Path]:
    inside = _entries(path) if path.is_dir() else []
    # A neighbouring folder of flats may well belong to other recordings.
    beside = [entry for entry in _entries(path.absolute().parent) if entry.is_file()]
    inside, beside = ([e for e in entries if _reference_kind(e) == kind] for entries in (inside, beside))
    return inside or beside


def _frame_paths(config: CameraConfig) -> list[Path]:
    """Lists a folder's frames, less its flats and darks, or its one subfolder if it has no frames."""
    assert config.path
    if not config.path.is_dir():
        return [config.path]
    named = {path.absolute() for path in (config.flat, config.dark) if path}
    others = [e for e in _entries(config.path) if not _reference_kind(e) and e.absolute() not in named]
    files = [entry for entry in others if not entry.is_dir()]
    if not files and len(others) != 1:
        raise ImageFileError(f"{config.path} holds no frames: choose the folder with the recording in it.")
    return natural_order(files) or others
