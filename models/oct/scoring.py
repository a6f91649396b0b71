"""The paper's experiment: add noise to clean scans, denoise them, and score what comes out."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Floats
from uncomb.models.evaluation.metrics import psnr, ssim
from uncomb.models.oct.classical import CANDIDATES, Filter
from uncomb.models.oct.methods import CLASSES
from uncomb.models.oct.protocol import SIGMA, corrupt

CLEAN, NOISY = "Uncorrupted", "Corrupted"

Denoise = Callable[[Floats], Floats]
Classify = Callable[[Floats], Floats]


@dataclass(frozen=True)
class ScanScore:
    """The scores of one method on one scan."""

    psnr_db: float
    ssim_range_1: float
    ssim_range_2: float
    ms: float | None
    predictions: dict[str, int]
    """The index of the class that each classifier predicts, by the classifier's name."""


@dataclass(frozen=True, eq=False)
class ScanComparison:
    """One scan as each method leaves it, and its scores, by the method's name."""

    images: dict[str, Floats]
    scores: dict[str, ScanScore]


def tuned(method: str, validation: Sequence[Floats]) -> tuple[Denoise, Filter]:
    """Returns a baseline that is told the true noise level, with its best settings on these clean scans."""

    def denoise(settings: Filter, noisy: Floats) -> Floats:
        return settings(noisy, SIGMA).clip(0, 1)

    rng = np.random.default_rng(0)
    pairs = [(corrupt(clean, rng), clean) for clean in validation]
    best = max(
        CANDIDATES[method],
        key=lambda each: sum(psnr(denoise(each, noisy), clean, 1) for noisy, clean in pairs),
    )
    return partial(denoise, best), best


def run_trials(
    scans: Iterable[Floats], methods: Mapping[str, Denoise], classifiers: Mapping[str, Classify]
) -> Iterator[ScanComparison]:
    """Scores each method on each clean scan under the same noise, in turns, so that their times compare."""
    rng = np.random.default_rng(1)
    for clean in scans:
        images, times = {CLEAN: clean, NOISY: corrupt(clean, rng)}, {}
        for name, method in methods.items():
            start = time.perf_counter()
            images[name] = method(images[NOISY])
            times[name] = 1e3 * (time.perf_counter() - start)
        stack = np.stack(list(images.values()))
        classes = {name: classify(stack).argmax(1) for name, classify in classifiers.items()}
        scores = {
            name: ScanScore(
                psnr(image, clean, 1),
                ssim(image, clean, 1, window="uniform"),
                ssim(image, clean, 2, window="uniform"),
                times.get(name),
                {classifier: int(found[index]) for classifier, found in classes.items()},
            )
            for index, (name, image) in enumerate(images.items())
        }
        yield ScanComparison(images, scores)


def macro_f1(predictions: NDArray[np.int64], labels: NDArray[np.int64]) -> float:
    """Returns the mean F1 over the classes that occur or are predicted."""
    hits, called, present = (
        np.bincount(each, minlength=len(CLASSES))
        for each in (labels[predictions == labels], predictions, labels)
    )
    counted = called + present > 0
    return float(np.mean(2 * hits[counted] / (called + present)[counted]))
