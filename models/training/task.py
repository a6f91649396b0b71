"""What the training loop asks of the thing that it trains."""

from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor, nn


class Task(Protocol):
    """What the training loop needs: a network, its loss and a way to validate it."""

    @property
    def network(self) -> nn.Module:
        """Already on its device. It holds only what is trained and saved, and so no frozen helper."""

    def loss(self, generator: torch.Generator) -> Tensor:
        """Draws one batch, with a generator on the network's device, and scores the network on it."""

    def validate(self) -> float:
        """Returns a score on data that is not trained on. Higher is better."""


@runtime_checkable
class FedTask(Protocol):
    def feed(self, step: int) -> None:
        """Runs before each step and outside any CUDA graph: the place to read files.

        `step` counts from 0 over all stages, so a batch that depends only on it survives a resume.
        """


class Attempt(NamedTuple):
    loss: Tensor
    restored: Tensor
    truth: Tensor


@runtime_checkable
class AdversarialTask(Protocol):
    @property
    def critic(self) -> nn.Module:
        """On the network's device. It gives one logit an image: high for the truth."""

    def attempt(self, generator: torch.Generator) -> Attempt:
        """As `loss`, with the images for the critic."""
