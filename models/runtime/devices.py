"""Choosing where to compute."""

import ctypes
import sys
from importlib.metadata import version

from uncomb.models.errors import ModelError


def choose_device(wanted: str = "auto") -> str:
    """Returns a torch device name. "auto" prefers CUDA, then Apple's MPS, then the CPU."""
    # Importing torch takes over a second and 400 MB, which a machine with no GPU can be spared.
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    found = [
        f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    ]
    found += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": found[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if wanted not in found:
        raise ModelError(f"The device {wanted} is not available here: choose auto or {', '.join(found)}.")
    return wanted


def _may_have_gpu() -> bool:
    build = version("torch").partition("+")[2]
    if build == "cpu":
        return False
    if sys.platform == "darwin" or build.startswith("rocm"):
        return True
    try:
        # PyPI's torch for Linux is built for CUDA, and is no use for it without NVIDIA's driver.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def describe_device(device: str) -> str:
    if not device.startswith("cuda"):
        return device.upper()
    import torch

    return f"CUDA ({torch.cuda.get_device_name(device)})"
