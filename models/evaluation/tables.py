"""An evaluation's scores, summed up with intervals over regions."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from statistics import median
from typing import Any, Literal

from uncomb.models.evaluation.candidates import BLUR, MAPPED_RAW, RAW, classical_methods, shipped_label
from uncomb.models.evaluation.experiments import Experiment, Plan, left_out_label
from uncomb.models.evaluation.figures import Cell, Table, column, from_columns
from uncomb.models.evaluation.intervals import Interval, mean_interval
from uncomb.models.evaluation.scoring import Evaluation, Score
from uncomb.models.restoration.registry import DEFAULT_METHOD

Metric = Literal["psnr_db", "ssim"]
METRICS: dict[Metric, tuple[str, int]] = {"psnr_db": ("PSNR, dB", 2), "ssim": ("SSIM", 3)}
"""Each one's title and decimals."""


def summarise(scores: Iterable[Score], metric: Metric) -> Interval | None:
    chosen = list(scores)
    if not chosen:
        return None
    interval = mean_interval((getattr(s, metric) for s in chosen), (s.region for s in chosen))
    return interval.within(-1, 1) if metric == "ssim" else interval


def gain_db(scores: Iterable[Score], others: Iterable[Score]) -> Interval | None:
    """Returns a gain in PSNR, taken pair by pair so that differences between regions drop out."""
    theirs = {(other.region, other.level): other.psnr_db for other in others}
    gains = [(score.psnr_db - theirs[score.region, score.level], score.region) for score in scores]
    return mean_interval((gain for gain, _ in gains), (region for _, region in gains)) if gains else None


def by_method(evaluation: Evaluation) -> dict[str, list[Score]]:
    return {label: [s for s in evaluation.scores if s.method == label] for label in evaluation.labels}


def overview(evaluation: Evaluation) -> Table:
    scores = by_method(evaluation)
    rival = max(
        (label for label in scores if label in (*classical_methods(), BLUR)),
        key=lambda label: sum(score.psnr_db for score in scores[label]),
    )
    columns = {
        title: column([summarise(own, metric) for own in scores.values()], decimals)
        for metric, (title, decimals) in METRICS.items()
    }
    shipped = shipped_label(DEFAULT_METHOD)
    # Beside a model of one's own, the gain over what Uncomb already does matters more than that over raw.
    has_own = shipped in scores and any(candidate.seen for candidate in evaluation.candidates)
    for other in (rival, shipped) if has_own else (RAW, rival):
        columns[f"Over {other}, dB"] = [
            Cell.of(None if label == other else gain_db(own, scores[other]), 2, sign="+")
            for label, own in scores.items()
        ]
    columns["Time, ms"] = [
        Cell("" if label in (RAW, MAPPED_RAW) else f"{median(s.restore_ms for s in own):,.1f}")
        for label, own in scores.items()
    ]
    note = f"Gains are taken pair by pair; {rival} is the best classical method here."
    return from_columns("All test pairs", scores, columns, note)


def by_type(evaluation: Evaluation, metric: Metric, unseen: Sequence[str] = ()) -> Table:
    types = sorted({score.sample_type for score in evaluation.scores})
    headings = {name: name + " (unseen)" * (name in unseen) for name in types}
    return _broken_down(evaluation, metric, "sample type", "sample_type", headings)


def by_level(evaluation: Evaluation, metric: Metric) -> Table:
    headings = {level: f"Level {level}" for level in sorted({score.level for score in evaluation.scores})}
    return _broken_down(evaluation, metric, "light level", "level", headings)


def level_left_out(evaluation: Evaluation) -> Table:
    scores = by_method(evaluation)
    levels = sorted({score.level for score in evaluation.scores})
    rows: dict[str, Sequence[Cell]] = {}
    for method in scores:
        if left_out_label(method) not in scores:
            continue
        whole, without = (
            [[s for s in scores[label] if s.level == level] for level in levels] + [scores[label]]
            for label in (method, left_out_label(method))
        )
        rows[f"{method}, all levels"] = [Cell.of(summarise(part, "psnr_db"), 2) for part in whole]
        rows[left_out_label(method)] = [Cell.of(summarise(part, "psnr_db"), 2) for part in without]
        rows[f"{method}, difference"] = [
            Cell.of(gain_db(*parts), 2, sign="+") for parts in zip(without, whole, strict=True)
        ]
    columns = ["Training", *(f"Level {level}" for level in levels), "Mean"]
    note = "A left-out score comes from a model that never saw that column's level."
    return Table("PSNR, dB, with a light level left out of training", columns, rows, note)


def _broken_down(
    evaluation: Evaluation, metric: Metric, kind: str, field: str, headings: Mapping[Any, str]
) -> Table:
    scores, (title, decimals) = by_method(evaluation), METRICS[metric]
    columns = {}
    for value, heading in headings.items():
        parts = ([score for score in own if getattr(score, field) == value] for own in scores.values())
        columns[heading] = column([summarise(part, metric) for part in parts], decimals)
    return from_columns(f"{title} by {kind}", scores, columns)


def all_tables(evaluation: Evaluation, plan: Plan | None = None) -> list[Table]:
    """Returns every table, with an experiment's own first. A breakdown into one column is left out."""
    types, levels = ({getattr(s, field) for s in evaluation.scores} for field in ("sample_type", "level"))
    unseen = plan.unseen_types if plan else ()
    typed = [by_type(evaluation, metric, unseen) for metric in METRICS if len(types) > 1]
    levelled = [by_level(evaluation, metric) for metric in METRICS if len(levels) > 1]
    if plan and plan.experiment is Experiment.TYPES:
        return [*typed, overview(evaluation), *levelled]
    leading = [level_left_out(evaluation)] if plan and plan.experiment is Experiment.LEVELS else []
    return [*leading, overview(evaluation), *typed, *levelled]


def summary_rows(evaluation: Evaluation) -> list[dict[str, object]]:
    """Returns a row for each method, sample type and level, where None stands for all of them."""
    types = sorted({score.sample_type for score in evaluation.scores})
    levels = sorted({score.level for score in evaluation.scores})
    shipped = by_method(evaluation).get(shipped_label(DEFAULT_METHOD))
    rows = []
    for (method, own), sample_type, level in product(
        by_method(evaluation).items(), [None, *types], [None, *levels]
    ):
        part = [s for s in own if sample_type in (None, s.sample_type) and level in (None, s.level)]
        row: dict[str, object] = {"method": method, "sample_type": sample_type, "level": level}
        row |= {"regions": len({score.region for score in part}), "pairs": len(part)}
        for metric in METRICS:
            if interval := summarise(part, metric):
                row |= {metric: interval.mean, f"{metric}_low": interval.low, f"{metric}_high": interval.high}
        if shipped and (gain := gain_db(part, shipped)):
            row |= {
                "over_shipped_db": gain.mean,
                "over_shipped_db_low": gain.low,
                "over_shipped_db_high": gain.high,
            }
        if part:
            rows.append(row)
    return rows
