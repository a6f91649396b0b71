"""Sets up Uncomb in .venv, with nothing but Python, and runs it.

python resources/launch.py [ARGUMENTS]          opens the window, or runs `uncomb ARGUMENTS`
python resources/launch.py test [ARGUMENTS]     runs `pytest ARGUMENTS`

This file also runs on Python 3.8, so that it can fetch a newer one.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import venv
from contextlib import suppress
from ctypes.util import find_library
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ENVIRONMENT = CHECKOUT / ".venv"
PYTHON_IN_ENVIRONMENT = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
PYTHON = ENVIRONMENT / PYTHON_IN_ENVIRONMENT
TESTED_VERSIONS = CHECKOUT / "resources" / "constraints.txt"
# Each tested version has a wheel for these, which `.ci/lock` checks.
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
OLDEST, NEWEST = (f"{major}.{minor}" for major, minor in (OLDEST_PYTHON, NEWEST_PYTHON))
SUPPORTED_PYTHONS = f"64-bit Python {OLDEST} to {NEWEST}"
HAS_WHEELS = f"""
import sys, sysconfig
print(
    {OLDEST_PYTHON} <= sys.version_info[:2] <= {NEWEST_PYTHON}
    and sys.maxsize > 2**32
    and sysconfig.get_platform() != "win-arm64"
    and not sysconfig.get_config_var("Py_GIL_DISABLED")
)
"""

# These two, and `cuda_build_for`, follow from the tested version of torch.
PYPI_LINUX_BUILD = "cu130"
LONGEST_LIBRARY_PATH = 174  # Characters below site-packages, in torch's licences.

LONGEST_WINDOWS_PATH = 259
LOAD_VC_RUNTIME = "from ctypes import CDLL; print(CDLL('msvcp140.dll'), CDLL('vcruntime140_1.dll'))"
CAMERA_SDKS = ("pypylon", "harvesters")
NOT_INSTALLED = (
    "The libraries could not be installed, for the reason that pip gives above: check the connection and "
    "the systems that docs/install.md lists, and run this again."
)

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


def prepare_environment() -> None:
    # Where Python lacks ensurepip, a first attempt leaves an environment with no pip.
    if not shutil.which("pip", path=str(PYTHON.parent)):
        if has_wheels(sys.executable):
            venv.create(ENVIRONMENT, with_pip=True)
        elif not make_environment_on_another_python():
            sys.exit(
                f"Uncomb's libraries have no wheels for this Python ({sys.version.split()[0]}), and no other "
                f"could be fetched: install {SUPPORTED_PYTHONS}, and run this again with that."
            )
    if not has_wheels(PYTHON):
        sys.exit(
            f"The Python of {ENVIRONMENT} is gone, or is not {SUPPORTED_PYTHONS}: "
            "delete that folder, and run this again."
        )


def has_wheels(python: str | Path) -> bool:
    return output_of(python, "-c", HAS_WHEELS) == "True"


def make_environment_on_another_python() -> bool:
    """Has uv find a supported Python on this computer, or else download one. Returns whether it could."""
    print(f"Uncomb needs {SUPPORTED_PYTHONS}: finding or fetching one.", file=sys.stderr)
    request = f"cpython->={OLDEST},<{NEWEST_PYTHON[0]}.{NEWEST_PYTHON[1] + 1}"
    if sys.platform == "win32":
        # A 32-bit or Arm Python installs a uv that looks for its own kind.
        request += "-windows-x86_64-none"
    with tempfile.TemporaryDirectory() as folder:
        python = str(Path(folder, PYTHON_IN_ENVIRONMENT))
        uv_venv = python, "-m", "uv", "venv", "--no-project", "--allow-existing", "--seed"
        steps = (
            [sys.executable, "-m", "venv", folder],
            [python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", tested("uv")],
            [*uv_venv, "--python", request, str(ENVIRONMENT)],
        )
        return all(subprocess.call(step) == 0 for step in steps)


def require_vc_runtime() -> None:
    # The environment's Python is asked, since a 32-bit one would look for the 32-bit runtime.
    if not output_of(PYTHON, "-c", LOAD_VC_RUNTIME):
        sys.exit("Microsoft's Visual C++ Redistributable (x64) is missing: install it, and run this again.")


def require_short_path() -> None:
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


def name_in(requirement: str) -> str:
    """Returns the normalised name of the library in a requirement such as `Typing_Extensions>=4`."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def tested_pins() -> list[str]:
    return [line for line in TESTED_VERSIONS.read_text("utf-8").splitlines() if not line.startswith("#")]


def tested(library: str) -> str:
    return next(pin for pin in tested_pins() if name_in(pin) == library)


def installed_version(library: str) -> str:
    return output_of(PYTHON, "-c", f"from importlib.metadata import version; print(version('{library}'))")


