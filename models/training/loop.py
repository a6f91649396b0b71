"""The one training loop. A `Task` says what to learn; this decides for how long, and what to keep."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from uncomb.models.arrays import Image


class Task(Protocol):
    network: nn.Module
    """Already on its device."""

    def loss(self, generator: torch.Generator) -> Tensor:
        """Draws one batch, with a generator on the network's device, and scores the network on it."""

    def validate(self) -> float:
        """A score on data that is not trained on. Higher is better."""


@dataclass(frozen=True)
class Schedule:
    """A short warm-up, then a cosine decay that ends with the steps or the minutes, whichever run out first."""

    steps: int
    minutes: float = math.inf
    learning_rate: float = 2e-3
    validations: int = 20
    seed: int = 0


@dataclass(frozen=True)
class Progress:
    step: int
    done: float
    """From 0 to 1."""
    seconds: float
    loss: float
    score: float


@dataclass(frozen=True)
class Trained:
    tensors: dict[str, Image]
    """The weights that validated best."""
    score: float
    steps: int
    seconds: float


def train(task: Task, schedule: Schedule, report: Callable[[Progress], None] = lambda _: None) -> Trained:
    network = task.network
    device = next(network.parameters()).device
    on_cuda = device.type == "cuda"
    generator = torch.Generator(device).manual_seed(schedule.seed)
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=on_cuda)
    best_score, best = _validate(task), _snapshot(network)
    start, step, done, validated = time.perf_counter(), 0, 0.0, 0
    while done < 1:
        for group in optimiser.param_groups:
            group["lr"] = (
                schedule.learning_rate * min(1, (step + 1) / 50) * (1 + math.cos(math.pi * done)) / 2
            )
        with torch.autocast(device.type, torch.bfloat16, enabled=on_cuda):
            loss = task.loss(generator)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        step += 1
        seconds = time.perf_counter() - start
        done = min(1, max(step / schedule.steps, seconds / (60 * schedule.minutes)))
        if int(done * schedule.validations) > validated:
            validated = int(done * schedule.validations)
            score = _validate(task)
            if score > best_score:
                best_score, best = score, _snapshot(network)
            report(Progress(step, done, seconds, loss.item(), score))
    return Trained(best, best_score, step, time.perf_counter() - start)


def _validate(task: Task) -> float:
    task.network.eval()
    with torch.no_grad():
        score = task.validate()
    task.network.train()
    return score


def _snapshot(network: nn.Module) -> dict[str, Image]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
