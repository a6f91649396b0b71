"""`uncomb study create`, `rate` and `report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, report, say
from uncomb.app.cli.scoring import DatasetArgument, ModelsOption, counting_bar

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="From `uncomb study create`.")]


def create(
    dataset: DatasetArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="STUDY", help="A new or empty folder.")],
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help="A method to grade. May be repeated. Default: map, kriging and corenet.",
        ),
    ] = None,
    models: ModelsOption = None,
    pairs: Annotated[int, typer.Option(min=1, metavar="N", help="At most this many test pairs.")] = 24,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Restore test pairs by each method, under random names."""
    from uncomb.app.workflows.study.create import create_study

    with counting_bar("Restoring") as advance:
        design = create_study(dataset, output, methods or (), models or (), pairs, device, advance)
    pictures = sum(len(trial.results) for trial in design.trials)
    text = f"{output} holds {pictures:,} results to grade, from {counted(len(design.trials), 'pair')}."
    report(as_json, {"study": output, "pairs": len(design.trials), "pictures": pictures}, text)


def rate(
    study: StudyArgument,
    rater: Annotated[str, typer.Option(metavar="NAME", help="Who is grading. The same name resumes.")],
) -> None:
    """Open the rating window. Keys 1 to 5 grade, and Backspace goes back."""
    from uncomb.app.workflows.study.rating import open_rating

    with open_rating(study, rater) as rating:
        from uncomb.app.ui.study_window import run

        run(rating)
    say(f"{rating.rater} has graded {rating.graded:,} of {rating.total:,}.")


def report_scores(study: StudyArgument, as_json: JsonOption = False) -> None:
    """Print the mean opinion scores.

    It also writes report.html and grades.csv in the study's folder.
    """
    from uncomb.app.cli.tables import as_text
    from uncomb.app.workflows.study.results import read_results, write_results

    results = read_results(study)
    files = write_results(results, study)
    result = {
        "simulated": results.key.simulated,
        "graded": results.graded,
        "scores": {method: asdict(results.score(method)) for method in results.methods},
        "files": files,
    }
    raters = counted(len({opinion.rater for opinion in results.opinions}), "rater")
    ending = f"{raters}{', simulated data' * results.key.simulated}. Wrote {files[0]}"
    report(as_json, result, "\n\n".join([*map(as_text, results.tables()), ending]))


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Have raters grade blinded results from 1 to 5.", no_args_is_help=True)
    group.command()(create)
    group.command()(rate)
    group.command("report")(report_scores)
    app.add_typer(group, name="study")
