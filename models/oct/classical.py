"""The paper's three baselines. Their settings are relative to the noise level, so they adapt to it too."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pywt  # type: ignore[import-untyped]
from skimage.restoration import denoise_tv_chambolle, denoise_wavelet

from uncomb.models.arrays import Floats

_WAVELET_LEVELS = 4
"""Coarser levels hold almost no noise."""
_DIFFUSION_RATE = 0.1
"""Diffusion over four neighbours is stable up to 0.25."""


@dataclass(frozen=True)
class TotalVariation:
    """Total variation by Chambolle's method (2004), with `weight` in units of the noise level."""

    weight: float
    tolerance: float

    def __call__(self, scan: Floats, noise: float) -> Floats:
        return np.asarray(denoise_tv_chambolle(scan, self.weight * noise, self.tolerance), np.float32)


@dataclass(frozen=True)
class BayesShrink:
    """Soft wavelet thresholds (Chang et al. 2000), with `sigma` in units of the noise level."""

    wavelet: str
    sigma: float

    def __call__(self, scan: Floats, noise: float) -> Floats:
        levels = min(_WAVELET_LEVELS, pywt.dwtn_max_level(scan.shape, self.wavelet))
        if not levels:
            return scan
        shrunk = denoise_wavelet(scan, self.sigma * noise, self.wavelet, wavelet_levels=levels)
        return np.asarray(shrunk, np.float32)


@dataclass(frozen=True)
class Diffusion:
    """Perona and Malik's exponential diffusion (1990), with `kappa` in units of the noise level."""

    kappa: float
    steps: int

    def __call__(self, scan: Floats, noise: float) -> Floats:
        image = scan.copy()
        for _ in range(self.steps):
            down, right = (
                _DIFFUSION_RATE * step * np.exp(-np.square(step / (self.kappa * noise)))
                for step in (np.diff(image, axis=0), np.diff(image, axis=1))
            )
            image[:-1] += down
            image[1:] -= down
            image[:, :-1] += right
            image[:, 1:] -= right
        return image


Filter = TotalVariation | BayesShrink | Diffusion

CANDIDATES: dict[str, Sequence[Filter]] = {
    "tv": [TotalVariation(*pair) for pair in product((0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5), (2e-4, 2e-5))],
    "wavelet": [
        BayesShrink(*pair)
        for pair in product(("haar", "db2", "sym4", "coif2"), (0.7, 0.8, 0.85, 0.9, 1, 1.1))
    ],
    "diffusion": [Diffusion(*pair) for pair in product((1.5, 2, 2.5, 3, 4, 6), (5, 7, 9, 12, 16))],
}
"""The settings that an evaluation tries for each baseline."""

TUNED: dict[str, Filter] = {
    "tv": TotalVariation(0.8, 2e-4),
    "wavelet": BayesShrink("coif2", 0.85),
    "diffusion": Diffusion(2, 12),
}
"""The settings that did best on Kermany's validation scans under the paper's noise."""
