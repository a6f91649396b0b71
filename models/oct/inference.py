"""Running the trained networks on arrays."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from uncomb.models.arrays import Floats, Image
from uncomb.models.oct.methods import DEFAULT_METHOD
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.networks.speckle import SpeckleNet
from uncomb.models.oct.noise import white_noise_share
from uncomb.models.oct.precision import cpu_bfloat16
from uncomb.models.oct.scan_denoiser import Denoiser, finding_the_noise, told_the_noise
from uncomb.models.oct.weights import SHIPPED_SPECKLE, SHIPPED_WHITE_NOISE, DenoisingNetwork, OctModel
from uncomb.models.runtime.cuda_graph import CudaGraph
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.folding import fold_batch_norm
from uncomb.models.runtime.tiles import in_tiles
from uncomb.models.training.placing import placed

_TILE_PX = 2048
"""Larger scans are denoised in tiles, to keep the memory near a gigabyte."""
_KEPT_BYTES = 30 * 2**20
"""Once it has freed a block this large, glibc keeps twice as much for reuse. It ignores one over 32 MB."""


def network_denoiser(method: str, network: DenoisingNetwork, device: str = "auto") -> Denoiser:
    """Makes a denoiser named `method` that runs `network` on `device`. The network is changed in place."""
    device, multiple = choose_device(device), network.multiple
    on_cuda = torch.device(device).type == "cuda"
    ready = placed(_folded(network.eval()), device).to(torch.float16 if on_cuda else torch.float32)

    # Otherwise each scan's activations are paged in afresh, which is a seventh of a volume's time.
    np.empty(_KEPT_BYTES, np.uint8)

    def precision() -> AbstractContextManager[object]:
        if on_cuda:
            return torch.autocast("cuda", cache_enabled=False)
        # Only the speckle network was trained and scored in bfloat16.
        return cpu_bfloat16(torch.device(device)) if isinstance(network, SpeckleNet) else nullcontext()

    def denoise(scan: Tensor, noise: Tensor) -> Tensor:
        with precision():
            denoised: Tensor = ready(scan[None, None], noise[None, None])
        return denoised[0, 0]

    @lru_cache(maxsize=4)
    def graph_for(shape: tuple[int, ...]) -> CudaGraph:
        examples = [np.zeros(shape, np.float32), np.zeros((1, 1), np.float32)]
        return CudaGraph(denoise, examples, torch.device(device))

    def run_network(scan: Floats, noise: float = 0) -> Floats:
        (height, width), level = scan.shape, np.full((1, 1), noise, np.float32)
        padded: Image = scan
        if height % multiple or width % multiple:
            padded = cv2.copyMakeBorder(scan, 0, -height % multiple, 0, -width % multiple, cv2.BORDER_REFLECT)

        def run(tile: Floats) -> Floats:
            return graph_for(tile.shape)(tile, level)

        whole = max(padded.shape) <= _TILE_PX
        denoised = run(padded) if whole else in_tiles(run, padded, network.reach, multiple, _TILE_PX)
        return denoised[:height, :width]

    if isinstance(network, ErfNet):
        return Denoiser(method, describe_device(device), lambda scan, _: run_network(scan), adapts=False)
    apply = finding_the_noise(run_network) if isinstance(network, SpeckleNet) else told_the_noise(run_network)
    return Denoiser(method, describe_device(device), apply)


def shipped_denoiser(device: str = "auto") -> Denoiser:
    """Makes the default denoiser: the speckle network, a larger one for white noise, or a blend of both."""

    @cache
    def loaded(path: Path) -> Denoiser:
        return network_denoiser(DEFAULT_METHOD, OctModel.load(path).denoising_network(), device)

    def apply(scan: Floats, strength: float) -> Floats:
        share = white_noise_share(scan)
        first = loaded(SHIPPED_WHITE_NOISE if share else SHIPPED_SPECKLE).apply(scan, strength)
        if share in (0, 1):
            return first
        second = loaded(SHIPPED_SPECKLE).apply(scan, strength)
        return np.asarray(second + share * (first - second), np.float32)

    return Denoiser(DEFAULT_METHOD, loaded(SHIPPED_SPECKLE).device, apply)


def _folded(module: nn.Module) -> nn.Module:
    for name, child in module.named_children():
        setattr(module, name, _folded(child))
    return fold_batch_norm(module) if isinstance(module, nn.Sequential) else module


class ScanClassifier:
    """A trained classifier that scores scans for each of `CLASSES`."""

    def __init__(self, model: OctModel, device: str = "auto") -> None:
        self._device = choose_device(device)
        self._network = placed(model.classifier().eval(), self._device)

    @torch.no_grad()
    def __call__(self, views: Floats) -> Floats:
        """Returns (count, classes) probabilities for (count, side, side) views in 0..1 from `protocol`."""
        scores: Floats = (
            self._network(torch.tensor(views, device=self._device)[:, None]).softmax(1).cpu().numpy()
        )
        return scores
