"""Running one torch function on frame after frame with the least overhead that the device allows."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from uncomb.models.arrays import Image


class Replay:
    """Arrays of fixed shapes in, an array out. On CUDA, the copies through pinned memory and the function
    are captured as one graph; elsewhere the function just runs.

    torch does little with uint16, so those arrays pass as int16 with the same bits: see `as_float`.
    """

    def __init__(
        self, function: Callable[..., Tensor], examples: Sequence[Image], device: torch.device
    ) -> None:
        self._function, self._device = function, device
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs = [torch.from_numpy(_signed(example).copy()) for example in examples]
        if device.type == "cuda":
            self._inputs = [tensor.pin_memory() for tensor in self._inputs]
            self._capture()
        self._staging = [tensor.numpy() for tensor in self._inputs]

    def __call__(self, *arrays: Image) -> Image:
        for staging, array in zip(self._staging, arrays, strict=True):
            np.copyto(staging, _signed(array))
        if self._graph is None:
            result = self._compute().cpu().numpy()
        else:
            self._graph.replay()
            torch.cuda.current_stream(self._device).synchronize()
            result = self._output.numpy().copy()
        return result.view(np.uint16) if result.dtype == np.int16 else result

    @torch.no_grad()
    def _compute(self) -> Tensor:
        return self._function(
            *(tensor.to(self._device, non_blocking=tensor.is_pinned()) for tensor in self._inputs)
        )

    def _capture(self) -> None:
        with torch.cuda.device(self._device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            # Libraries choose their algorithms and allocate on the first runs, which a capture must not see.
            with torch.cuda.stream(stream):
                for _ in range(3):
                    self._output = self._compute().cpu().pin_memory()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._output.copy_(self._compute(), non_blocking=True)


def as_float(pixels: Tensor) -> Tensor:
    """float32 from a frame that `Replay` passed in."""
    return (pixels.int() & 0xFFFF).float() if pixels.dtype == torch.int16 else pixels.float()


def as_pixels(image: Tensor, like: Tensor) -> Tensor:
    """The reverse of `as_float`, rounding. The image must be within the type's range."""
    if like.is_floating_point():
        return image
    return (image + 0.5).int().short() if like.dtype == torch.int16 else (image + 0.5).to(like.dtype)


def _signed(array: Image) -> Image:
    return array.view(np.int16) if array.dtype == np.uint16 else array
