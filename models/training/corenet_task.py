"""Teaching CoreNet from patches of the grid."""

import torch
from torch import Tensor

from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.training.placing import placed
from uncomb.models.training.simulated import SimulatedPatches

EDGE = 2
"""Blocks at a patch's edge, which lack the context that they would have in a frame."""


class CoreNetTask:
    """Errors count against kriging's on the same patch, so faint scenes matter as much as strong ones."""

    def __init__(
        self,
        network: CoreNet,
        training: SimulatedPatches,
        validation: SimulatedPatches,
        device: str,
        batch: int,
    ) -> None:
        self.network = placed(network, device)
        self._training, self._validation = (
            [torch.from_numpy(array).to(device) for array in vars(patches).values()]
            for patches in (training, validation)
        )
        self._batch = batch

    def loss(self, generator: torch.Generator) -> Tensor:
        chosen = torch.randint(
            len(self._training[0]), (self._batch,), generator=generator, device=generator.device
        )
        return self._relative_errors(*(tensor[chosen] for tensor in self._training)).mean()

    def validate(self) -> float:
        """Returns the mean gain over kriging, in dB."""
        batches = zip(*(tensor.split(64) for tensor in self._validation), strict=True)
        return float(-10 * torch.cat([self._relative_errors(*batch) for batch in batches]).log10().mean())

    def _relative_errors(
        self, blocks: Tensor, truth: Tensor, inside: Tensor, active: Tensor, noise: Tensor
    ) -> Tensor:
        blocks, truth, inside = (t.permute(0, 3, 1, 2).float() for t in (blocks, truth, inside))
        restored = self.network(blocks, noise, active[:, None])
        errors = ((torch.stack([restored, blocks]) - truth).square() * inside)[..., EDGE:-EDGE, EDGE:-EDGE]
        ours, krigings = errors.mean((2, 3, 4)) + 1e-7
        return torch.div(ours, krigings)
