"""`uncomb shortcut`."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.output import say


def shortcut(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Default: your desktop.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace one that exists.")] = False,
) -> None:
    """Put a shortcut to the window on the desktop."""
    from uncomb.app.ui.shortcut import make_shortcut

    say(f"Made {make_shortcut(output, overwrite)}")


def register(app: typer.Typer) -> None:
    app.command()(shortcut)
