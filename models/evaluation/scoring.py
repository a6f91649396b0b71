"""PSNR and SSIM of every candidate on every test pair, with crops to look at."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from uncomb.models.arrays import Floats, Image
from uncomb.models.evaluation.candidates import TRUTH, Candidate
from uncomb.models.evaluation.metrics import psnr, ssim
from uncomb.models.evaluation.pairs import ImagePair, Pixels, Splits, type_key
from uncomb.models.evaluation.runner import CandidateOutput, Report, Runner
from uncomb.models.restoration.restored import WarningKind
from uncomb.models.runtime.devices import choose_device, describe_device
from uncomb.models.runtime.parallel import run_together

_CROP_PX = 200
_MOST_PICTURED_TYPES = 12
"""With the crop's side, this keeps the report, which embeds its pictures, small."""


@dataclass(frozen=True)
class Score:
    """One candidate's result on one pair."""

    method: str
    """The candidate's label."""
    region: str
    name: str
    sample_type: str
    level: int
    psnr_db: float
    ssim: float
    restore_ms: float
    warnings: str = ""
    """The kinds of the picture's warnings, separated by spaces."""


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
    """The scores of every candidate on the test pairs."""

    candidates: Sequence[Candidate]
    scores: Sequence[Score]
    examples: Sequence[Example]
    """Every level of the first test region of each sample type."""
    simulated: bool
    device: str
    white_levels: Sequence[float]
    """The GT's: the peak of PSNR and the range of SSIM."""
    notes: Sequence[str] = ()
    """Sentences on how the dataset was split, which bear on reading the scores."""

    @property
    def white_levels_text(self) -> str:
        return " or ".join(f"{level:g}" for level in self.white_levels)

    @property
    def warning_counts(self) -> dict[WarningKind, int]:
        """How many test pairs had each kind of warning, from any candidate."""
        warned = {(kind, each.region, each.level) for each in self.scores for kind in each.warnings.split()}
        return Counter(WarningKind(kind) for kind, *_ in sorted(warned))

    @property
    def warnings_text(self) -> str:
        """Those counts in words, or nothing if there were no warnings."""
        return "; ".join(f"{kind.label}: {count:,}" for kind, count in self.warning_counts.items())

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(candidate.label for candidate in self.candidates))


def evaluate(
    candidates: Sequence[Candidate], splits: Splits, device: str = "auto", report: Report = lambda *_: None
) -> Evaluation:
    """Scores the candidates on the test split, with brightness mapped on the training split where needed."""
    device, tests = choose_device(device), splits["test"]
    scores: list[Score] = []
    examples, white_levels = [], set()
    pictured: dict[str, str] = {}
    for pair, pixels, results in Runner(candidates, splits, device).run(tests, report):
        scored = _score_all(pair, pixels, results)
        scores += scored
        white_levels.add(pixels.gt_white_level)
        if len(pictured) < _MOST_PICTURED_TYPES:
            pictured.setdefault(type_key(pair.sample_type), pair.region)
        if pair.region in pictured.values():
            examples.append(_example(pair, pixels, results, scored))
    simulated = any(pair.simulated for pair in tests)
    return Evaluation(candidates, scores, examples, simulated, describe_device(device), sorted(white_levels))


def viewing_white(truth: Floats) -> float:
    """Returns the value to draw as white, so that dim pairs can be judged too."""
    return max(1.05 * float(np.percentile(truth, 99.9)), 1e-9)


def to_bytes(image: Floats, white: float) -> Image:
    """Returns an 8-bit picture in which `white` is 255."""
    return np.asarray(np.rint(np.clip(image / white, 0, 1) * 255), np.uint8)


def _score_all(pair: ImagePair, pixels: Pixels, results: Sequence[CandidateOutput]) -> list[Score]:
    truth, scores = pixels.truth, {}

    def score(result: CandidateOutput) -> None:
        # The GT camera clips too. Floats have no top, so the truth's own is allowed.
        image = np.clip(result.image, min(0, truth.min()), max(1, truth.max()))
        scores[result] = Score(
            result.candidate.label,
            pair.region,
            pair.name,
            type_key(pair.sample_type),
            pair.level,
            psnr(image, truth, 1, pixels.mask),
            ssim(image, truth, 1, pixels.mask),
            1000 * result.seconds,
            " ".join(warning.kind for warning in result.warnings),
        )

    run_together([partial(score, result) for result in results])
    return [scores[result] for result in results]


def _example(
    pair: ImagePair, pixels: Pixels, results: Sequence[CandidateOutput], scores: Sequence[Score]
) -> Example:
    middle = pixels.middle(_CROP_PX)
    images = {TRUTH: pixels.truth} | {result.candidate.label: result.image for result in results}
    crops = {label: image[middle].copy() for label, image in images.items()}
    by_label = {score.method: score.psnr_db for score in scores}
    return Example(pair.name, type_key(pair.sample_type), pair.level, crops, by_label)
