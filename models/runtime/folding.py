"""Removing batch norm from a trained network without changing its output."""

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norm(layers: nn.Sequential) -> nn.Sequential:
    """Merges each batch norm into the convolution before it. The layers must be in eval mode."""
    folded: list[nn.Module] = []
    for layer in layers:
        last = folded[-1] if folded else None
        if isinstance(layer, nn.BatchNorm2d) and isinstance(last, nn.Conv2d | nn.ConvTranspose2d):
            folded[-1] = fuse_conv_bn_eval(last, layer, transpose=isinstance(last, nn.ConvTranspose2d))
        else:
            folded.append(layer)
    return nn.Sequential(*folded).eval()
