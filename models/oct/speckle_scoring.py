"""Scoring denoisers on real speckle, against averaged scans."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from skimage.restoration import denoise_tv_chambolle

from uncomb.models.arrays import Floats
from uncomb.models.evaluation.metrics import psnr, ssim
from uncomb.models.oct import survival
from uncomb.models.oct.scan_denoiser import Denoiser
from uncomb.models.oct.scoring import Denoise
from uncomb.models.oct.volume import VolumeScan


@dataclass(frozen=True, eq=False)
class SpeckleCase:
    """A single B-scan, a registered average of many at the same place, and its neighbours, all in 0..1."""

    name: str
    scan: Floats
    average: Floats
    neighbours: Sequence[Floats] = ()


@dataclass(frozen=True)
class SpeckleScore:
    """One method's scores on one case. Those after SSIM are the shares of contrast or slope that are kept."""

    psnr_db: float
    ssim: float
    clear_focus: float
    faint_focus: float
    cyst: float
    edge: float


def score_case(case: SpeckleCase, denoise: Denoise) -> tuple[SpeckleScore, Floats]:
    """Returns a method's scores and its picture. Every method meets the same lesions, in the scan alone."""
    rng, denoised = np.random.default_rng(0), denoise(case.scan)
    foci = [survival.plant_foci(case.scan, contrast, rng) for contrast in (survival.CLEAR, survival.FAINT)]
    clear, faint, cyst = (
        lesions.contrast_kept(denoised, denoise(lesions.planted))
        for lesions in (*foci, survival.plant_cysts(case.scan, rng))
    )
    edge = survival.edge_slope_kept(case.scan, denoised, case.average)
    quality = psnr(denoised, case.average, 1), ssim(denoised, case.average, 1)
    return SpeckleScore(*quality, clear, faint, cyst, edge), denoised


def with_neighbours(denoiser: Denoiser, neighbours: Iterable[Floats]) -> Denoise:
    """Returns a function that denoises a scan in 0..1 as one page of a volume with these neighbours."""
    others = [VolumeScan.of(scan, denoiser, 1, 1) for scan in neighbours]
    return lambda scan: VolumeScan.of(scan, denoiser, 1, 1).finish(others)[0].astype(np.float32)


def gaussian(scan: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(scan, (0, 0), sigma), np.float32)


def non_local_means(scan: Floats, h: float) -> Floats:
    """Runs OpenCV's filter at its default patch and search sizes, with `h` in counts of 8 bits."""
    return np.asarray(
        cv2.fastNlMeansDenoising(np.rint(255 * scan).astype(np.uint8), None, h) / 255, np.float32
    )


def total_variation(scan: Floats, weight: float) -> Floats:
    return np.asarray(denoise_tv_chambolle(scan, weight), np.float32)


BASELINES: dict[str, tuple[Callable[[Floats, float], Floats], Sequence[float]]] = {
    "Gaussian, sigma {:g}": (gaussian, (0.7, 1, 1.5, 2, 2.5, 3, 3.5, 4)),
    "Total variation, weight {:g}": (total_variation, (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.9)),
    "Non-local means, h {:g}": (non_local_means, (8, 14, 20, 25, 30, 35, 42)),
}
"""Each baseline's title, its function, and the settings to try in rising order."""


def tuned_baselines(cases: Sequence[SpeckleCase]) -> dict[str, Denoise]:
    """Returns each baseline by title, at the setting with the best PSNR on these very cases."""

    def score(function: Callable[[Floats, float], Floats], setting: float) -> float:
        return sum(psnr(function(case.scan, setting), case.average, 1) for case in cases)

    def fixed(function: Callable[[Floats, float], Floats], setting: float) -> Denoise:
        return lambda scan: function(scan, setting)

    baselines = {}
    for title, (function, settings) in BASELINES.items():
        best = max(settings, key=partial(score, function))
        baselines[title.format(best)] = fixed(function, best)
    return baselines
