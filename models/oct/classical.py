"""The paper's three baselines. Their settings are relative to the noise level, so they adapt to it too."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pywt  # type: ignore[import-untyped]
from skimage.restoration import denoise_tv_chambolle, denoise_wavelet

from uncomb.models.arrays import Floats


@dataclass(frozen=True)
class TotalVariation:
    """Chambolle 2004."""

    weight: float
    tolerance: float

    def __call__(self, scan: Floats, noise: float) -> Floats:
        return np.asarray(denoise_tv_chambolle(scan, self.weight * noise, self.tolerance), np.float32)


@dataclass(frozen=True)
class BayesShrink:
    """Chang et al. 2000, with soft thresholds."""

    wavelet: str
    sigma: float

    def __call__(self, scan: Floats, noise: float) -> Floats:
        levels = min(4, pywt.dwtn_max_level(scan.shape, self.wavelet))
        if not levels:
            return scan
        shrunk = denoise_wavelet(scan, self.sigma * noise, self.wavelet, wavelet_levels=levels)
        return np.asarray(shrunk, np.float32)


@dataclass(frozen=True)
class Diffusion:
    """Perona and Malik 1990, with the exponential edge function."""

    kappa: float
    steps: int

    def __call__(self, scan: Floats, noise: float) -> Floats:
        image = scan.copy()
        for _ in range(self.steps):
            down, right = (
                0.1 * step * np.exp(-np.square(step / (self.kappa * noise)))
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

TUNED: dict[str, Filter] = {
    "tv": TotalVariation(0.8, 2e-4),
    "wavelet": BayesShrink("coif2", 0.85),
    "diffusion": Diffusion(2, 12),
}
"""The winners on Kermany's validation scans under the paper's noise."""
