"""`uncomb oct`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.batch import (
    FolderOption,
    InputsArgument,
    OverwriteOption,
    WhiteLevelOption,
    run_and_report,
)
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.app.cli.training import (
    NewModelOption,
    ReplaceModelOption,
    RestartOption,
    SeedOption,
    train_and_report,
)
from uncomb.models.errors import UncombError
from uncomb.models.oct.methods import (
    DEFAULT_METHOD,
    DEFAULT_NEIGHBOURS,
    MOST_STRENGTH,
    PRESETS,
    READY,
    TRAINABLE,
)

_LABELLED = "a folder with scans named CLASS-patient-index, at any depth"


def denoise(
    inputs: InputsArgument,
    output: FolderOption,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(READY)}. Default: {DEFAULT_METHOD}.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A trained denoiser, in place of a method.")
    ] = None,
    strength: Annotated[
        float, typer.Option(metavar="X", help=f"From 0 to {MOST_STRENGTH:g}. Above 1 it smooths more.")
    ] = 1,
    neighbours: Annotated[
        int,
        typer.Option(
            metavar="N", help="How many of a volume's nearest B-scans to average where they agree. 0: none."
        ),
    ] = DEFAULT_NEIGHBOURS,
    file_format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="NAME",
            help="tiff, ome, dicom, or dicom-opt for the Ophthalmic Tomography class.",
        ),
    ] = "tiff",
    keep_patient: Annotated[
        bool, typer.Option("--keep-patient", help="Copy the patient's details and the dates into DICOM.")
    ] = False,
    eye: Annotated[
        str | None, typer.Option(metavar="SIDE", help="right or left, for DICOM from files that don't say.")
    ] = None,
    device: DeviceOption = "auto",
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove speckle from retinal B-scans and volumes.

    Each input becomes FOLDER/<stem>.tif.

    It also reads ophthalmic DICOM, and Heidelberg's .vol, .e2e and XML exports.
    """
    if method is not None and model is not None:
        raise UncombError("--method and --model both choose how to denoise: give only one.")
    from uncomb.app.workflows.oct.denoise import DenoiseSettings, denoise_files
    from uncomb.models.oct.denoiser import load_denoiser

    settings = DenoiseSettings(
        strength, neighbours, white_level, file_format.lower(), keep_patient, eye and eye.lower()
    )
    batch = settings.plan(inputs, output, overwrite)
    denoiser = load_denoiser(model or method or DEFAULT_METHOD, device)
    denoiser.check_strength(strength)
    run_and_report(
        f"{denoiser.method} on {denoiser.device}",
        batch,
        lambda advance: denoise_files(batch, denoiser, settings, advance),
        as_json,
        {
            "method": denoiser.method,
            "device": denoiser.device,
            "strength": strength,
            "neighbours": neighbours,
        },
    )


def train(
    scans: Annotated[
        Path, typer.Argument(metavar="SCANS", help=f"A scanner's volumes, with no labels; or {_LABELLED}.")
    ],
    output: NewModelOption,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(TRAINABLE)}.")] = DEFAULT_METHOD,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help=f"The schedule: {' or '.join(PRESETS)}.")
    ] = "quick",
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="The time budget, in minutes. Default: at most 10 for quick."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A budget in steps. Default: the preset's.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="X", help="The peak rate. Default: the preset's.")
    ] = None,
    classifier: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the semantic loss. sdae needs one.")
    ] = None,
    semantic_weight: Annotated[
        float | None, typer.Option(metavar="X", help="The semantic loss's weight. Default: the method's own.")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A denoiser to fine-tune. For speckle and fast: the shipped one."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start speckle or fast from random weights.")
    ] = False,
    imagenet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="ResNet-34's weights, in place of the download.")
    ] = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    restart: RestartOption = False,
    overwrite: ReplaceModelOption = False,
    as_json: JsonOption = False,
) -> None:
    """Adapt the denoiser to a scanner, or train a network.

    Adapting takes the scanner's own volumes, and the paper's networks take labelled scans.

    Ctrl+C stops it, and the same command resumes.
    """
    from uncomb.models.runtime.model_file import OCT_PREFIX

    method = method.removeprefix(OCT_PREFIX)
    if method not in TRAINABLE:
        raise UncombError(f"There is no OCT method named {method}: choose one of {', '.join(TRAINABLE)}.")
    if start and fresh:
        raise UncombError("--start and --fresh both choose the first weights: give only one.")
    from uncomb.app.workflows.training.kind import Request

    files = {"classifier": classifier, "start": start, "imagenet": imagenet}
    others = {"steps": steps, "learning_rate": learning_rate, "semantic_weight": semantic_weight}
    options: dict[str, object] = {name: str(path.absolute()) for name, path in files.items() if path}
    options |= {
        name: value for name, value in (others | {"fresh": fresh or None}).items() if value is not None
    }
    request = Request(
        "oct",
        scans,
        OCT_PREFIX + method,
        output,
        preset,
        minutes,
        seed,
        device,
        options,
    )
    train_and_report(request, as_json, restart, overwrite)


