"""The residual U-Net that both shipped denoisers are built on."""

from torch import Tensor, nn

Widths = tuple[tuple[int, int], ...]
"""For each level, from fine to coarse, the channels between its blocks and inside them."""


class _ConvolutionPair(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, hidden, 3, padding=1)
        self.second = nn.Conv2d(hidden, width, 3, padding=1)
        nn.init.kaiming_normal_(self.first.weight)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(features).relu_())
        return change.add_(features)


class _UNetLevel(nn.Module):
    def __init__(self, widths: Widths) -> None:
        super().__init__()
        (width, hidden), *coarser = widths
        self.before, self.after = _ConvolutionPair(width, hidden), _ConvolutionPair(width, hidden)
        self.coarser = None
        if coarser:
            inner = coarser[0][0]
            self.coarser = nn.Sequential(
                nn.Conv2d(width, inner, 2, 2, bias=False),
                _UNetLevel(tuple(coarser)),
                nn.ConvTranspose2d(inner, width, 2, 2, bias=False),
            )

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        if self.coarser is not None:
            features = self.coarser(features).add_(features)
        result: Tensor = self.after(features)
        return result


def residual_unet(inputs: int, widths: Widths, outputs: int) -> nn.Sequential:
    """Builds a U-Net from `inputs` to `outputs` channels, with each level at half the size of the last."""
    width = widths[0][0]
    return nn.Sequential(
        nn.Conv2d(inputs, width, 3, padding=1), _UNetLevel(widths), nn.Conv2d(width, outputs, 3, padding=1)
    )
