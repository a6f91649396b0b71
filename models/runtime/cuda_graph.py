"""Running one torch function on frame after frame with the least overhead that the device allows."""

import threading
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Image

_BUFFERS = 5  # Results that callers may hold before one has to be copied.
_capturing = threading.Lock()
"""A capture begins by synchronising the whole device, which would void another thread's capture."""


class CudaGraph:
    """Runs a function from arrays of fixed shapes to an array. On CUDA, the copies in and the function
    are captured as one graph; elsewhere the function just runs.

    torch does little with uint16, so those arrays pass as int16 with the same bits: see `as_float`.
    """

    def __init__(
        self, function: Callable[..., Tensor], examples: Sequence[Image], device: torch.device
    ) -> None:
        self._function, self._device = function, device
        self._graph: torch.cuda.CUDAGraph | None = None
        self._free: list[Tensor] = []
        self._inputs = [torch.from_numpy(as_signed(example).copy()) for example in examples]
        if device.type == "cuda":
            self._inputs = [tensor.pin_memory() for tensor in self._inputs]
            self._capture()
        self._staging = [tensor.numpy() for tensor in self._inputs]

    def __call__(self, *arrays: Image) -> Image:
        for staging, array in zip(self._staging, arrays, strict=True):
            np.copyto(staging, as_signed(array))
        if self._graph is None:
            self._output = self._compute()
        else:
            self._graph.replay()
        result = self._fetch()
        return result.view(np.uint16) if result.dtype == np.int16 else result

    def _fetch(self) -> Image:
        """Lends the buffer that the device wrote to, until the array and its views are gone, to save a copy.

        The last free one is copied from instead, so a caller who keeps every result pins no more memory.
        """
        output, on_cuda = self._output, self._graph is not None
        if not self._free:
            self._free += [
                torch.empty(output.shape, dtype=output.dtype, pin_memory=on_cuda) for _ in range(_BUFFERS)
            ]
        is_spare = len(self._free) > 1
        buffer = self._free.pop() if is_spare else self._free[0]
        buffer.copy_(output, non_blocking=on_cuda)
        if on_cuda:
            torch.cuda.current_stream(self._device).synchronize()
        array = buffer.numpy()
        if not is_spare:
            return array.copy()
        weakref.finalize(array, self._free.append, buffer)
        return array

    @torch.no_grad()
    def _compute(self) -> Tensor:
        return self._function(
            *(tensor.to(self._device, non_blocking=tensor.is_pinned()) for tensor in self._inputs)
        )

    def _capture(self) -> None:
        with _capturing, torch.cuda.device(self._device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            # Libraries choose their algorithms and allocate on the first runs, which a capture must not see.
            with torch.cuda.stream(stream):
                for _ in range(3):
                    self._compute().cpu()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._output = self._compute()


def as_float(pixels: Tensor) -> Tensor:
    """Returns float32 from a frame that `CudaGraph` passed in."""
    return (pixels.int() & 0xFFFF).float() if pixels.dtype == torch.int16 else pixels.float()


def as_pixels(image: Tensor, like: Tensor) -> Tensor:
    """Rounds an image back to the type of `like`, within whose range it must lie."""
    if like.is_floating_point():
        return image
    return (image + 0.5).int().short() if like.dtype == torch.int16 else (image + 0.5).to(like.dtype)


def as_signed(array: Image) -> Image:
    """Returns a frame in a type that torch computes with, which `as_float` undoes."""
    return array.view(np.int16) if array.dtype == np.uint16 else array
