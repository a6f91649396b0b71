"""`uncomb train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uncomb.app.cli.output import JsonOption
from uncomb.app.cli.scoring import DeviceOption
from uncomb.app.cli.training import RestartOption, train_and_report
from uncomb.models.errors import UncombError
from uncomb.models.restoration.methods import DEFAULT_METHOD, TRAINABLE


def train(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Collected or imported pairs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.safetensors")],
    method: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(TRAINABLE)}.")] = DEFAULT_METHOD,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="The time budget. Default: 2 for corenet, else 10.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="A budget in steps, which makes a run repeatable.")
    ] = None,
    preset: Annotated[
        Literal["quick", "paper"], typer.Option(help="paper: 50 + 50 epochs in batches of 128.")
    ] = "quick",
    adversarial: Annotated[
        bool, typer.Option("--adversarial", help="Give corenet an adversarial stage, as garnn has.")
    ] = False,
    beta: Annotated[
        float | None,
        typer.Option(help="The adversarial weight: 0.15 by default, and 0.6 for the paper's histology."),
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Do not start corenet from the shipped weights.")
    ] = False,
    semantic: Annotated[
        bool, typer.Option("--semantic", help="Add the loss of a classifier of the regions' labels.")
    ] = False,
    imagenet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="ResNet-34 weights for --semantic. Default: download.")
    ] = None,
    seed: int = 0,
    device: DeviceOption = "auto",
    restart: RestartOption = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing model.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Train a network on a dataset's pairs. Ctrl+C stops it, and the same command resumes."""
    if beta is not None and not (adversarial or method == "garnn"):
        raise UncombError("--beta weighs the adversarial stage: choose --method garnn, or add --adversarial.")
    if imagenet and not semantic:
        raise UncombError("--imagenet is for the semantic loss: add --semantic.")
    from uncomb.app.workflows.training.kind import Request

    given = {
        "steps": steps,
        "beta": beta,
        "adversarial": adversarial or None,
        "pretrained": False if from_scratch else None,
        "semantic": semantic or None,
        "imagenet": imagenet and str(imagenet.absolute()),
    }
    options = {name: value for name, value in given.items() if value is not None}
    request = Request("bundle", dataset, method, output, preset, minutes, seed, device, options)
    train_and_report(request, as_json, restart, overwrite)


def register(app: typer.Typer) -> None:
    app.command()(train)
