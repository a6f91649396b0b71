"""The one way that kernels are compiled: cached on disk, and releasing the GIL so threads overlap."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

from uncomb.models.runtime import simd

P = ParamSpec("P")
R = TypeVar("R")

# Everything but "nnan" and "ninf", so that a test for NaN still works.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    compiled = numba.njit(
        function, nogil=True, no_cfunc_wrapper=True, fastmath=_FAST_MATH, error_model="numpy"
    )
    # Numba watches only the kernel's own file. After an update it would keep the old constants and kernels
    # that were compiled in from other files.
    imported = [
        getattr(value, "stamp", value)
        for value in function.__globals__.values()
        if isinstance(value, int | float) or numba.extending.is_jitted(value)
    ]
    files = [_checksum(file) for file in (__file__, simd.__file__, inspect.getfile(function))]
    compiled.stamp = zlib.crc32(repr(imported + files).encode())
    with suppress(RuntimeError):  # No folder is writable, as on some clusters.
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = compiled.stamp
    return cast(Callable[P, R], compiled)


@cache
def _checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())
