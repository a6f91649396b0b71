"""The loss that the speckle network learns by, and the batches that it learns from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from uncomb.models.arrays import Floats, Image
from uncomb.models.oct.precision import cpu_bfloat16
from uncomb.models.oct.speckle.noise import SpeckleSimulator
from uncomb.models.oct.speckle.scenes import add_lesions, add_membrane, add_padding, draw_crop
from uncomb.models.training import ranks
from uncomb.models.training.placing import placed

CROP_SHAPE = (128, 160)
"""Layers run across a scan, so a crop is wider than it is tall."""
_FOCUS_WEIGHT = 9
"""A focus's pixels count this much more, since erasing one is worse than squared error says."""
_LEAST_ERROR = (2 / 255) ** 2
"""Errors well under two grey levels cannot be seen, so lowering them further earns little."""

Example = Floats
"""(3, height, width): a noisy crop in 0..1, its target, and the weight of each pixel's error."""
DrawExample = Callable[[np.random.Generator], Example]


@dataclass(frozen=True)
class ExampleSource:
    """Where one example of each batch comes from, and how much its error counts."""

    draw: DrawExample
    weight: float = 1


@dataclass(frozen=True, eq=False)
class SimulatedExamples:
    """Draws crops of clean uint16 `scenes`, with lesions put in, under simulated speckle."""

    scenes: Sequence[Image]
    simulator: SpeckleSimulator

    def __call__(self, rng: np.random.Generator) -> Example:
        scene = draw_crop(self.scenes, CROP_SHAPE, rng)
        add_membrane(scene, rng)
        foci = add_lesions(scene, rng)
        noisy, target = self.simulator(scene, rng)
        add_padding((noisy, target), rng)
        return np.stack([noisy, target, 1 + _FOCUS_WEIGHT * foci])


class SpeckleTask:
    """Minimises the mean of each example's error in decibels, so that faint and strong noise count alike.

    Each batch has one example from each entry of `sources`. `validation` is (count, 3, height, width).
    """

    def __init__(
        self, network: nn.Module, device: str, sources: Sequence[ExampleSource], validation: Floats, seed: int
    ) -> None:
        self.network = placed(network, device)
        self._sources, self._seed = sources, seed
        self._weights = torch.tensor([source.weight for source in sources], device=device)
        self._batch = torch.zeros(len(sources), 3, *CROP_SHAPE, device=device)
        self._validation = torch.from_numpy(validation).to(device)

    def feed(self, step: int) -> None:
        rng = np.random.default_rng([self._seed, ranks.rank(), step])
        self._batch.copy_(torch.from_numpy(np.stack([source.draw(rng) for source in self._sources])))

    def loss(self, generator: torch.Generator) -> Tensor:
        return (self._weights * self._log_errors(self._batch)).mean()

    def validate(self) -> float:
        errors = torch.cat([self._log_errors(batch) for batch in self._validation.split(len(self._batch))])
        return -10 * float(errors.mean())

    def example(self) -> list[Floats]:
        """Returns a validation crop as it came, denoised, and its target."""
        noisy, target, _ = self._validation[:1].split(1, 1)
        return [image[0, 0].cpu().numpy() for image in (noisy, self.network(noisy).clamp(0, 1), target)]

    def _log_errors(self, examples: Tensor) -> Tensor:
        noisy, target, weights = examples.split(1, 1)
        with cpu_bfloat16(examples.device):
            denoised: Tensor = self.network(noisy)
        errors: Tensor = (weights * (denoised - target).square()).mean((1, 2, 3))
        return (errors + _LEAST_ERROR).log10()
