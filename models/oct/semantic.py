"""The semantic loss of Laves 2019, and the classifier behind it. It serves any images that carry labels."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.oct.protocol import SEMANTIC_WEIGHT
from uncomb.models.oct.weights import pretrained_classifier
from uncomb.models.training.monitor import Monitor
from uncomb.models.training.placing import placed
from uncomb.models.training.schedule import Schedule
from uncomb.models.training.step import mixed_precision

Labelled = tuple[Tensor, Tensor]
"""Images as (batch, 1, height, width), and their classes."""
Draw = Callable[[torch.Generator], Labelled]

_PATCH_STEPS = 1000
_VALIDATION_DRAWS = 4


def as_score(losses: Iterable[Tensor]) -> float:
    """Returns -10 log10 of the images' mean loss, so that higher is better and squared error is PSNR."""
    return -10 * math.log10(float(torch.cat(list(losses)).mean()) + 1e-30)


class SemanticLoss:
    """Each image's weighted cross-entropy under a frozen classifier. Gradients pass through to the images."""

    def __init__(self, classifier: nn.Module, device: str, weight: float = SEMANTIC_WEIGHT) -> None:
        self._classifier, self._weight = placed(classifier, device).eval().requires_grad_(False), weight

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        return self._weight * _cross_entropies(self._classifier, images, labels)


class ClassifierTask:
    """Trains a classifier by cross-entropy on the batches that `draw` returns."""

    def __init__(
        self,
        classifier: nn.Module,
        device: str,
        draw: Draw,
        validation: Iterable[Labelled],
        feed: Callable[[int], None] = lambda step: None,
    ) -> None:
        self.network, self.feed = placed(classifier, device), feed
        self._draw, self._validation = draw, validation

    def loss(self, generator: torch.Generator) -> Tensor:
        return _cross_entropies(self.network, *self._draw(generator)).mean()

    def validate(self) -> float:
        with mixed_precision(next(self.network.parameters()).device):
            return as_score(_cross_entropies(self.network, *batch) for batch in self._validation)


def learn_semantic_loss(
    draw_training: Draw,
    draw_validation: Draw,
    classes: int,
    device: str,
    monitor: Monitor,
    minutes: float,
    imagenet: Path | None = None,
) -> Callable[[Tensor, Tensor], Tensor]:
    """Fine-tunes a ResNet-34 on labelled patches, and returns its mean loss for restored ones."""
    generator = torch.Generator(device).manual_seed(0)
    validation = [draw_validation(generator) for _ in range(_VALIDATION_DRAWS)]
    task = ClassifierTask(pretrained_classifier(classes, imagenet), device, draw_training, validation)
    schedule = Schedule(_PATCH_STEPS, minutes, learning_rate=1e-4, warm_up_steps=10)
    monitor.train(task, [schedule], name="classifier", identity=f"{classes} classes")
    losses = SemanticLoss(task.network, device)
    return lambda images, labels: losses(images, labels).mean()


def _cross_entropies(classifier: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(classifier(images).float(), labels, reduction="none")
