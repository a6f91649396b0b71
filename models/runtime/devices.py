"""Choosing where to compute."""

import ctypes
import re
import sys
from importlib.metadata import version
from typing import TYPE_CHECKING

from uncomb.models.errors import ModelError

if TYPE_CHECKING:
    from uncomb.models.runtime.backend import Backend


def choose_device(wanted: str = "auto") -> str:
    """Returns a torch device name. "auto" prefers CUDA, then Apple's MPS, then the CPU."""
    # Importing torch takes over a second and 400 MB, which a machine with no GPU can be spared.
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    found = [f"cuda:{index}" for index in range(count) if _has_kernels(index)]
    found += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": found[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if wanted not in found:
        raise ModelError(f"The device {wanted} is not available here: choose auto or {', '.join(found)}.")
    return wanted


def choose_backend(device: str, *, in_torch: bool = False) -> "Backend":
    """Returns the array operations for a torch `device`: torch's on CUDA or with `in_torch`, else numpy's."""
    if in_torch or device.startswith("cuda"):
        from uncomb.models.runtime.torch_backend import TorchBackend

        return TorchBackend(device)
    from uncomb.models.runtime.backend import Backend

    return Backend()


def why_gpu_is_unused() -> str:
    """Returns a sentence if an NVIDIA GPU is there but cannot be used, or else "". It may import torch."""
    if not _has_nvidia_driver() or choose_device() != "cpu":
        return ""
    import torch

    if not torch.version.cuda:
        cause = "this torch is built for the CPU only: install its CUDA build"
    elif not torch.cuda.is_available():
        cause = f"CUDA {torch.version.cuda} finds none that it can use: update the NVIDIA driver"
    else:
        cause = f"this torch has no code for the {torch.cuda.get_device_name(0)}: install a build that has"
    return f"The NVIDIA GPU is not used, because {cause}. Uncomb runs on the CPU."


def _has_kernels(index: int) -> bool:
    """Tells whether torch was compiled for a card. It lists one that is too old or too new all the same."""
    import torch

    if not (targets := re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))):
        return True
    card = torch.cuda.get_device_capability(index)
    # Machine code runs on later cards of its own generation, and PTX ("compute") on any later card.
    return any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in targets
    )


def _may_have_gpu() -> bool:
    build = version("torch").partition("+")[2]
    if build == "cpu":
        return False
    if sys.platform == "darwin" or build.startswith("rocm"):
        return True
    # PyPI's torch for Linux is built for CUDA, and is no use for it without NVIDIA's driver.
    return _has_nvidia_driver()


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def describe_device(device: str) -> str:
    if not device.startswith("cuda"):
        return device.upper()
    import torch

    return f"CUDA ({torch.cuda.get_device_name(device)})"
