"""Running every candidate on a pair, with results in the GT's brightness."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from uncomb.models.arrays import Floats
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.brightness import BrightnessMap, Moments
from uncomb.models.evaluation.candidates import BLUR, MAPPED_RAW, RAW, Candidate, require_unseen
from uncomb.models.evaluation.pairs import ImagePair, Pixels, Splits, is_calibrated, spread
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.registry import SMOOTHING
from uncomb.models.restoration.restored import PictureWarning

_MOST_FITTING_PAIRS = 24
"""A brightness map has few terms, so more pairs would only take longer."""

Report = Callable[[int, int], object]
"""Takes the pairs done and their total. It may raise, to stop the work."""


@dataclass(frozen=True, eq=False)
class CandidateOutput:
    """What one candidate made of one pair, and how long that took."""

    candidate: Candidate
    image: Floats
    """The picture, in the form of `Pixels.truth`."""
    seconds: float
    warnings: tuple[PictureWarning, ...]


class Runner:
    """Runs candidates through the pipeline. It refuses at once a candidate that has seen a test region."""

    def __init__(self, candidates: Sequence[Candidate], splits: Splits, device: str) -> None:
        if not splits["test"]:
            raise UncombError("The dataset has no test regions yet: add at least two regions.")
        require_unseen(candidates, splits["test"])
        self._candidates, self._device = candidates, device
        self._fitting = _choose_fitting(splits)
        self._maps: dict[Candidate, BrightnessMap] = {}
        self._pipelines: dict[Candidate, Pipeline] = {}
        self._prepared_for: tuple[Bundle | None, float] | None = None

    def run(
        self, pairs: Sequence[ImagePair], report: Report
    ) -> Iterator[tuple[ImagePair, Pixels, list[CandidateOutput]]]:
        """Fits the brightness maps, then yields each pair with its pixels and every candidate's output."""
        total = len(self._fitting) + len(pairs)
        report(0, total)
        self._fit_brightness(lambda done: report(done, total))
        for done, pair in enumerate(pairs, len(self._fitting) + 1):
            pixels = _read(pair)
            chosen = [candidate for candidate in self._candidates if candidate.level in (None, pair.level)]
            yield pair, pixels, [self._restore(candidate, pair, pixels) for candidate in chosen]
            report(done, total)

    def _fit_brightness(self, report: Callable[[int], object]) -> None:
        self._maps = {}
        moments: dict[Candidate, list[Moments]] = defaultdict(list)
        for done, pair in enumerate(self._fitting, 1):
            pixels = _read(pair)
            truth = pixels.truth
            for candidate in self._candidates:
                if candidate.needs_mapping:
                    image = self._restore(candidate, pair, pixels).image
                    moments[candidate].append(Moments.of(image, truth, pixels.mask))
            report(done)
        self._maps = {candidate: BrightnessMap.fit(pairs) for candidate, pairs in moments.items()}

    def _restore(self, candidate: Candidate, pair: ImagePair, pixels: Pixels) -> CandidateOutput:
        restored, seconds = pixels.fb, 0.0
        warnings: tuple[PictureWarning, ...] = ()
        if candidate.method not in (RAW, MAPPED_RAW):
            with _naming(f"{candidate.label} failed on {pair.name}, level {pair.level}"):
                pipeline = self._pipeline_for(candidate, pair, pixels)
                pipeline.reset()
                start = time.perf_counter()
                # An unfit frame raises here, since its smoothed picture must not be scored as the method's.
                measured, result = pipeline.restore(pixels.fb)
                seconds = time.perf_counter() - start
            restored, warnings = result.image, pipeline.check(measured, result).warnings
        image = pixels.comparable(restored, pixels.fb_white_level)
        if candidate in self._maps:
            image = self._maps[candidate].apply(image, pixels.mask)
        return CandidateOutput(candidate, image, seconds, warnings)

    def _pipeline_for(self, candidate: Candidate, pair: ImagePair, pixels: Pixels) -> Pipeline:
        if self._prepared_for != (pair.bundle, pixels.fb_white_level):
            self._prepared_for, self._pipelines = (pair.bundle, pixels.fb_white_level), {}
        if candidate not in self._pipelines:
            method = SMOOTHING if candidate.method == BLUR else candidate.path or candidate.method
            pipeline = Pipeline(method, pair.bundle, device=self._device, white_level=pixels.fb_white_level)
            pipeline.require_method()
            self._pipelines[candidate] = pipeline
        return self._pipelines[candidate]


def _choose_fitting(splits: Splits) -> list[ImagePair]:
    calibrated = is_calibrated(splits["test"])
    usable = [pair for pair in splits["train"] if pair.bundle is not None or not calibrated]
    if not usable:
        raise UncombError(
            f"The dataset has no {'calibrated ' * calibrated}training region to fit the classical methods' "
            "brightness on: add more regions."
        )
    return spread(usable, _MOST_FITTING_PAIRS)


def _read(pair: ImagePair) -> Pixels:
    pixels = pair.read()
    if not pixels.mask.any():
        raise UncombError(f"The two cameras share no pixel in {pair.name}: remove that region.")
    return pixels


@contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except UncombError as error:
        raise UncombError(f"{where}. {error}") from error
