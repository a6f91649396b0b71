"""Paths for camera libraries, which on Windows may open none with letters outside ASCII."""

import ctypes
import sys
from pathlib import Path

_LONGEST_PATH = 32_768


def ascii_path(path: Path) -> str:
    """Returns the 8.3 form of an existing path that needs and has one, and otherwise the path itself."""
    if sys.platform == "win32" and not str(path).isascii():
        short = ctypes.create_unicode_buffer(_LONGEST_PATH)
        if ctypes.windll.kernel32.GetShortPathNameW(str(path), short, len(short)):
            return short.value
    return str(path)
