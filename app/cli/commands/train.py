"""`uncomb train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption
from uncomb.app.cli.training import (
    FromScratchOption,
    NewModelOption,
    NoOpticsOption,
    ReplaceModelOption,
    RestartOption,
    SeedOption,
    train_and_report,
)
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD, trainable_methods


def train(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Collected or imported pairs.")],
    output: NewModelOption,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"{', '.join(trainable_methods())}.")
    ] = DEFAULT_METHOD,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="The time budget, in minutes. Default: 2 for corenet, else 10."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="A budget in steps, which makes a run repeatable.")
    ] = None,
    preset: Annotated[
        Literal["quick", "paper"],
        typer.Option(metavar="quick|paper", help="The schedule. paper is 100 epochs in batches of 128."),
    ] = "quick",
    adversarial: Annotated[
        bool, typer.Option("--adversarial", help="Give corenet an adversarial stage, as garnn has.")
    ] = False,
    beta: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="The adversarial weight; Shao 2019 has 0.6 for histology. Default: 0.15."
        ),
    ] = None,
    from_scratch: FromScratchOption = False,
    no_optics: NoOpticsOption = False,
    semantic: Annotated[
        bool, typer.Option("--semantic", help="Add the loss of a classifier of the regions' labels.")
    ] = False,
    imagenet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="ResNet-34 weights for --semantic. Default: download.")
    ] = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    restart: RestartOption = False,
    overwrite: ReplaceModelOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a network on a dataset's pairs. Ctrl+C stops it, and the same command resumes."""
    always = [name for name, defaults in trainable_methods().items() if defaults.adversarial == "always"]
    if beta is not None and not (adversarial or method in always):
        raise UncombError(
            f"--beta weighs the adversarial stage: choose --method {always[0]}, or add --adversarial."
        )
    if imagenet and not semantic:
        raise UncombError("--imagenet is for the semantic loss: add --semantic.")
    from uncomb.app.workflows.training.kind import Request

    given = {
        "steps": steps,
        "beta": beta,
        "adversarial": adversarial or None,
        "pretrained": False if from_scratch else None,
        "optics": False if no_optics else None,
        "semantic": semantic or None,
        "imagenet": imagenet and str(imagenet.absolute()),
    }
    options = {name: value for name, value in given.items() if value is not None}
    request = Request("bundle", dataset, method, output, preset, minutes, seed, device, options)
    train_and_report(request, as_json, restart, overwrite)


def register(app: typer.Typer) -> None:
    app.command()(train)
