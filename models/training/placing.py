"""Putting a network on its device."""

from typing import TypeVar

import torch

Network = TypeVar("Network", bound=torch.nn.Module)


def placed(network: Network, device: str | torch.device) -> Network:
    """Returns the network on a device with its channels last, which convolutions run fastest on."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
