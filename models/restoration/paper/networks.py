"""The architectures. Images are (batch, 1, height, width) and whitened, so no output has an activation."""

import pkgutil
from itertools import pairwise

import torch
from torch import Tensor, nn

from uncomb.models.restoration.registry import find_method
from uncomb.models.runtime.folding import fold_batch_norm

_WIDTH = 64


class PaperNetwork(nn.Module):
    reach_px: int
    """How far an output pixel sees."""

    def fold(self) -> None:
        """Readies it for inference. It cannot be trained or saved afterwards."""


class Generator(PaperNetwork):
    """DnCNN's 17 layers, mapping straight to the picture: GRNN, and GARNN's generator."""

    reach_px = 17

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [_conv(1, _WIDTH), nn.ReLU(inplace=True)]
        for _ in range(15):
            norm = nn.BatchNorm2d(_WIDTH, 1e-4)
            # What a fresh convolution gives. From the default of 1, a short run's picture is plain grey.
            norm.running_var = torch.full((_WIDTH,), 1 / 6)
            layers += [_conv(_WIDTH, _WIDTH, bias=False), norm, nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, _conv(_WIDTH, 1, bias=False))

    def forward(self, images: Tensor) -> Tensor:
        restored: Tensor = self.layers(images)
        return restored

    def fold(self) -> None:
        self.layers = fold_batch_norm(self.layers.eval())


class Red30(PaperNetwork):
    """Mao 2016 at width 64. Its transposed convolutions have stride 1, so ordinary ones do the same."""

    reach_px = 30

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_conv(*sizes) for sizes in pairwise([1] + [_WIDTH] * 15))
        self.decoder = nn.ModuleList(_conv(_WIDTH, _WIDTH) for _ in range(14))
        self.last = _conv(_WIDTH, 1)

    def forward(self, images: Tensor) -> Tensor:
        features, skips = images, []
        for number, layer in enumerate(self.encoder, 1):
            features = layer(features).relu_()
            if number % 2 == 0:
                skips.append(features)
        for number, layer in enumerate(self.decoder, 1):
            features = layer(features).relu_()
            if number % 2 == 1:
                # Both terms are rectified, so the ReLU that follows the sum in the original changes nothing.
                features = features + skips.pop()
        restored: Tensor = images + self.last(features)
        return restored


def discriminator(width: int = _WIDTH) -> nn.Sequential:
    """Returns SRGAN's discriminator for 40 x 40 patches. It gives logits: the sigmoid is part of the loss."""
    widths = [width * 2 ** (block // 2) for block in range(8)]
    layers: list[nn.Module] = [_conv(1, width), nn.LeakyReLU(0.2, inplace=True)]
    for block, (inputs, outputs) in enumerate(pairwise(widths)):
        convolution = nn.Conv2d(inputs, outputs, 3, stride=2 - block % 2, padding=1)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True)]
    dense = [nn.Linear(9 * widths[-1], 16 * width), nn.LeakyReLU(0.2), nn.Linear(16 * width, 1)]
    return nn.Sequential(*layers, nn.Flatten(), *dense)


def _conv(inputs: int, outputs: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)


def new_network(method: str) -> PaperNetwork:
    """Returns the network of one of the paper's methods, with random weights."""
    network: PaperNetwork = pkgutil.resolve_name(str(find_method(method).network))()
    return network