def evaluate(
    scans: Annotated[
        Path,
        typer.Argument(
            metavar="SCANS", help=f"A folder of cases with scan and average images; or {_LABELLED}."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="For report.html and scores.csv.")
    ] = None,
    model: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A trained denoiser. May be repeated.")
    ] = None,
    classifier: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Adds a column of F1. May be repeated.")
    ] = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score denoisers on real speckle, or as in Laves 2019.

    Real speckle is scored against averaged scans, and the paper's noise on unseen patients.

    The baselines and the shipped denoiser are always scored.
    """
    from uncomb.app.cli.tables import as_text
    from uncomb.app.storage.durable import is_vacant
    from uncomb.app.workflows.oct.evaluate import OctEvaluator
    from uncomb.app.workflows.oct.evaluate_speckle import evaluate_on_speckle, list_cases

    if output and not (is_vacant(output) or (overwrite and output.is_dir())):
        raise UncombError(f"{output} is not an empty folder: choose another, or add --overwrite.")
    if cases := list_cases(scans):
        if classifier:
            raise UncombError(f"The cases in {scans} have no labels to classify: leave out --classifier.")
        with progress("Tuning the baselines, then scoring", len(cases)) as advance:
            scored = evaluate_on_speckle(cases, model or (), device, advance)
        if output:
            scored.write(output)
            say(f"Wrote {output / 'report.html'}")
        means = {name: asdict(each) for name, each in scored.means().items()}
        report(as_json, {"cases": len(cases), "methods": means}, as_text(scored.table()))
        return
    evaluator = OctEvaluator(scans, model or (), classifier or (), device)
    for fault in evaluator.unreadable:
        say(f"Left out a scan. {fault}")
    if evaluator.left_out:
        say(f"Left out {counted(evaluator.left_out, 'test scan')} of patients whom a model has seen.")
    if not classifier:
        say("F1 needs a classifier: train one with `uncomb oct train`, and give it with --classifier.")
    with progress("Tuning the baselines, then scoring", len(evaluator.scans)) as advance:
        evaluation = evaluator.run(advance)
    if output:
        evaluation.write(output)
        say(f"Wrote {output / 'report.html'}")
    summary = {
        "scans": len(evaluation.scans),
        "left_out": evaluator.left_out,
        "facts": evaluation.facts,
        "methods": {name: asdict(each) for name, each in evaluation.results.summaries.items()},
    }
    report(as_json, summary, "\n\n".join(map(as_text, evaluation.results.tables())))


def sample(
    scans: Annotated[
        Path,
        typer.Argument(metavar="SCANS", help="Real scans, whose latent codes the samples are drawn among."),
    ],
    model: Annotated[Path, typer.Option(metavar="FILE", help="A DAE or an sDAE from `uncomb oct train`.")],
    output: FolderOption,
    count: Annotated[int, typer.Option(min=1, max=9999, metavar="N", help="How many images to make.")] = 16,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make B-scans from an autoencoder, each marked as synthetic."""
    from uncomb.app.workflows.oct.sample import write_samples

    with progress("Encoding the scans, then sampling", count) as advance:
        written = write_samples(model, scans, output, count, seed, device, overwrite, advance)
    text = f"Wrote {counted(count, 'synthetic image')} to {output}"
    report(as_json, {"synthetic": True, "written": written}, text)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Denoise retinal OCT scans; train and score denoisers.", no_args_is_help=True)
    for command in (denoise, train, evaluate, sample):
        group.command()(command)
    app.add_typer(group, name="oct")
