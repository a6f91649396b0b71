"""The network that removes speckle: a small U-Net that infers the noise from the scan around each pixel.

It splits a scan into a smooth base and the detail, and predicts for each pixel what share of the detail to
drop and what to add. So brightness passes through exactly, and leaving a clean scan alone is easy to learn.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from uncomb.models.oct.networks.unet import residual_unet

_WIDTHS = ((16, 16), (32, 32), (48, 48), (64, 64))
"""At 1/2, 1/4, 1/8 and 1/16 of the resolution. Multiples of 16 fill a CPU's vector registers."""
_BASE_CELL_PX = 8
"""The base is the mean of cells this wide, which is several grains of speckle."""
_DETAIL_GAIN, _BRIGHTNESS_GAIN = 8, 4
"""These bring both inputs to about unit size."""


class SpeckleNet(nn.Module):
    """It finds the noise level itself, so it ignores the level that it is told."""

    multiple = 16
    reach = 144

    def __init__(self) -> None:
        super().__init__()
        self.layers = residual_unet(8, _WIDTHS, 8)

    def forward(self, scans: Tensor, noise: Tensor | None = None) -> Tensor:
        cells = functional.avg_pool2d(scans, _BASE_CELL_PX)
        detail = scans - functional.interpolate(cells, scale_factor=_BASE_CELL_PX, mode="bilinear")
        planes = torch.cat([_DETAIL_GAIN * detail, _BRIGHTNESS_GAIN * scans - 1], 1)
        blocks = functional.pixel_unshuffle(planes, 2).contiguous(memory_format=torch.channels_last)
        dropped, added = functional.pixel_shuffle(self.layers(blocks).contiguous(), 2).float().split(1, 1)
        return torch.addcmul(scans, dropped, detail, value=-1).add_(added, alpha=1 / _DETAIL_GAIN)
