"""The paper's Table 1, from each scan's scores. Intervals are 95%, from resampling patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncomb.models.arrays import Doubles
from uncomb.models.evaluation.figures import Cell, Table, from_columns
from uncomb.models.evaluation.intervals import Interval, bootstrap_interval
from uncomb.models.oct.methods import TITLES
from uncomb.models.oct.scoring import CLEAN, NOISY, ScanScore, macro_f1

PAPERS = Table(
    "As published (Laves et al. 2019, Table 1)",
    ["Method", "PSNR, dB", "SSIM", "F1"],
    {
        name: [Cell(text) for text in texts]
        for name, *texts in [
            (CLEAN, "", "", "0.94"),
            (NOISY, "20.9 ± 0.24", "0.44 ± 0.03", "0.89"),
            (TITLES["tv"], "29.3 ± 1.2", "0.85 ± 0.05", "0.79"),
            (TITLES["wavelet"], "28.0 ± 1.0", "0.81 ± 0.05", "0.83"),
            (TITLES["diffusion"], "28.2 ± 1.3", "0.83 ± 0.05", "0.55"),
            (TITLES["dae"], "31.4 ± 1.78", "0.89 ± 0.04", "0.86"),
            (TITLES["sdae"], "31.1 ± 1.65", "0.89 ± 0.04", "0.92"),
        ]
    },
    "From 4,000 test scans, after 100 epochs on about 76,000. Its SSIM agrees with a data range of 2.",
)
_QUALITIES = {
    "psnr_db": ("PSNR, dB", 2),
    "ssim_range_1": ("SSIM, range 1", 3),
    "ssim_range_2": ("SSIM, range 2", 3),
}


@dataclass(frozen=True)
class Spread:
    """A score's mean with its interval, and its deviation."""

    interval: Interval
    deviation: float
    """The deviation over scans, which is what the paper gives."""


@dataclass(frozen=True)
class MethodSummary:
    """One method's scores over all scans. Uncorrupted scans have only an F1."""

    qualities: dict[str, Spread]
    db_over_tv: Interval | None
    f1: dict[str, Interval]
    ms: float | None
    """The median time a scan, in milliseconds."""


class OctResults:
    """Summarises each scan's scores by method, given the class and the patient of each scan."""

    def __init__(
        self, scores: Sequence[dict[str, ScanScore]], labels: Sequence[int], patients: Sequence[str]
    ) -> None:
        self._scores, self._labels, self._patients = scores, np.array(labels), patients
        self._classifiers = list(scores[0][CLEAN].predictions)
        self.summaries = {name: self._summarise(name) for name in scores[0]}

    def tables(self) -> list[Table]:
        summaries = self.summaries.values()
        columns = {
            heading: [_spread_cell(each.qualities.get(key), decimals) for each in summaries]
            for key, (heading, decimals) in _QUALITIES.items()
        }
        columns["Over TV, dB"] = [Cell.of(each.db_over_tv, 2, sign="+") for each in summaries]
        columns["Time a scan, ms"] = [Cell(f"{each.ms:.2f}" if each.ms else "") for each in summaries]
        note = "Mean ± deviation over scans, and in brackets the mean's 95% interval over patients."
        tables = [from_columns("Denoising", self.summaries, columns, note)]
        if self._classifiers:
            columns = {
                classifier: [Cell.of(each.f1[classifier], 3) for each in summaries]
                for classifier in self._classifiers
            }
            note = "A classifier that taught a denoiser is no neutral judge of it."
            tables.append(from_columns("F1, the mean over classes", self.summaries, columns, note))
        if self._classifiers and {TITLES["dae"], TITLES["sdae"]} <= self.summaries.keys():
            columns = {
                classifier: [Cell.of(self._semantic_gain(classifier), 3, sign="+")]
                for classifier in self._classifiers
            }
            tables.append(from_columns("F1 gained by the semantic loss", ["sDAE less DAE"], columns))
        return tables

    def _summarise(self, name: str) -> MethodSummary:
        f1 = {classifier: self._f1(name, classifier) for classifier in self._classifiers}
        if name == CLEAN:
            return MethodSummary({}, None, f1, None)
        values = {key: self._values(name, key) for key in _QUALITIES}
        qualities = {key: Spread(self._mean(each), float(each.std())) for key, each in values.items()}
        gains = values["psnr_db"] - self._values(TITLES["tv"], "psnr_db")
        ms = None if name == NOISY else float(np.median(self._values(name, "ms")))
        return MethodSummary(qualities, None if name == TITLES["tv"] else self._mean(gains), f1, ms)

    def _values(self, name: str, key: str) -> Doubles:
        return np.array([getattr(scan[name], key) for scan in self._scores])

    def _mean(self, values: Doubles) -> Interval:
        return bootstrap_interval(lambda chosen: float(values[chosen].mean()), self._patients)

    def _predictions(self, name: str, classifier: str) -> NDArray[np.int64]:
        return np.array([scan[name].predictions[classifier] for scan in self._scores])

    def _f1(self, name: str, classifier: str) -> Interval:
        found = self._predictions(name, classifier)
        return bootstrap_interval(
            lambda chosen: macro_f1(found[chosen], self._labels[chosen]), self._patients
        )

    def _semantic_gain(self, classifier: str) -> Interval:
        semantic, plain = (self._predictions(TITLES[name], classifier) for name in ("sdae", "dae"))
        labels = self._labels
        return bootstrap_interval(
            lambda chosen: (
                macro_f1(semantic[chosen], labels[chosen]) - macro_f1(plain[chosen], labels[chosen])
            ),
            self._patients,
        )


def _spread_cell(spread: Spread | None, decimals: int) -> Cell:
    if spread is None:
        return Cell("")
    plain = Cell.of(spread.interval, decimals)
    return Cell(f"{plain.text} ± {spread.deviation:.{decimals}f}", plain.detail)
