"""A training adapter, as the training loop sees it."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from uncomb.models.restoration.paper.networks import discriminator
from uncomb.models.training import ranks
from uncomb.models.training.bundle.adapter import CRITIC_PX, TrainingAdapter
from uncomb.models.training.bundle.patches import Epochs, PatchCache, Patches
from uncomb.models.training.placing import placed
from uncomb.models.training.task import Attempt

ExtraLoss = Callable[[Tensor, Tensor], Tensor]
"""From whitened restored patches, (patches, 1, side, side), and their classes, to a weighted loss."""

_VALIDATION_BATCH = 32


class PatchTask:
    """The loss is the mean squared error of a valid pixel. The score is the held-out pairs' mean PSNR."""

    def __init__(
        self,
        adapter: TrainingAdapter,
        epochs: Epochs,
        validation: PatchCache,
        validation_patches: int,
        critic_width: int,
    ) -> None:
        self.network = adapter.network
        self.extra_loss: ExtraLoss | None = None
        self._adapter, self._epochs, self._validation, self._critic_width = (
            adapter,
            epochs,
            validation,
            critic_width,
        )
        chosen = torch.randperm(validation.count, generator=torch.Generator().manual_seed(0))[
            :validation_patches
        ]
        self._held_out = validation.windows[chosen.to(validation.windows.device)]
        self._batch: Tensor | None = None

    @cached_property
    def critic(self) -> nn.Module:
        torch.manual_seed(0)
        critic: nn.Module = discriminator(self._critic_width)
        return placed(critic, self._held_out.device)

    def feed(self, step: int) -> None:
        batch = self._epochs.batch(step)[ranks.rank() :: ranks.count()]
        self._batch = batch.clone() if self._batch is None else self._batch.copy_(batch)

    def loss(self, generator: torch.Generator) -> Tensor:
        return self.attempt(generator).loss

    def attempt(self, generator: torch.Generator) -> Attempt:
        assert self._batch is not None
        patches = self._epochs.cache.cut(self._batch)
        restored, truth, valid = self._restore(patches)
        loss = (restored - truth).square().sum() / valid.sum().clamp(min=1)
        restored, truth = (images / patches.contrast.view(-1, 1, 1, 1) for images in (restored, truth))
        if self.extra_loss:
            loss = loss + self.extra_loss(restored, patches.label)
        return Attempt(loss, _for_critic(restored), _for_critic(truth))

    def validate(self) -> float:
        errors, counts = torch.zeros((2, self._validation.stacks), device=self._held_out.device)
        for windows in self._held_out.split(_VALIDATION_BATCH):
            patches = self._validation.cut(windows)
            restored, truth, valid = self._restore(patches)
            errors.index_add_(0, patches.stack, (restored - truth).square().sum((1, 2, 3)) * patches.unit**2)
            counts.index_add_(0, patches.stack, valid.sum((1, 2, 3)).float())
        return float(-10 * (errors / counts + 1e-12)[counts > 0].log10().mean())

    def draw_truth(self, held_out: bool, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Returns whitened GT patches and their classes, to train a classifier on."""
        patches = (self._validation if held_out else self._epochs.cache).draw(count, generator)
        truth = self._adapter.truth(patches.layers).nan_to_num() / patches.contrast.view(-1, 1, 1, 1)
        return truth, patches.label

    def _restore(self, patches: Patches) -> tuple[Tensor, Tensor, Tensor]:
        """Both images are zero where the truth is unknown."""
        truth = self._adapter.truth(patches.layers)
        valid = ~truth.isnan()
        return self._adapter.restore(patches.layers) * valid, truth.nan_to_num(), valid


def _for_critic(images: Tensor) -> Tensor:
    tiles = images.unfold(2, CRITIC_PX, CRITIC_PX).unfold(3, CRITIC_PX, CRITIC_PX)
    return tiles.reshape(-1, 1, CRITIC_PX, CRITIC_PX)
