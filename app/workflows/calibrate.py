"""Calibrating a bundle from files."""

from collections.abc import Sequence
from pathlib import Path

from uncomb.app.storage.images import list_inputs, open_sequence, read_mean
from uncomb.app.workflows.batch import refuse_replacing
from uncomb.app.workflows.scene_calibration import calibrate_from_scene
from uncomb.models import Bundle
from uncomb.models.errors import CalibrationError, UncombError


def calibrate_files(
    flats: Sequence[Path],
    darks: Sequence[Path] = (),
    white_level: int | None = None,
    *,
    backgrounds: Sequence[Path] = (),
    bayer: str | None = None,
) -> Bundle:
    """Averages the frames of each kind, from images, stacks, videos or folders, and calibrates."""
    flat, stated = read_mean(open_sequence(*flats))
    dark, background = (read_mean(open_sequence(*each))[0] if each else None for each in (darks, backgrounds))
    if white_level is not None and flat.max() > white_level:
        raise CalibrationError(
            f"The flat reaches {flat.max():.0f}, above the white level of {white_level}: correct that level."
        )
    return Bundle.from_flat(flat, dark, white_level or stated, background=background, bayer=bayer)


def calibrate_scene_files(
    paths: Sequence[Path], white_level: int | None = None, bayer: str | None = None
) -> Bundle:
    """Calibrates with no flat, from the frames of any scene in images, stacks, videos or folders."""
    return calibrate_from_scene(open_sequence(*paths).files, white_level, bayer)


def save_calibration(bundle: Bundle, path: Path, sources: Sequence[Path], *, overwrite: bool = False) -> None:
    """Keeps a different calibration at `path` unless told otherwise, as trained models depend on theirs."""
    if path.is_dir():
        raise UncombError(f"{path} is a folder: name the file to write, such as {path / 'bundle.npz'}.")
    refuse_replacing(list_inputs(sources), [path])
    if path.exists() and not overwrite:
        if _holds(path, bundle):
            return
        raise UncombError(f"{path} already exists: add --overwrite to replace it, or choose another name.")
    bundle.save(path)


def _holds(path: Path, bundle: Bundle) -> bool:
    try:
        saved = Bundle.load(path)
    except CalibrationError:
        return False
    return (saved.fingerprint, saved.white_level) == (bundle.fingerprint, bundle.white_level)
