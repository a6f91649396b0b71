"""Muon (Jordan et al. 2024), as a change to the gradients that the training loop's Adam is given."""

from functools import partial

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_DECAY = 0.5
"""The weight decay, beside an update whose elements are about 1 in size."""
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""Jordan's coefficients, which bring the singular values near 1 in five iterations."""
_ITERATIONS = 5


def orthogonalise_gradients(network: nn.Module) -> None:
    """Makes each gradient of `network` a Muon update. It has momentum, so set Adam's first beta to 0.

    The network must be on its device. Checkpoints leave the momentum out: it builds again in 20 steps.
    """
    for parameter in network.parameters():
        parameter.register_post_accumulate_grad_hook(partial(_replace_gradient, torch.zeros_like(parameter)))


def _replace_gradient(momentum: Tensor, parameter: Tensor) -> None:
    if (gradient := parameter.grad) is not None:
        gradient.lerp_(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        if parameter.ndim == 4:
            torch.add(_orthogonal(gradient), parameter.detach(), alpha=_DECAY, out=gradient)


def _orthogonal(filters: Tensor) -> Tensor:
    """Returns the same directions with nearly equal singular values, and elements of about unit size."""
    channels_last, (linear, cubic, quintic) = filters.permute(0, 2, 3, 1), _NEWTON_SCHULZ
    rows = channels_last.flatten(1)
    rows = (rows / (rows.norm() + 1e-12)).to(torch.bfloat16 if rows.is_cuda else rows.dtype)
    for _ in range(_ITERATIONS):
        gram = rows @ rows.T
        rows = torch.addmm(rows, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), rows, beta=linear)
    return rows.mul(rows.shape[1] ** 0.5).view_as(channels_last).permute(0, 3, 1, 2)
