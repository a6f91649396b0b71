"""What differs between the networks that learn from pairs."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from uncomb.models.arrays import Floats, Image
from uncomb.models.evaluation.pairs import ImagePair, Pixels
from uncomb.models.runtime.model_file import ModelFile
from uncomb.models.training.bundle.patches import LayerStack

CRITIC_PX = 40
"""The side of the patches that the paper's critic takes."""


class TrainingAdapter(Protocol):
    """Fits a network to the training loop. It is made from a `Recipe`, some read pairs and a device."""

    @property
    def network(self) -> nn.Module: ...

    layers: int
    """How many layers a stack has."""
    window: int
    stride: int
    """With `window`, the side of a training patch and the step between patches, in a stack's points."""
    validation_window: int
    cpu_validation_patches: int
    """How many patches a CPU can validate on in the time of a few steps."""
    critic_width: int
    """The channels in the first layer of the adversarial stage's critic."""

    def stacks(self, pair: ImagePair, pixels: Pixels, label: int, training: bool) -> list[LayerStack]:
        """Returns a stack for each channel. All training pairs pass through here before any other."""

    def restore(self, layers: Tensor) -> Tensor:
        """Runs the network, and returns (patches, 1, side, side), where `CRITIC_PX` divides the side."""

    def truth(self, layers: Tensor) -> Tensor:
        """Returns what `restore` should give, with NaN where that is unknown."""

    def picture(self, pair: ImagePair, pixels: Pixels, crop: tuple[slice, slice]) -> Floats:
        """Returns the middle channel of the result in a part of the frame, in the GT's brightness."""

    def to_file(self, tensors: Mapping[str, Image]) -> ModelFile:
        """Returns the model file for these trained weights."""


def planes_of(image: Image, white_level: float, channels: int) -> Floats:
    """Returns (channels, height, width) as shares of white. Colour is averaged, or grey repeated."""
    shares = np.atleast_3d(np.divide(image, white_level, dtype=np.float32))
    if shares.shape[2] != channels:
        shares = np.repeat(shares.mean(axis=2, keepdims=True), channels, axis=2)
    return np.ascontiguousarray(shares.transpose(2, 0, 1))


def channels_of(pixels: Pixels) -> int:
    return 1 if pixels.fb.ndim == 2 else 3
