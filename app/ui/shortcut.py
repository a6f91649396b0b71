"""A desktop shortcut to the window."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import platformdirs
from PySide6.QtCore import QFile

from uncomb.models.errors import UncombError
from uncomb.resources import FOLDER

_NAMES = {"win32": "Uncomb.lnk", "darwin": "Uncomb.command"}


def make_shortcut(folder: Path | None = None, overwrite: bool = False) -> Path:
    """Makes a shortcut in `folder`, or else on the desktop, and returns its path."""
    if not (program := shutil.which("uncomb-window", path=sysconfig.get_path("scripts"))):
        raise UncombError("This Python has no uncomb-window: install Uncomb in a virtual environment.")
    path = (folder or platformdirs.user_desktop_path()) / _NAMES.get(sys.platform, "uncomb.desktop")
    if os.path.lexists(path) and not overwrite:
        raise UncombError(f"{path} already exists: add --overwrite to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if sys.platform in _NAMES:
        if not QFile.link(program, str(path)):
            raise UncombError(f"{path} could not be made: choose another folder with --output.")
    else:
        path.write_text(_desktop_entry(program), encoding="utf-8")
        path.chmod(0o755)
    return path


def _desktop_entry(program: str) -> str:
    # The specification escapes an argument once for its quotes, and again as a string.
    quoted = re.sub(r'(["`$\\])', r"\\\1", program).replace("\\", "\\\\").replace("%", "%%")
    icon = FOLDER / "icons" / "uncomb.svg"
    return f'[Desktop Entry]\nType=Application\nName=Uncomb\nExec="{quoted}"\nIcon={icon}\n'
