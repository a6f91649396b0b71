"""Sets up Uncomb in .venv, with nothing but Python, and runs it.

python resources/launch.py [ARGUMENTS]          opens the window, or runs `uncomb ARGUMENTS`
python resources/launch.py test [ARGUMENTS]     runs `pytest ARGUMENTS`
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import venv
from ctypes.util import find_library
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ENVIRONMENT = CHECKOUT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
TESTED_TORCH = "torch==2.13.0"

# What the Qt and OpenCV wheels expect of a Linux desktop, and the Debian package of each.
LIBRARIES = {
    "EGL": "libegl1",
    "GL": "libgl1",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
    "SM": "libsm6",
    "xcb-cursor": "libxcb-cursor0",
    "xcb-icccm": "libxcb-icccm4",
    "xcb-keysyms": "libxcb-keysyms1",
    "xcb-shape": "libxcb-shape0",
    "xkbcommon-x11": "libxkbcommon-x11-0",
}


def run(*command: str | Path) -> None:
    # Ctrl+C reaches the child too. Raised here, it would kill the child before that could switch a light off.
    signal.signal(signal.SIGINT, lambda *_: None)
    if code := subprocess.call(command):
        sys.exit(code)


def install_system_libraries() -> None:
    missing = [package for name, package in LIBRARIES.items() if not find_library(name)]
    if not missing:
        return
    print(f"Qt needs these system packages: {' '.join(missing)}", file=sys.stderr)
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    # Someone who may not install them can still use the commands.
    if all(map(shutil.which, [*as_root, "apt-get"])):
        subprocess.call([*as_root, "apt-get", "update", "-qq"])
        subprocess.call([*as_root, "apt-get", "install", "-y", "-qq", *missing])


def install(extras: str) -> None:
    """Does nothing while pyproject.toml is as it was at the last install."""
    stamp = ENVIRONMENT / f"installed{extras}.toml"
    project = (CHECKOUT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    if sys.platform == "linux":
        install_system_libraries()
    # Where Python lacks ensurepip, a first attempt leaves an environment with no pip.
    if not shutil.which("pip", path=PYTHON.parent):
        venv.create(ENVIRONMENT, with_pip=True)
    print("Installing Uncomb and its libraries in .venv, which takes a few minutes once.", file=sys.stderr)
    run(PYTHON, "-m", "pip", "install", "--quiet", TESTED_TORCH, "--editable", f"{CHECKOUT}{extras}")
    stamp.write_bytes(project)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Uncomb needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("[test]")
        os.chdir(CHECKOUT)
        run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments[1:])
    else:
        install("")
        run(PYTHON, "-m", "uncomb.app", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
