"""ERFNet (Romera et al. 2018) as the autoencoder of Laves 2019: no skips, and a sigmoid at the end."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_EPSILON = 1e-3
_ENCODER_LAYERS = 16


class _Down(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs - inputs, 3, 2, 1)
        self.norm = nn.BatchNorm2d(outputs, _EPSILON)

    def forward(self, features: Tensor) -> Tensor:
        convolved = self.conv(features)
        pooled = functional.max_pool2d(features, 2).to(convolved.dtype)
        joined = torch.cat([convolved, pooled], 1).contiguous(memory_format=torch.channels_last)
        return functional.relu(self.norm(joined), inplace=True)


class _NonBottleneck(nn.Module):
    def __init__(self, width: int, dilation: int = 1, dropout: float = 0) -> None:
        super().__init__()
        self.change = nn.Sequential(
            *self._factorised(width, 1),
            nn.ReLU(inplace=True),
            *self._factorised(width, dilation),
            nn.Dropout2d(dropout),
        )

    @staticmethod
    def _factorised(width: int, dilation: int) -> list[nn.Module]:
        return [
            nn.Conv2d(width, width, (3, 1), padding=(dilation, 0), dilation=(dilation, 1)),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation)),
            nn.BatchNorm2d(width, _EPSILON),
        ]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.change(features) + features, inplace=True)


def _up(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1),
        nn.BatchNorm2d(outputs, _EPSILON),
        nn.ReLU(inplace=True),
        _NonBottleneck(outputs),
        _NonBottleneck(outputs),
    ]


class ErfNet(nn.Module):
    """It learns one noise level, so it ignores the level that it is told."""

    multiple = 8
    """The sides of a scan must be multiples of this."""
    reach = 616
    """How far away, in pixels, the input can affect the output."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _Down(1, 16),
            _Down(16, 64),
            *(_NonBottleneck(64, dropout=0.03) for _ in range(5)),
            _Down(64, 128),
            *(_NonBottleneck(128, dilation, dropout=0.3) for dilation in (2, 4, 8, 16) * 2),
            *_up(128, 64),
            *_up(64, 16),
            nn.ConvTranspose2d(16, 1, 2, 2),
        )

    def forward(self, scans: Tensor, noise: Tensor) -> Tensor:
        return self.decode(self.encode(scans))

    def encode(self, scans: Tensor) -> Tensor:
        """Returns the latent codes of scans, as (batch, 128, height / 8, width / 8)."""
        codes: Tensor = self.layers[:_ENCODER_LAYERS](scans)
        return codes

    def decode(self, codes: Tensor) -> Tensor:
        """Returns the scans in 0..1 that latent codes stand for."""
        return torch.sigmoid(self.layers[_ENCODER_LAYERS:](codes).float())
