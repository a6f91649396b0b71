"""`uncomb restore`."""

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
from uncomb.app.cli.output import JsonOption
from uncomb.models.errors import UncombError
from uncomb.models.restoration.methods import DEFAULT_METHOD, METHODS


def restore(
    inputs: InputsArgument,
    output: FolderOption,
    bundle: Annotated[
        Path | None, typer.Option(metavar="BUNDLE.npz", help="From `uncomb calibrate`.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(METHODS)}. Default: {DEFAULT_METHOD}.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A trained model, in place of a method.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Remove the honeycomb from recorded frames. Each input becomes FOLDER/<stem>.tif."""
    if method is not None and model is not None:
        raise UncombError("--method and --model both choose how to restore: give only one.")
    from uncomb.app.workflows.batch import plan_batch
    from uncomb.app.workflows.restore import FileRestorer
    from uncomb.models import Bundle

    batch = plan_batch(inputs, output, overwrite=overwrite)
    calibration = Bundle.load(bundle) if bundle else None
    restorer = FileRestorer(
        calibration, model or method or DEFAULT_METHOD, device=device, white_level=white_level
    )
    run_and_report(
        f"{restorer.method} on {restorer.device}",
        batch,
        lambda advance: restorer.run(batch, advance),
        as_json,
        {"method": restorer.method, "device": restorer.device},
    )


def register(app: typer.Typer) -> None:
    app.command()(restore)
