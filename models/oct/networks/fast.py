"""The shipped denoiser: a small U-Net that is told the noise level.

It does no arithmetic at full resolution, and most of it at a quarter and below, where a layer of the retina
can be followed cheaply along its length. What it takes away is scaled by the noise level, so a scan with no
noise comes back as it was.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.oct.networks.unet import residual_unet

_WIDTHS = ((16, 32), (48, 64), (80, 80), (96, 96))
"""Channels between the blocks and inside them, at 1/2, 1/4, 1/8 and 1/16 of the resolution."""


class FastNet(nn.Module):
    """Takes scans and the deviation of each one's noise, as (batch, 1, 1, 1)."""

    multiple = 16
    reach = 128

    def __init__(self) -> None:
        super().__init__()
        self.layers = residual_unet(8, _WIDTHS, 4)

    def forward(self, scans: Tensor, noise: Tensor) -> Tensor:
        # Both inputs are brought to about unit size.
        planes = torch.cat([5 * scans - 1, (10 * noise - 1).expand_as(scans)], 1)
        blocks = functional.pixel_unshuffle(planes, 2).contiguous(memory_format=torch.channels_last)
        return scans - noise * functional.pixel_shuffle(self.layers(blocks), 2)
