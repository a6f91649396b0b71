"""Running every entrant on a pair, with results in the GT's brightness."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.pitch import find_pitch
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.brightness import BrightnessMap, Moments
from uncomb.models.evaluation.candidates import BLUR, MAPPED_RAW, RAW, Candidate, require_unseen
from uncomb.models.evaluation.cases import ImagePair, Pixels, Splits, is_calibrated, spread
from uncomb.models.restoration.engine import load_restorer
from uncomb.models.restoration.plain import smooth_honeycomb

_MOST_FITTING_PAIRS = 24

Report = Callable[[int, int], object]
"""Takes the pairs done and their total. It may raise, to stop the work."""


@dataclass(frozen=True, eq=False)
class CandidateOutput:
    candidate: Candidate
    image: Floats
    """Like `Pixels.truth`."""
    seconds: float


class Runner:
    """Refuses at once an entrant that has seen a test region."""

    def __init__(self, candidates: Sequence[Candidate], splits: Splits, device: str) -> None:
        if not splits["test"]:
            raise UncombError("The dataset has no test regions yet: add at least two regions.")
        require_unseen(candidates, splits["test"])
        self._candidates, self._device = candidates, device
        self._fitting = _choose_fitting(splits)
        self._maps: dict[Candidate, BrightnessMap] = {}
        self._restorers: dict[Candidate, Callable[[Image], Image]] = {}
        self._prepared_for: tuple[Bundle | None, float] | None = None

    def run(
        self, cases: Sequence[ImagePair], report: Report
    ) -> Iterator[tuple[ImagePair, Pixels, list[CandidateOutput]]]:
        total = len(self._fitting) + len(cases)
        report(0, total)
        self._fit_brightness(lambda done: report(done, total))
        for done, case in enumerate(cases, len(self._fitting) + 1):
            pixels = _read(case)
            chosen = [candidate for candidate in self._candidates if candidate.level in (None, case.level)]
            yield case, pixels, [self._restore(candidate, case, pixels) for candidate in chosen]
            report(done, total)

    def _fit_brightness(self, report: Callable[[int], object]) -> None:
        self._maps = {}
        moments: dict[Candidate, list[Moments]] = defaultdict(list)
        for done, case in enumerate(self._fitting, 1):
            pixels = _read(case)
            truth = pixels.truth
            for candidate in self._candidates:
                if candidate.needs_mapping:
                    image = self._restore(candidate, case, pixels).image
                    moments[candidate].append(Moments.of(image, truth, pixels.mask))
            report(done)
        self._maps = {candidate: BrightnessMap.fit(pairs) for candidate, pairs in moments.items()}

    def _restore(self, candidate: Candidate, case: ImagePair, pixels: Pixels) -> CandidateOutput:
        if self._prepared_for != (case.bundle, pixels.fb_white_level):
            self._prepared_for, self._restorers = (case.bundle, pixels.fb_white_level), {}
        with _naming(f"{candidate.label} failed on {case.name}, level {case.level}"):
            if candidate not in self._restorers:
                self._restorers[candidate] = self._prepare(candidate, case, pixels)
            start = time.perf_counter()
            restored = self._restorers[candidate](pixels.fb)
            seconds = time.perf_counter() - start
        image = pixels.comparable(restored, pixels.fb_white_level)
        if candidate in self._maps:
            image = self._maps[candidate].apply(image, pixels.mask)
        return CandidateOutput(candidate, image, seconds)

    def _prepare(self, candidate: Candidate, case: ImagePair, pixels: Pixels) -> Callable[[Image], Image]:
        if candidate.method in (RAW, MAPPED_RAW):
            return np.asarray
        if candidate.method == BLUR:
            return _blur
        return load_restorer(
            candidate.path or candidate.method, case.bundle, self._device, pixels.fb_white_level
        )


def _blur(frame: Image) -> Image:
    pitch_px = find_pitch(frame)
    return smooth_honeycomb(frame, pitch_px) if pitch_px else frame


def _choose_fitting(splits: Splits) -> list[ImagePair]:
    calibrated = is_calibrated(splits["test"])
    usable = [case for case in splits["train"] if case.bundle is not None or not calibrated]
    if not usable:
        raise UncombError(
            f"The dataset has no {'calibrated ' * calibrated}training region to fit the classical methods' "
            "brightness on: add more regions."
        )
    return spread(usable, _MOST_FITTING_PAIRS)


def _read(case: ImagePair) -> Pixels:
    pixels = case.read()
    if not pixels.mask.any():
        raise UncombError(f"The two cameras share no pixel in {case.name}: remove that region.")
    return pixels


@contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except UncombError as error:
        raise UncombError(f"{where}. {error}") from error
