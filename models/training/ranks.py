"""Training in several processes, as started by torchrun. With one process, all of this does nothing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import torch
from torch import Tensor, distributed

from uncomb.models.runtime.devices import choose_device


@contextmanager
def joined(device: str = "auto") -> Iterator[str]:
    """Joins the launcher's other processes, if any, and yields this one's device."""
    device = choose_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _is_joined():
        yield device
        return
    on_cuda = device.startswith("cuda")
    if on_cuda:
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    # Optimisers import this, and its default arguments would keep an existing group's threads alive. One
    # that frees a tensor while Python exits aborts the process, and torchrun then ends all the others.
    import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if on_cuda and distributed.is_nccl_available() else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def count() -> int:
    """Returns the number of processes that train together."""
    return distributed.get_world_size() if _is_joined() else 1


def rank() -> int:
    """Returns this process's number in a distributed run. Only 0 writes files and reports."""
    return distributed.get_rank() if _is_joined() else 0


def wait_for_all() -> None:
    if count() > 1:
        distributed.barrier()


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    if count() > 1:
        for tensor in tensors:
            shared = tensor.detach().contiguous()
            distributed.broadcast(shared, 0)
            tensor.detach().copy_(shared)


def average(tensors: Sequence[Tensor]) -> None:
    """Averages the tensors over all processes, in place and in one exchange."""
    if count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def largest(values: Sequence[float], device: torch.device) -> list[float]:
    """Returns each value's maximum over all processes, so that all take the same decision."""
    if count() == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64, device=device)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
