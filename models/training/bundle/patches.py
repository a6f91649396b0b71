"""Cutting patches on the fly, from as many images as fit in a fixed amount of memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Image, Indices, Mask
from uncomb.models.errors import UncombError

_LEAST_COVER = 0.25
"""The share of a patch that must be valid, or it would cost a full patch's time for little loss."""


@dataclass(frozen=True, eq=False)
class LayerStack:
    """One channel of one pair, as a network sees it."""

    layers: Image
    """(height, width, layers) in float16."""
    valid: Mask
    unit: float
    """The share of the GT's white level that 1 in the truth stands for."""
    contrast: float
    """The truth's deviation."""
    label: int


class Patches(NamedTuple):
    layers: Tensor
    """(patches, layers, side, side) in float32."""
    unit: Tensor
    contrast: Tensor
    label: Tensor
    stack: Tensor


def find_windows(valid: Mask, side: int, stride: int) -> Indices:
    """Returns the (row, column) of each window that has a fair part valid, as (windows, 2)."""
    sums = cv2.integral(valid.astype(np.uint8))
    cover = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    return np.asarray(np.argwhere(cover[::stride, ::stride] >= _LEAST_COVER * side**2) * stride, np.int32)


class PatchCache:
    """Holds layer stacks on the device, end to end. Its storage never moves, so a CUDA graph can read it."""

    def __init__(self, layers: int, pixels: int, side: int, stride: int, device: str) -> None:
        self._pixels = torch.empty((pixels, layers), dtype=torch.float16, device=device)
        self._side, self._stride = side, stride
        self._steps = torch.arange(side, device=device)
        self.clear()

    def clear(self) -> None:
        self._used = self.stacks = self.count = 0
        self._rows: list[Image] = []
        self._windows: Tensor | None = None

    def add(self, stacks: Sequence[LayerStack]) -> bool:
        """Adds the stacks and returns True, or adds nothing and returns False if they do not fit."""
        if self._used + sum(stack.valid.size for stack in stacks) > len(self._pixels):
            return False
        for stack in stacks:
            width, size = stack.valid.shape[1], stack.valid.size
            self._pixels[self._used : self._used + size] = torch.from_numpy(stack.layers.reshape(size, -1))
            starts = self._used + find_windows(stack.valid, self._side, self._stride) @ np.array([width, 1])
            facts = [width, stack.unit, stack.contrast, stack.label, self.stacks]
            self._rows.append(np.c_[starts, np.tile(facts, (len(starts), 1))])
            self._used, self.stacks, self.count = self._used + size, self.stacks + 1, self.count + len(starts)
        self._windows = None
        return True

    @property
    def windows(self) -> Tensor:
        """A row for each window, for `cut`. Its numbers are stored as float32's bits in int64."""
        if self._windows is None:
            rows = np.concatenate(self._rows)
            table = rows.astype(np.int64)
            table[:, 2:4] = rows[:, 2:4].astype(np.float32).view(np.int32)
            self._windows = torch.from_numpy(table).to(self._pixels.device)
        return self._windows

    def cut(self, windows: Tensor) -> Patches:
        start, width, unit, contrast, label, stack = windows.unbind(1)
        rows = start[:, None] + width[:, None] * self._steps
        layers = self._pixels[rows[..., None] + self._steps].permute(0, 3, 1, 2).float()
        return Patches(
            layers, unit.int().view(torch.float32), contrast.int().view(torch.float32), label, stack
        )

    def draw(self, count: int, generator: torch.Generator) -> Patches:
        return self.cut(
            self.windows[torch.randint(self.count, (count,), generator=generator, device=generator.device)]
        )


class Epochs:
    """Deals every window once an epoch, in an order that depends only on the seed and the step.

    Pairs that do not fit in the cache together take turns, in groups.
    """

    def __init__(
        self,
        cache: PatchCache,
        load: Callable[[Sequence[int]], Iterable[list[LayerStack]]],
        pairs: int,
        batch: int,
        seed: int,
    ) -> None:
        self.cache, self._load, self._batch, self._seed = cache, load, batch, seed
        self._groups: list[list[int]] = [[]]
        counts = []
        order = np.random.default_rng(seed).permutation(pairs).tolist()
        for index, stacks in zip(order, load(order), strict=True):
            if not cache.add(stacks):
                counts.append(cache.count)
                self._groups.append([])
                cache.clear()
                if not cache.add(stacks):
                    raise UncombError("A frame is too large to train on: crop the frames to the bundle.")
            self._groups[-1].append(index)
        counts.append(cache.count)
        self.windows = sum(counts)
        self._ends = list(accumulate(-(-count // batch) for count in counts))
        self._loaded = len(counts) - 1
        self._shuffled: tuple[tuple[int, int], Tensor] | None = None

    @property
    def steps(self) -> int:
        """In an epoch."""
        return self._ends[-1]

    def batch(self, step: int) -> Tensor:
        """Windows for `PatchCache.cut`."""
        epoch, within = divmod(step, self.steps)
        group = int(np.searchsorted(self._ends, within, side="right"))
        if group != self._loaded:
            self.cache.clear()
            for stacks in self._load(self._groups[group]):
                self.cache.add(stacks)
            self._loaded = group
        first = self._ends[group - 1] if group else 0
        if self._shuffled is None or self._shuffled[0] != (epoch, group):
            order = np.random.default_rng([self._seed, epoch, group]).permutation(self.cache.count)
            # The last batch is filled up from the first.
            order = np.resize(order, (self._ends[group] - first, self._batch))
            self._shuffled = (epoch, group), torch.from_numpy(order).to(self.cache.windows.device)
        return self.cache.windows[self._shuffled[1][within - first]]
