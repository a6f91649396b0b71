"""Arrays that start on a cache line, so that no vector straddles two."""

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.runtime.jit import kernel

_LINE_BYTES = 64


def aligned(array: Image, kind: type[np.number]) -> Image:
    """Returns an aligned copy of the array, converted to `kind`."""
    store = np.empty(array.size + _LINE_BYTES, kind)
    copy = store[-store.ctypes.data % _LINE_BYTES // store.itemsize :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


@kernel
def aligned_zeros(count: int, kind: type[np.number]) -> Image:
    """Returns `count` aligned zeros, for use inside a kernel."""
    store = np.zeros(count + _LINE_BYTES, kind)
    first = -np.int64(store.ctypes.data) % _LINE_BYTES // store.itemsize
    return store[first : first + count]
