"""Sets up Uncomb in .venv, with nothing but Python, and runs it.

python resources/launch.py [ARGUMENTS]          opens the window, or runs `uncomb ARGUMENTS`
python resources/launch.py test [ARGUMENTS]     runs `pytest ARGUMENTS`
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import venv
from contextlib import suppress
from ctypes.util import find_library
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ENVIRONMENT = CHECKOUT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
# These three follow from that version of torch.
NEWEST_PYTHON = (3, 14)
PYPI_LINUX_BUILD = "cu130"
LONGEST_LIBRARY_PATH = 174  # Characters below site-packages, in torch's licences.

LONGEST_WINDOWS_PATH = 259
VC_RUNTIME = ("msvcp140.dll", "vcruntime140_1.dll")
CAMERA_SDKS = ("pypylon", "harvesters")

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


def require_python_with_wheels() -> None:
    if sys.version_info[:2] > NEWEST_PYTHON or sys.maxsize < 2**32:
        newest = ".".join(map(str, NEWEST_PYTHON))
        sys.exit(
            f"{TESTED_TORCH} has no wheel for this Python ({sys.version.split()[0]}): "
            f"install 64-bit Python {newest}, and run this again with that."
        )


def require_windows_set_up() -> None:
    if not all(map(find_library, VC_RUNTIME)):
        sys.exit("Microsoft's Visual C++ Redistributable (x64) is missing: install it, and run this again.")
    excess = len(str(ENVIRONMENT / "Lib" / "site-packages")) + LONGEST_LIBRARY_PATH - LONGEST_WINDOWS_PATH
    if excess > 0 and not allows_long_paths():
        sys.exit(
            f"Windows cannot install torch this deep: move {CHECKOUT} to a path at least {excess} "
            "characters shorter, or turn on Windows' long paths."
        )


def allows_long_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        key = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as settings:
            return bool(winreg.QueryValueEx(settings, "LongPathsEnabled")[0])
    return False


def output_of(*command: str | Path) -> str:
    """Returns what a command prints, or "" if it is missing or fails."""
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=60).strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def cuda_build_for(cards: str) -> str | None:
    """Returns torch's build for the newest card, from lines of compute capability and driver version."""
    if not (found := re.findall(r"(\d+\.\d+), (\d+)", cards)):
        return None
    capability, driver = max((float(capability), int(driver)) for capability, driver in found)
    # By torch's release notes: CUDA 12.6 serves 5.0 to 9.0, and CUDA 13.0 serves 7.5 on, with driver 580.
    if capability >= 10 or (capability >= 7.5 and driver >= 580):
        return "cu130"
    return "cu126" if capability >= 5 else None


def prepare_torch() -> list[str]:
    """Installs the build of torch that suits an NVIDIA card. Returns the pin for pip to hold, if any."""
    cards = output_of("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader")
    if not cards and sys.platform != "win32":
        return [TESTED_TORCH]
    installed = output_of(PYTHON, "-c", "from importlib.metadata import version; print(version('torch'))")
    ours = ENVIRONMENT / "installed-torch.txt"
    is_ours = ours.exists() and ours.read_text(encoding="utf-8") == f"torch=={installed}"
    if installed.partition("+")[2] not in ("", "cpu") and not is_ours:
        return []
    build = cuda_build_for(cards)
    if build and (sys.platform, build) != ("linux", PYPI_LINUX_BUILD):
        wanted = f"{TESTED_TORCH}+{build}"
        # uv knows where each build of torch is published.
        uv = "-m", "uv", "pip", "install", "--python", PYTHON, f"--torch-backend={build}", wanted
        if try_pip("uv") and subprocess.call([PYTHON, *uv]) == 0:
            ours.write_text(wanted, encoding="utf-8")
        else:
            print(f"{wanted} could not be fetched, so the GPU may lie unused.", file=sys.stderr)
    return [TESTED_TORCH]


def try_pip(*arguments: str) -> bool:
    return subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *arguments]) == 0


def install_sdks_apart(torch_pin: list[str]) -> None:
    """Installs all else first, so that a camera SDK with no wheel here costs only its own driver."""
    import tomllib

    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    sdks = [each for each in needed if each.startswith(CAMERA_SDKS)]
    run(PYTHON, "-m", "pip", "install", "--quiet", *torch_pin, *(each for each in needed if each not in sdks))
    run(PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--editable", CHECKOUT)
    for sdk in sdks:
        if not try_pip(sdk):
            print(f"{sdk} could not be installed, so only its own cameras will not open.", file=sys.stderr)


def install(extras: str) -> None:
    """Does nothing while pyproject.toml is as it was at the last install."""
    stamp = ENVIRONMENT / f"installed{extras}.toml"
    project = (CHECKOUT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    if sys.platform == "linux":
        install_system_libraries()
    elif sys.platform == "win32":
        require_windows_set_up()
    # Where Python lacks ensurepip, a first attempt leaves an environment with no pip.
    if not shutil.which("pip", path=PYTHON.parent):
        require_python_with_wheels()
        venv.create(ENVIRONMENT, with_pip=True)
    print("Installing Uncomb and its libraries in .venv, which takes a few minutes once.", file=sys.stderr)
    torch_pin = prepare_torch()
    if extras:
        run(PYTHON, "-m", "pip", "install", "--quiet", *torch_pin, "--editable", f"{CHECKOUT}{extras}")
    else:
        if not try_pip(*torch_pin, "--editable", str(CHECKOUT)):
            install_sdks_apart(torch_pin)
        print("Compiling the kernels for this CPU.", file=sys.stderr)
        # If this fails, they are compiled at first use.
        subprocess.call([PYTHON, "-m", "uncomb.app.workflows.precompile"])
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
