"""Training a denoiser under the paper's one noise level, or under many."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from uncomb.models.arrays import Floats
from uncomb.models.oct.batches import Batches
from uncomb.models.oct.noise import MOST_NOISE
from uncomb.models.oct.protocol import SIGMA
from uncomb.models.oct.semantic import SemanticLoss, as_score
from uncomb.models.training.placing import placed
from uncomb.models.training.step import mixed_precision

_PAPERS_SHARE = 5 / 8
"""This share of each batch has the paper's noise, and the rest has other levels."""
_SPECKLED_SHARE = 1 / 3
"""This share of the examples at other levels has coarse noise."""


class DenoiserTask:
    """The paper's Eq. 2: squared error, plus the semantic loss if there is one."""

    def __init__(
        self,
        network: nn.Module,
        device: str,
        training: Batches,
        validation: Batches,
        semantic: SemanticLoss | None,
    ) -> None:
        self.network, self.feed = placed(network, device), training.feed
        self._training, self._validation, self._semantic = training, validation, semantic
        self._sigma = torch.full((1, 1, 1, 1), SIGMA, device=device)

    def loss(self, generator: torch.Generator) -> Tensor:
        clean, labels = self._training.draw(generator)
        return self._losses(self.network(_corrupt(clean, generator), self._sigma), clean, labels).mean()

    def validate(self) -> float:
        with mixed_precision(self._sigma.device):
            return as_score(
                self._losses(self.network(noisy, self._sigma), clean, labels)
                for noisy, clean, labels in self._validation_batches()
            )

    @torch.no_grad()
    def example(self) -> list[Floats]:
        """Returns a validation scan with noise, denoised, and clean."""
        noisy, clean, _ = (tensor[:1] for tensor in next(self._validation_batches()))
        denoised = self.network(noisy, self._sigma).clamp(0, 1)
        return [image[0, 0].cpu().numpy() for image in (noisy, denoised, clean)]

    def _validation_batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        generator = torch.Generator(self._sigma.device).manual_seed(0)
        for clean, labels in self._validation:
            yield _corrupt(clean, generator), clean, labels

    def _losses(self, denoised: Tensor, clean: Tensor, labels: Tensor) -> Tensor:
        errors = _squared_errors(denoised, clean)
        return errors + self._semantic(denoised.clamp(0, 1), labels) if self._semantic else errors


class AdaptiveTask(DenoiserTask):
    """Part of each batch has other brightness and other noise, some of it as coarse as speckle."""

    def loss(self, generator: torch.Generator) -> Tensor:
        clean, labels = self._training.draw(generator)
        papers = max(1, int(_PAPERS_SHARE * len(clean)))
        speckled = len(clean) - round(_SPECKLED_SHARE * (len(clean) - papers))

        def between(low: float, high: float) -> Tensor:
            shares = torch.rand(len(clean), 1, 1, 1, generator=generator, device=clean.device)
            return low + (high - low) * shares

        gain, floor, sigma = between(0.9, 1.1), between(-0.25, 0.25).relu(), between(0.1, 1) ** 2 * MOST_NOISE
        gain[papers:] *= between(0.35, 1.25)[papers:]
        floor[:papers], sigma[:papers], sigma[speckled:] = 0, SIGMA, between(0.005, 0.07)[speckled:]
        clean = (floor + (1 - floor) * gain * clean).clamp(0, 1)
        noise = torch.randn(clean.shape, generator=generator, device=clean.device)
        noise[speckled:] = _coarsen(noise[speckled:], *(between(0.15, 0.7)[speckled:] for _ in range(2)))
        # In use the level is an estimate, which the scan's own texture raises a little.
        denoised = self.network((clean + sigma * noise).clamp(0, 1), sigma * between(0.97, 1.07))
        # Errors grow about as the noise does, so this weighs the levels alike.
        others = _squared_errors(denoised[papers:], clean[papers:]) * SIGMA / sigma[papers:].flatten()
        losses = torch.cat([self._losses(denoised[:papers], clean[:papers], labels[:papers]), others])
        # Unscaled, the coarse levels' gradients would sink towards Adam's epsilon.
        return losses.mean() / SIGMA**2


def _corrupt(clean: Tensor, generator: torch.Generator) -> Tensor:
    return (clean + SIGMA * torch.randn(clean.shape, generator=generator, device=clean.device)).clamp(0, 1)


def _coarsen(noise: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Blurs by (side, 1, side) on each axis, and keeps the level that `estimate_noise` measures."""
    for axis, side in ((3, across), (2, down)):
        noise = noise + side * (noise.roll(1, axis) + noise.roll(-1, axis))
    return noise * ((across**2 + (1 - across) ** 2) * (1 + 2 * down**2)).rsqrt()


def _squared_errors(denoised: Tensor, clean: Tensor) -> Tensor:
    return (denoised - clean).square().mean((1, 2, 3))
