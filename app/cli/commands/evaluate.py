"""`uncomb evaluate`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, report, say
from uncomb.app.cli.scoring import DatasetArgument, ModelsOption, counting_bar
from uncomb.app.cli.training import FromScratchOption, NoOpticsOption
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD

if TYPE_CHECKING:
    from uncomb.models.evaluation.experiments import Plan
    from uncomb.models.evaluation.scoring import Evaluation


def evaluate(
    dataset: DatasetArgument,
    models: ModelsOption = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help=f"A shipped network to score (default: {DEFAULT_METHOD}), or in an experiment a network to "
            "train. May be repeated.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FOLDER", help="For report.html and the CSV files. Default: only print."
        ),
    ] = None,
    experiment: Annotated[
        Literal["methods", "levels", "types"] | None,
        typer.Option(
            metavar="methods|levels|types",
            help="Train and score Table 1, 2 or 3 of Shao 2019. Models in FOLDER/models are reused.",
        ),
    ] = None,
    unseen: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="With `--experiment types`: only test on it. May be repeated."),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="An experiment's training time for each model, in minutes."),
    ] = None,
    preset: Annotated[
        Literal["quick", "paper"] | None,
        typer.Option(metavar="quick|paper", help="An experiment's training schedule. Default: quick."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="An experiment's random seed. Default: 0.")
    ] = None,
    from_scratch: FromScratchOption = False,
    no_optics: NoOpticsOption = False,
    device: DeviceOption = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a report in FOLDER.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Score methods and models on a dataset's test regions.

    It gives PSNR in dB and SSIM against the GT, beside the raw frame and the classical methods.
    """
    if unseen and experiment != "types":
        raise UncombError("--unseen belongs to the cross-type experiment: add `--experiment types`.")
    given = {"minutes": minutes, "preset": preset, "seed": seed}
    settings = {option: value for option, value in given.items() if value is not None}
    settings |= {
        name: False for name, is_off in (("pretrained", from_scratch), ("optics", no_optics)) if is_off
    }
    if settings and not experiment:
        from uncomb.models.training.bundle.presets import as_option

        option = as_option(*next(iter(settings.items()))).split()[0]
        raise UncombError(f"{option} applies to training: add --experiment, or leave it out.")
    if experiment and (models or not output):
        raise UncombError(
            "An experiment keeps its own models in FOLDER/models: give -o FOLDER and no --model."
        )
    if minutes is not None and not 0 < minutes < math.inf:
        raise UncombError("--minutes must be a number above 0.")

    from uncomb.app.storage.evaluation_report import write_evaluation
    from uncomb.app.workflows.evaluate.compare import evaluate_dataset, require_report_folder
    from uncomb.models.evaluation import scoring

    if output:
        require_report_folder(output, None if overwrite else "add --overwrite, or give another folder")
    name, plan = dataset.resolve().name, None
    if experiment and output:
        from uncomb.app.storage.dataset import open_dataset
        from uncomb.app.workflows.evaluate.experiment import plan_experiment
        from uncomb.models.evaluation.experiments import Experiment

        plan, by_region = plan_experiment(
            open_dataset(dataset), Experiment(experiment), methods or (), unseen or ()
        )
        if by_region:
            name += f" (split by region where a type has too few slides: {', '.join(by_region)})"
        _train_missing(plan, output / "models", settings, device)
        with counting_bar("Scoring") as advance:
            evaluation = scoring.evaluate(plan.candidates(output / "models"), plan.splits, device, advance)
    else:
        with counting_bar("Scoring") as advance:
            evaluation = evaluate_dataset(dataset, methods or (), models or (), device, advance)
        for note in evaluation.notes:
            say(note)
    files = write_evaluation(output, evaluation, name, plan) if output else []
    _print(evaluation, name, plan, files, as_json)


def _train_missing(plan: "Plan", folder: Path, settings: Mapping[str, object], device: str) -> None:
    from uncomb.app.workflows.evaluate.experiment import train_run, untrained_runs
    from uncomb.models.training.monitor import Monitor

    waiting = untrained_runs(plan, folder, settings)
    if reused := len(plan.runs) - len(waiting):
        say(f"Reusing {counted(reused, 'model')} from {folder}.")
    for number, run in enumerate(waiting, 1):
        with counting_bar(f"Training {run.name}, {number} of {len(waiting)}") as show:
            train_run(
                plan, run, folder, settings, device, Monitor(tick=lambda done, _: show(int(100 * done), 100))
            )


def _print(
    evaluation: "Evaluation", name: str, plan: "Plan | None", files: Sequence[Path], as_json: bool
) -> None:
    from uncomb.app.cli.tables import as_text
    from uncomb.models.evaluation.tables import all_tables, summary_rows

    rows = summary_rows(evaluation)
    regions = len({score.region for score in evaluation.scores})
    result = {"simulated": evaluation.simulated, "regions": regions, "summary": rows, "files": files}
    result["warnings"] = evaluation.warning_counts
    if evaluation.warnings_text:
        say(f"Test pairs with warnings: {evaluation.warnings_text}.")
    heading = f"{name}{', simulated' * evaluation.simulated}: means over {counted(regions, 'test region')}"
    peak = f", against a white level of {evaluation.white_levels_text}"
    parts = [heading + " (95% intervals)" * (regions > 1) + peak, *map(as_text, all_tables(evaluation, plan))]
    report(as_json, result, "\n\n".join(parts + [f"Wrote {path}" for path in files[:1]]))


def register(app: typer.Typer) -> None:
    app.command()(evaluate)
