"""`uncomb diagnostics`."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.output import JsonOption, report, require_new_file


def diagnostics(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip", help="The file to write.")],
    rig: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="The rig file. Default: the window's last rig.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Save a zip for a fault report, with no patient data.

    It holds versions, the rig's settings and status, and the log.
    It streams the cameras for a second, and a real light stays off. While the window has the rig open, use
    Help > Save diagnostics instead.
    """
    require_new_file(output, (".zip",), overwrite)
    from uncomb.app.workflows.diagnostics import diagnose

    report(as_json, {"file": output}, diagnose(output, rig))


def register(app: typer.Typer) -> None:
    app.command()(diagnostics)
