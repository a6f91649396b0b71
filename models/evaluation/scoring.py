"""PSNR and SSIM of every entrant on every test pair, with crops to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.evaluation.candidates import TRUTH, Candidate
from uncomb.models.evaluation.cases import ImagePair, Pixels, Splits, type_key
from uncomb.models.evaluation.runner import CandidateOutput, Report, Runner
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.parallel import run_together
from uncomb.models.training.metrics import psnr, ssim

_CROP_PX = 200
_MOST_PICTURED_TYPES = 12


@dataclass(frozen=True)
class Score:
    method: str
    """The entrant's label."""
    region: str
    name: str
    sample_type: str
    level: int
    psnr_db: float
    ssim: float
    restore_ms: float


@dataclass(frozen=True, eq=False)
class Example:
    """The middle of one pair, by label, as shares of the white level."""

    name: str
    sample_type: str
    level: int
    crops: dict[str, Floats]
    psnr_db: dict[str, float]
    """Of the whole frame."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    candidates: Sequence[Candidate]
    scores: Sequence[Score]
    examples: Sequence[Example]
    """Every level of the first test region of each sample type."""
    simulated: bool
    device: str
    white_levels: Sequence[float]
    """The GT's: the peak of PSNR and the range of SSIM."""

    @property
    def white_levels_text(self) -> str:
        return " or ".join(f"{level:g}" for level in self.white_levels)

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(candidate.label for candidate in self.candidates))


def evaluate(
    candidates: Sequence[Candidate], splits: Splits, device: str = "auto", report: Report = lambda *_: None
) -> Evaluation:
    device, tests = choose_device(device), splits["test"]
    scores: list[Score] = []
    examples, white_levels = [], set()
    pictured: dict[str, str] = {}
    for case, pixels, results in Runner(candidates, splits, device).run(tests, report):
        scored = _score_all(case, pixels, results)
        scores += scored
        white_levels.add(pixels.gt_white_level)
        if len(pictured) < _MOST_PICTURED_TYPES:
            pictured.setdefault(type_key(case.sample_type), case.region)
        if case.region in pictured.values():
            examples.append(_example(case, pixels, results, scored))
    simulated = any(case.simulated for case in tests)
    return Evaluation(candidates, scores, examples, simulated, describe_device(device), sorted(white_levels))


def viewing_white(truth: Floats) -> float:
    """The value to draw as white, so that dim pairs can be judged too."""
    return max(1.05 * float(np.percentile(truth, 99.9)), 1e-9)


def to_bytes(image: Floats, white: float) -> Image:
    return np.asarray(np.rint(np.clip(image / white, 0, 1) * 255), np.uint8)


def _score_all(case: ImagePair, pixels: Pixels, results: Sequence[CandidateOutput]) -> list[Score]:
    truth, scores = pixels.truth, {}

    def score(result: CandidateOutput) -> None:
        # The GT camera clips too. Floats have no top, so the truth's own is allowed.
        image = np.clip(result.image, min(0, truth.min()), max(1, truth.max()))
        scores[result] = Score(
            result.candidate.label,
            case.region,
            case.name,
            type_key(case.sample_type),
            case.level,
            psnr(image, truth, 1, pixels.mask),
            ssim(image, truth, 1, pixels.mask),
            1000 * result.seconds,
        )

    run_together([partial(score, result) for result in results])
    return [scores[result] for result in results]


def _example(
    case: ImagePair, pixels: Pixels, results: Sequence[CandidateOutput], scores: Sequence[Score]
) -> Example:
    middle = pixels.middle(_CROP_PX)
    images = {TRUTH: pixels.truth} | {result.candidate.label: result.image for result in results}
    crops = {label: image[middle].copy() for label, image in images.items()}
    by_label = {score.method: score.psnr_db for score in scores}
    return Example(case.name, type_key(case.sample_type), case.level, crops, by_label)
