"""Making new scans with an autoencoder's decoder, by sampling its latent space, as Laves 2019 suggests.

A denoising autoencoder puts no prior on its latent codes, and white noise decodes to no retina. So the prior
is fitted to the codes of real scans, as a mixture with one Gaussian for each scan and its nearest others.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from uncomb.models.arrays import Floats
from uncomb.models.errors import ModelError
from uncomb.models.oct.networks.erfnet import ErfNet
from uncomb.models.oct.protocol import corrupt
from uncomb.models.oct.speckle.scenes import without_wedges
from uncomb.models.oct.weights import OctModel
from uncomb.models.runtime.devices import choose_device
from uncomb.models.training.placing import placed

LEAST_SCANS = 4
"""With fewer, a sample would be little more than a copy of one scan."""

_SCANS_A_COMPONENT = 8
_SPREAD = 0.7
"""Samples are drawn this close to their component's mean, in deviations. The tails hold doubled layers."""


class LatentSampler:
    """Draws synthetic scans from a DAE or an sDAE."""

    def __init__(self, model: OctModel, device: str = "auto") -> None:
        network = model.denoising_network()
        if not isinstance(network, ErfNet):
            raise ModelError(
                f"{model.path.name} has no latent space to sample: train one with --method dae or sdae."
            )
        self._device = choose_device(device)
        self._network = placed(network.eval(), self._device)
        self._codes = torch.empty(0)

    @torch.no_grad()
    def fit(self, views: Sequence[Floats]) -> None:
        """Fits the prior to at least `LEAST_SCANS` square views in 0..1, prepared as in `protocol`."""
        rng = np.random.default_rng(0)
        for index, view in enumerate(views):
            # The encoder has only ever seen scans under the paper's noise.
            noisy = torch.tensor(corrupt(_flattened(without_wedges(view)), rng), device=self._device)
            code = self._network.encode(noisy[None, None])[0]
            if index == 0:
                self._codes = code.new_empty(len(views), *code.shape)
            self._codes[index] = code

    @torch.no_grad()
    def __call__(self, rng: np.random.Generator) -> Floats:
        """Returns one new scan in 0..1, of the views' size."""
        distances = (self._codes - self._codes[int(rng.integers(len(self._codes)))]).flatten(1).norm(dim=1)
        near = self._codes[distances.argsort()[:_SCANS_A_COMPONENT]]
        mean = near.mean(0, keepdim=True)
        # A normal mix of the deviations from the mean has the component's own covariance.
        mix = torch.tensor(_SPREAD * rng.standard_normal(len(near)) / np.sqrt(len(near) - 1)).to(near)
        code = mean + (mix.view(-1, 1, 1, 1) * (near - mean)).sum(0, keepdim=True)
        # Codes come from a rectifier, so the decoder knows no negative ones.
        return np.asarray(self._network.decode(code.relu())[0, 0].cpu().numpy(), np.float32)


def _flattened(view: Floats) -> Floats:
    """Moves each column so that the retina lies level, since codes of retinas at two depths would ghost."""
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in view.shape[::-1]))
    weights = view**4 + 1e-9
    depths = (weights * rows).sum(axis=0) / weights.sum(axis=0)
    curve = np.polynomial.Polynomial.fit(columns[0], depths, 2)(columns[0])
    sources = (rows + curve - len(view) / 2).astype(np.float32)
    background = (float(np.quantile(view, 0.25)),)
    return np.asarray(cv2.remap(view, columns, sources, cv2.INTER_LINEAR, borderValue=background), np.float32)
