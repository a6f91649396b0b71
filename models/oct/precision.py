"""Computing in bfloat16 on the CPUs that have instructions for it."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features


def cpu_bfloat16(device: torch.device) -> AbstractContextManager[object]:
    """Runs convolutions in bfloat16 on a CPU with AVX-512 BF16, which halves their time.

    Other CPUs would emulate it, more slowly than float32, so there it changes nothing.
    """
    if device.type == "cpu" and _has_bfloat16():
        return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
    return nullcontext()


@cache
def _has_bfloat16() -> bool:
    # LLVM knows the features of x86 CPUs on every system, and raises for some others.
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(
        get_host_cpu_features().get("avx512bf16")
    )
