"""Reading an image at the cores in torch, for a GPU."""

import numpy as np

from uncomb.models.arrays import Image, Indices
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.runtime.backend import Array, Backend


class TorchReadout:
    """Does what `CoreReader.read` does for one set of `windows`, in planes that are `width` pixels wide."""

    def __init__(self, reader: CoreReader, windows: Indices, width: int, backend: Backend) -> None:
        corners, x, y = windows.T
        self._backend, self._corners = backend, backend.array(corners[:, None, None])
        self._across, self._down = backend.array(reader.across[x]), backend.array(reader.down[y])
        rows, columns = np.indices((reader.down.shape[1], reader.across.shape[1]))
        self._offsets = backend.array(rows * width + columns)

    def __call__(self, planes: Image) -> Array:
        """Returns (planes, places) on the device, from the host's planes as `to_planes` gives them."""
        pixels = self._backend.pixels(planes).flatten(1)[:, self._corners + self._offsets]
        return ((pixels * self._across[:, None]).sum(3) * self._down).sum(2)
