"""CoreNet in torch, for training and for GPUs."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.arrays import Image
from uncomb.models.restoration.corenet.shape import BIAS_SHAPES, FILTER_SHAPES


class CoreNet(nn.Module):
    """`blocks` is (batch, 16, rows, columns), `noise` (batch,) and `active` (batch, 1, rows, columns)."""

    def __init__(self) -> None:
        super().__init__()
        filters = [nn.init.kaiming_normal_(torch.empty(shape)) for shape in FILTER_SHAPES]
        filters[-1] *= 0.01  # Training starts from plain kriging.
        self.filters = nn.ParameterList(filters)
        self.biases = nn.ParameterList(torch.zeros(shape) for shape in BIAS_SHAPES)

    @classmethod
    def from_arrays(cls, tensors: Mapping[str, Image]) -> "CoreNet":
        network = cls()
        network.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
        return network

    def forward(self, blocks: Tensor, noise: Tensor, active: Tensor) -> Tensor:
        # The network ignores a constant; taking it out first keeps the detail in half precision.
        features = (blocks - blocks.mean((1, 2, 3), keepdim=True)).to(self.filters[0].dtype)
        noise = noise.to(features.dtype).view(-1, 1, 1, 1)
        for index, filters in enumerate(self.filters):
            if index == 0:
                filters = filters - filters.mean((1, 2, 3), keepdim=True)
            features = functional.conv2d(features, filters, padding=index % 2)
            if index < len(self.biases):
                features = torch.addcmul(features, noise, self.biases[index].view(-1, 1, 1)).relu()
                features = features * active[..., : features.shape[2], : features.shape[3]]
        return blocks + features