def installed_requirements(library: str) -> list[str]:
    """Returns what a library in the environment requires, without its extras."""
    code = f"from importlib.metadata import requires; print(*requires('{library}'), sep='\\n')"
    return [line for line in output_of(PYTHON, "-c", code).splitlines() if "extra ==" not in line]


def prepare_torch() -> Path:
    """Installs the build of torch that suits an NVIDIA card. Returns the constraints for the rest."""
    record = ENVIRONMENT / "installed-torch.txt"
    ours = {tested("torch"), *(record.read_text("utf-8").split() if record.exists() else ())}
    installed = installed_version("torch")
    if is_gpu_build(installed) and f"torch=={installed}" not in ours:
        return constraints_keeping_torch(installed)
    cards = output_of("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader")
    build = cuda_build_for(cards)
    if build and (sys.platform, build) != ("linux", PYPI_LINUX_BUILD):
        wanted = f"{tested('torch')}+{build}"
        # uv knows where each build of torch is published.
        uv = "-m", "uv", "pip", "install", "--python", PYTHON, f"--torch-backend={build}", wanted
        if try_pip(tested("uv")) and subprocess.call([PYTHON, *uv]) == 0:
            ours.add(wanted)
        else:
            print(f"{wanted} could not be fetched, so the GPU may lie unused.", file=sys.stderr)
    record.write_text("\n".join(sorted(ours)), "utf-8")
    return TESTED_VERSIONS


def is_gpu_build(version: str) -> bool:
    """Returns whether a version of torch can use a GPU. PyPI's has no label, and on Linux has CUDA."""
    number, _, label = version.partition("+")
    return label != "cpu" if label else bool(number) and sys.platform == "linux"


def constraints_keeping_torch(version: str) -> Path:
    """Returns constraints that hold the user's own torch, and leave it to choose what it requires."""
    print(f"Keeping your own torch {version}.", file=sys.stderr)
    free = {"torch", *map(name_in, installed_requirements("torch"))}
    pins = [f"torch=={version}", *(pin for pin in tested_pins() if name_in(pin) not in free)]
    constraints = ENVIRONMENT / "constraints.txt"
    constraints.write_text("\n".join(pins), "utf-8")
    return constraints


def try_pip(*arguments: str | Path) -> bool:
    return subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *arguments]) == 0


def try_linking_checkout(extras: str, *options: str | Path) -> bool:
    """Installs Uncomb so that it runs from this clone. Returns whether that worked."""
    worked = try_pip(*options, "--editable", f"{CHECKOUT}{extras}")
    # The link is written in UTF-8, but Python 3.11 reads it in Windows' code page. Both agree on ASCII.
    for link in ENVIRONMENT.glob("Lib/site-packages/*uncomb.pth"):
        link.write_text(f"import sys; sys.path.append({str(CHECKOUT / 'build' / 'editable')!a})\n", "ascii")
    return worked


def install_sdks_apart(constraints: Path) -> None:
    """Installs all else first, so that a camera SDK with no wheel here costs only its own driver."""
    if not try_linking_checkout("", "--no-deps"):
        sys.exit(NOT_INSTALLED)
    needed = installed_requirements("uncomb")
    sdks = [each for each in needed if name_in(each) in CAMERA_SDKS]
    if not try_pip("--constraint", constraints, *(each for each in needed if each not in sdks)):
        sys.exit(NOT_INSTALLED)
    for sdk in sdks:
        if not try_pip("--constraint", constraints, sdk):
            print(f"{sdk} could not be installed, so only its own cameras will not open.", file=sys.stderr)


def install(extras: str) -> None:
    """Does nothing while pyproject.toml and the tested versions are as they were at the last install."""
    stamp = ENVIRONMENT / f"installed{extras}.txt"
    wanted = (CHECKOUT / "pyproject.toml").read_bytes() + TESTED_VERSIONS.read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    if sys.platform == "linux":
        install_system_libraries()
    if sys.platform == "win32":
        require_short_path()
    prepare_environment()
    if sys.platform == "win32":
        require_vc_runtime()
    print("Installing Uncomb and its libraries in .venv, which takes a few minutes once.", file=sys.stderr)
    constraints = prepare_torch()
    if not try_linking_checkout(extras, "--constraint", constraints):
        if extras:  # The tests need both SDKs.
            sys.exit(NOT_INSTALLED)
        install_sdks_apart(constraints)
    if not extras:
        print("Compiling the kernels for this CPU.", file=sys.stderr)
        # If this fails, they are compiled at first use.
        subprocess.call([PYTHON, "-m", "uncomb.app.workflows.precompile"])
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["test"]:
        install("[test]")
        os.chdir(CHECKOUT)
        run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments[1:])
    else:
        install("")
        run(PYTHON, "-m", "uncomb.app", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
