"""How long and how fast to train, and what comes of it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from uncomb.models.arrays import Image


@dataclass(frozen=True)
class Schedule:
    """One stage of training with Adam. It ends with the steps or the minutes, whichever run out first."""

    steps: int
    minutes: float = math.inf
    learning_rate: float = 2e-3
    validations: int = 20
    """Evenly spaced. Under a time budget, some are skipped if they take over a fifth of the time."""
    seed: int = 0
    decay: Literal["cosine", "plateau"] = "cosine"
    """ "plateau" cuts the rate tenfold when the training loss stalls for over `patience` validations."""
    patience: int = 5
    warm_up_steps: int = 50
    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0
    clip: float | None = 1
    """The largest norm of the gradient."""
    adversarial: float = 0
    """The weight of the critic's cross-entropy. Above zero, the critic and the network take turns."""
    critic_rate: float = 1e-4
    graph: bool = False
    """On CUDA, replay the step as one graph. The loss must keep its shapes and never wait for the GPU."""
    gives_up: bool = field(default=False, repr=False)
    """Whether to end early if the score does not rise above its start, even at a tenth of the rate.

    It is left out of the text by which checkpoints know their schedule, so that older ones still resume.
    """

    def rate_share(self, step: int, done: float, cuts: int) -> float:
        """Returns the learning rate as a share of its peak."""
        decay = (1 + math.cos(math.pi * done)) / 2 if self.decay == "cosine" else 1
        return min(1, (step + 1) / max(self.warm_up_steps, 1)) * decay * 0.1**cuts


@dataclass(frozen=True)
class Progress:
    """One validation."""

    step: int
    done: float
    """From 0 to 1, over all stages."""
    seconds: float
    loss: float
    """The task's own loss, averaged since the last validation."""
    score: float
    stage: int = 0


@dataclass(frozen=True)
class Trained:
    """The best weights of a run, with its scores and length."""

    tensors: dict[str, Image]
    """The weights that validated best."""
    score: float
    steps: int
    seconds: float
    first_score: float
    """Before any training."""
    history: tuple[Progress, ...]
    stopped: bool
    """Whether it was told to stop before the end."""
    gave_up: bool = False
    """Whether it ended early, since it could not beat its starting score."""
