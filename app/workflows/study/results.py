"""Mean opinion scores, with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from uncomb.app.storage.experiment_report import write_figures
from uncomb.app.storage.spreadsheet import write_csv
from uncomb.app.storage.study import Key, PictureOrigin, StudyError, StudyFolder
from uncomb.app.workflows.study.rating import GRADES
from uncomb.models.evaluation.figures import Table, column, from_columns
from uncomb.models.evaluation.intervals import Interval, mean_interval


@dataclass(frozen=True)
class Opinion:
    """One rater's grade of one picture."""

    rater: str
    origin: PictureOrigin
    grade: int


@dataclass(frozen=True)
class StudyResults:
    """The grades of every rater, joined to the study's key."""

    key: Key
    opinions: Sequence[Opinion]
    """Only of pairs whose every result the rater has graded, so that all methods face the same pictures."""
    graded: dict[str, int]
    """By rater."""

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(origin.method for origin in self.key.origins.values()))

    def score(
        self,
        method: str,
        sample_type: str | None = None,
        group: Callable[[Opinion], str] = lambda opinion: opinion.rater,
    ) -> Interval:
        chosen = [
            opinion
            for opinion in self.opinions
            if opinion.origin.method == method and sample_type in (None, opinion.origin.sample_type)
        ]
        interval = mean_interval((opinion.grade for opinion in chosen), map(group, chosen))
        return interval.within(min(GRADES), max(GRADES))

    def tables(self) -> list[Table]:
        methods = self.methods
        overall = {
            "Over raters": column([self.score(method) for method in methods], 2),
            "Over regions": column([self.score(m, group=lambda o: o.origin.region) for m in methods], 2),
        }
        note = (
            "From 1 (bad) to 5 (excellent). The first interval allows for other raters, and the second for "
            "other regions; each needs at least two."
        )
        tables = [from_columns("Mean opinion score", methods, overall, note)]
        if len(types := sorted({opinion.origin.sample_type for opinion in self.opinions})) > 1:
            columns = {name: column([self.score(method, name) for method in methods], 2) for name in types}
            tables.append(from_columns("By sample type", methods, columns, "Intervals are over raters."))
        return tables


def read_results(study: Path) -> StudyResults:
    """Reads a study's key and all its grades."""
    folder = StudyFolder(study)
    trials, key, raters = folder.design().trials, folder.key(), folder.all_grades()
    opinions = [
        Opinion(each.rater, key.origins[name], each.grades[name])
        for each in raters
        for trial in trials
        if all(name in each.grades for name in trial.results)
        for name in trial.results
    ]
    if not opinions:
        raise StudyError(f"Nobody has graded every result of a pair in {study}: run `uncomb study rate`.")
    return StudyResults(key, opinions, {each.rater: len(each.grades) for each in raters})


def write_results(results: StudyResults, study: Path) -> list[Path]:
    """Replaces the study's report.html and grades.csv."""
    page, table = study / "report.html", study / "grades.csv"
    finished = sum(count >= len(results.key.origins) for count in results.graded.values())
    facts = {
        "Dataset": results.key.dataset,
        "Raters": f"{len(results.graded)}, of whom {finished} finished",
        "Grades counted": f"{len(results.opinions):,}, from pairs whose every result the rater has graded",
        "Intervals": "95%, Student's t",
    }
    write_figures(page, "Opinion study", facts, results.tables(), results.key.simulated)
    write_csv(
        table,
        [
            {
                "rater": each.rater,
                **dict(each.origin),
                "grade": each.grade,
                "simulated": results.key.simulated,
            }
            for each in results.opinions
        ],
    )
    return [page, table]
