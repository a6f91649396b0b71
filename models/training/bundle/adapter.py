"""What differs between the networks that learn from pairs."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from uncomb.models.arrays import Floats, Image
from uncomb.models.evaluation.cases import ImagePair, Pixels
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.bundle.patches import LayerStack

CRITIC_PX = 40


class TrainingAdapter(Protocol):
    @property
    def network(self) -> nn.Module: ...

    layers: int
    """In a sheet."""
    window: int
    stride: int
    validation_window: int

    def stacks(self, case: ImagePair, pixels: Pixels, label: int, training: bool) -> list[LayerStack]:
        """Every training pair passes through here before any other does."""

    def restore(self, layers: Tensor) -> Tensor:
        """From patches of sheets to (patches, 1, side, side), where `CRITIC_PX` divides the side."""

    def truth(self, layers: Tensor) -> Tensor:
        """What `restore` should give. It is NaN where that is unknown."""

    def picture(self, case: ImagePair, pixels: Pixels, crop: tuple[slice, slice]) -> Floats:
        """The network's result in a part of the frame, in the GT's brightness, for the middle channel."""

    def to_file(self, tensors: Mapping[str, Image]) -> ModelFile: ...


def planes_of(image: Image, white_level: float, channels: int) -> Floats:
    """(channels, height, width), as shares of the white level. Colour is averaged, or grey repeated."""
    shares = np.atleast_3d(np.divide(image, white_level, dtype=np.float32))
    if shares.shape[2] != channels:
        shares = np.repeat(shares.mean(axis=2, keepdims=True), channels, axis=2)
    return np.ascontiguousarray(shares.transpose(2, 0, 1))


def channels_of(pixels: Pixels) -> int:
    return 1 if pixels.fb.ndim == 2 else 3
