"""Teaching CoreNet from patches of the grid."""

import copy

import torch
from torch import Tensor

from uncomb.models.restoration.corenet.network import CoreNet
from uncomb.models.training.placing import placed
from uncomb.models.training.simulated import SimulatedPatches

EDGE = 2
"""Blocks at a patch's edge, which lack the context that they would have in a frame."""
_FLUX_WEIGHT = 100
"""The weight of the light that a tuned network adds to a patch. Squared error alone dims beads by 5%."""
_ANCHOR_WEIGHT = 3
"""The weight of a tuned network's departure from what it made of tissue before."""


class CoreNetTask:
    """Errors count against kriging's on the same patch, so faint scenes matter as much as strong ones."""

    def __init__(
        self,
        network: CoreNet,
        training: SimulatedPatches,
        validation: SimulatedPatches,
        device: str,
        batch: int,
        is_tuning: bool = False,
    ) -> None:
        """With `is_tuning`, the network learns the extra scenes and to keep flux, and holds to the rest."""
        self.network = placed(network, device)
        self._training, self._validation = (
            [torch.from_numpy(array).to(device) for array in vars(patches).values()]
            for patches in (training, validation)
        )
        self._batch = batch
        self._before = copy.deepcopy(self.network).requires_grad_(False) if is_tuning else None

    def loss(self, generator: torch.Generator) -> Tensor:
        chosen = torch.randint(
            len(self._training[0]), (self._batch,), generator=generator, device=generator.device
        )
        return self._relative_errors(*(tensor[chosen] for tensor in self._training)).mean()

    def validate(self) -> float:
        """Returns the mean gain over kriging in dB, or in tuning the mean loss in dB below 1."""
        batches = zip(*(tensor.split(64) for tensor in self._validation), strict=True)
        errors = torch.cat([self._relative_errors(*batch) for batch in batches])
        return float(-10 * (errors.mean() if self._before else errors).log10().mean())

    def _relative_errors(
        self, blocks: Tensor, truth: Tensor, inside: Tensor, active: Tensor, noise: Tensor, is_extra: Tensor
    ) -> Tensor:
        blocks, truth, inside = (t.permute(0, 3, 1, 2).float() for t in (blocks, truth, inside))
        restored = self.network(blocks, noise, active[:, None])

        def error(first: Tensor, second: Tensor) -> Tensor:
            return ((first - second).square() * inside)[..., EDGE:-EDGE, EDGE:-EDGE].mean((1, 2, 3)) + 1e-7

        ours = error(restored, truth)
        if self._before:
            departure = error(restored, self._before(blocks, noise, active[:, None]))
            # A taper keeps light that merely crosses the patch's edge from counting.
            taper = torch.hann_window(blocks.shape[-1], periodic=False, device=blocks.device)
            added = ((restored - blocks) * inside * torch.outer(taper, taper)).mean(
                (1, 2, 3)
            ) / taper.mean() ** 2
            ours = torch.where(is_extra, ours, _ANCHOR_WEIGHT * departure) + _FLUX_WEIGHT * added.square()
        return torch.div(ours, error(blocks, truth))
