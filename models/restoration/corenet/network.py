"""CoreNet in torch, for training and for GPUs."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.arrays import Image
from uncomb.models.restoration.grid import POINTS

_GEOMETRY_WIDTH = 32


class CoreNet(nn.Module):
    """Tensors are (batch, channels, rows, columns) of blocks; `noise` is (batch,)."""

    def __init__(self, width: int = 32, kernels: Sequence[int] = (2, 2, 2, 2, 2, 2)) -> None:
        super().__init__()
        widths = [POINTS, *[width] * (len(kernels) - 1), POINTS]
        self.body = nn.ModuleList(
            nn.Conv2d(*pair, size) for pair, size in zip(pairwise(widths), kernels, strict=True)
        )
        self.geometry = nn.Sequential(
            nn.Conv2d(POINTS, _GEOMETRY_WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_GEOMETRY_WIDTH, _GEOMETRY_WIDTH, 1),
            nn.ReLU(),
            nn.Conv2d(_GEOMETRY_WIDTH, sum(widths[1:-1]), 1),
        )
        with torch.no_grad():
            for layer in self._layers():
                nn.init.kaiming_normal_(layer.weight)
            self._layers()[-1].weight.mul_(0.01)

    @classmethod
    def from_arrays(cls, tensors: Mapping[str, Image]) -> "CoreNet":
        layers = sum(name.startswith("body.") for name in tensors) // 2
        network = cls(
            len(tensors["body.0.weight"]), [tensors[f"body.{i}.weight"].shape[-1] for i in range(layers)]
        )
        network.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
        return network

    def gates(self, distances: Tensor, active: Tensor) -> Sequence[Tensor]:
        """One for each hidden layer, and zero outside the active blocks."""
        return ((1 + self.geometry(distances - 0.4)) * active).chunk(len(self.body) - 1, dim=1)

    def correction(self, blocks: Tensor, noise: Tensor, gates: Sequence[Tensor]) -> Tensor:
        features, shrunk = blocks, False
        for index, layer in enumerate(self._layers()):
            weight = layer.weight - layer.weight.mean((1, 2, 3), keepdim=True) if index == 0 else layer.weight
            # 2 x 2 filters take turns to shrink the grid by one and to grow it back.
            even = weight.shape[-1] == 2
            features = functional.conv2d(features, weight, padding=int(shrunk) if even else 1)
            shrunk ^= even
            if index < len(gates):
                assert layer.bias is not None
                features = torch.addcmul(features, noise.view(-1, 1, 1, 1), layer.bias.view(-1, 1, 1))
                features = features.relu() * gates[index][..., : features.shape[2], : features.shape[3]]
        return features

    def forward(self, blocks: Tensor, noise: Tensor, distances: Tensor, active: Tensor) -> Tensor:
        # The network ignores a constant; taking it out first keeps the detail in half precision.
        detail = blocks - blocks.mean((1, 2, 3), keepdim=True)
        return blocks + self.correction(detail, noise, self.gates(distances, active))

    def _layers(self) -> list[nn.Conv2d]:
        return [layer for layer in self.body if isinstance(layer, nn.Conv2d)]
