"""The shipped denoiser: a small U-Net that is told the noise level.

It does no arithmetic at full resolution, and most of it at a quarter and below, where a layer of the retina
can be followed cheaply along its length. What it takes away is scaled by the noise level, so a scan with no
noise comes back as it was.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = ((16, 32), (48, 64), (80, 80), (96, 96))
"""Channels between the blocks and inside them, at 1/2, 1/4, 1/8 and 1/16 of the resolution."""


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, hidden, 3, padding=1)
        self.second = nn.Conv2d(hidden, width, 3, padding=1)
        nn.init.kaiming_normal_(self.first.weight)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(features).relu_())
        return change.add_(features)


class _Level(nn.Module):
    def __init__(self, levels: tuple[tuple[int, int], ...]) -> None:
        super().__init__()
        (width, hidden), *coarser = levels
        self.before, self.after = _Block(width, hidden), _Block(width, hidden)
        self.coarser = None
        if coarser:
            inner = coarser[0][0]
            self.coarser = nn.Sequential(
                nn.Conv2d(width, inner, 2, 2, bias=False),
                _Level(tuple(coarser)),
                nn.ConvTranspose2d(inner, width, 2, 2, bias=False),
            )

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        if self.coarser is not None:
            features = self.coarser(features).add_(features)
        result: Tensor = self.after(features)
        return result


class FastNet(nn.Module):
    """`noise` is each scan's deviation, (batch, 1, 1, 1)."""

    multiple = 16
    reach = 128

    def __init__(self) -> None:
        super().__init__()
        width = _LEVELS[0][0]
        self.layers = nn.Sequential(
            nn.Conv2d(8, width, 3, padding=1), _Level(_LEVELS), nn.Conv2d(width, 4, 3, padding=1)
        )

    def forward(self, scans: Tensor, noise: Tensor) -> Tensor:
        # Both inputs are brought to about unit size.
        planes = torch.cat([5 * scans - 1, (10 * noise - 1).expand_as(scans)], 1)
        blocks = functional.pixel_unshuffle(planes, 2).contiguous(memory_format=torch.channels_last)
        return scans - noise * functional.pixel_shuffle(self.layers(blocks), 2)
