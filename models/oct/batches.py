"""Prepared scans, and their way to the device a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uncomb.models.arrays import Image
from uncomb.models.training import ranks

_MOST_RESIDENT_BYTES = 2**30
"""A set up to this size fits on any GPU beside the network."""


@dataclass(frozen=True, eq=False)
class Views:
    """Square views of scans, prepared as in the paper, with the index of each one's class."""

    pixels: Image
    """The views as (count, side, side) uint8, which may be mapped from a file."""
    labels: NDArray[np.int64]


class Batches:
    """Each epoch shows every view once. A small set stays on the device; a large one is read as needed."""

    def __init__(self, views: Views, size: int, device: str, seed: int = 0, flips: bool = False) -> None:
        home = device if views.pixels.nbytes <= _MOST_RESIDENT_BYTES else "cpu"
        self._pixels, self._labels = (torch.from_numpy(a).to(home) for a in (views.pixels, views.labels))
        self.size, self._seed, self._flips = min(size, len(views.labels)), seed, flips
        self._batch = [tensor[: self.size].to(device, copy=True) for tensor in (self._pixels, self._labels)]
        self._epoch, self._order = -1, torch.empty(0)

    @property
    def per_epoch(self) -> int:
        return max(1, len(self._labels) // (self.size * ranks.count()))

    def feed(self, step: int) -> None:
        """Loads the batch of a training step, which is the same after resuming."""
        epoch, index = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._labels))
            order = np.resize(order, (self.per_epoch, ranks.count(), self.size))[:, ranks.rank()]
            self._epoch, self._order = epoch, torch.from_numpy(order).to(self._labels.device)
        self._load(self._order[index])

    def draw(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Returns the batch that was fed last, as (size, 1, side, side) in 0..1, and its labels."""
        images, labels = self._batch[0][:, None] / 255, self._batch[1]
        if self._flips:
            mirrored = torch.rand(self.size, 1, 1, 1, generator=generator, device=generator.device) < 0.5
            images = torch.where(mirrored, images.flip(3), images)
        return images, labels

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields batches that hold every view once, in order."""
        device = self._batch[0].device
        for pixels, labels in zip(self._pixels.split(self.size), self._labels.split(self.size), strict=True):
            yield pixels.to(device)[:, None] / 255, labels.to(device)

    def _load(self, indices: Tensor) -> None:
        for batch, source in zip(self._batch, (self._pixels, self._labels), strict=True):
            batch.copy_(source[indices])
