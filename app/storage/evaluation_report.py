"""An evaluation's folder: the report, every pair's scores, and their means."""

from dataclasses import asdict
from pathlib import Path

from uncomb.app.storage.durable import naming_full_disk
from uncomb.app.storage.experiment_report import write_figures
from uncomb.app.storage.spreadsheet import write_csv
from uncomb.models.evaluation.candidates import RAW
from uncomb.models.evaluation.experiments import Experiment, Plan
from uncomb.models.evaluation.figures import Cell, Gallery, Table
from uncomb.models.evaluation.galleries import galleries
from uncomb.models.evaluation.pairs import regions_of, sample_types
from uncomb.models.evaluation.published import PUBLISHED
from uncomb.models.evaluation.scoring import Evaluation
from uncomb.models.evaluation.tables import all_tables, summary_rows

FILES = ("report.html", "scores.csv", "summary.csv")
_TITLES = {
    Experiment.METHODS: "Methods compared",
    Experiment.LEVELS: "Leaving out a light level",
    Experiment.TYPES: "Across sample types",
}


def write_evaluation(
    folder: Path, evaluation: Evaluation, dataset: str, plan: Plan | None = None
) -> list[Path]:
    """Replaces the `FILES` in `folder`, and returns their paths."""
    page, scores, summary = paths = [folder / name for name in FILES]
    figures: list[Table | Gallery] = [*all_tables(evaluation, plan)]
    if plan:
        figures.insert(2 if plan.experiment is Experiment.TYPES else 1, PUBLISHED[plan.experiment])
    figures += [*_models(evaluation), *galleries(evaluation)]
    title = _TITLES[plan.experiment] if plan else "Evaluation"
    mark = {"simulated": evaluation.simulated}
    with naming_full_disk(folder):
        write_csv(scores, [asdict(score) | mark for score in evaluation.scores])
        write_csv(summary, [row | mark for row in summary_rows(evaluation)])
        write_figures(page, title, _facts(evaluation, dataset, plan), figures, evaluation.simulated)
    return paths


def _facts(evaluation: Evaluation, dataset: str, plan: Plan | None) -> dict[str, str]:
    pairs = [score for score in evaluation.scores if score.method == RAW]
    facts = {
        "Dataset": dataset,
        "Test set": f"{len({s.region for s in pairs}):,} regions, {len(pairs):,} pairs",
    }
    if plan:
        training = plan.splits["train"]
        facts["Training set"] = (
            f"{len(regions_of(training)):,} regions of {', '.join(sample_types(training))}"
        )
    if evaluation.warnings_text:
        facts["Pairs with warnings"] = evaluation.warnings_text
    whites = evaluation.white_levels_text
    mapped = "; ".join(candidate.label for candidate in evaluation.candidates if candidate.needs_mapping)
    return facts | {
        "Scores": f"inside the valid mask, against a white level of {whites}. Beside each mean is its 95% "
        "interval over regions, and the highest mean is bold.",
        "Brightness mapped on training regions": mapped,
        "Times": f"the median for a frame on {evaluation.device}; map always runs on the CPU.",
    }


def _models(evaluation: Evaluation) -> list[Table]:
    rows = {
        candidate.label + ("" if candidate.level is None else f": {candidate.level}"): [
            Cell(text)
            for text in (candidate.path.name, candidate.method, str(len(candidate.seen)), candidate.budget)
        ]
        for candidate in evaluation.candidates
        if candidate.path
    }
    return [Table("Models", ["Label", "File", "Method", "Regions seen", "Budget"], rows)] if rows else []
