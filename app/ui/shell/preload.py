"""Loads torch's native libraries without the GIL, just ahead of its import.

Python holds the GIL while it loads a library, and torch's take a quarter of a second to start, which would
stop the window whichever thread imported it. On Windows, torch releases the GIL by itself.
"""

import ctypes
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

# In torch's own order. Neither calls Python, so neither needs the GIL.
_LIBRARIES = ("libtorch_global_deps.so", "libtorch.so")


class TorchPreloader:
    """A finder for `sys.meta_path` that only preloads.

    It finds nothing, and leaves any fault for the import itself to report.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "torch" and sys.platform == "linux" and (spec := PathFinder.find_spec(name)):
            for library in _LIBRARIES:
                path = Path(str(spec.origin)).with_name("lib") / library
                ctypes.CDLL(None).dlopen(bytes(path), os.RTLD_NOW | os.RTLD_GLOBAL * ("global" in library))
