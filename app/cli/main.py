"""The entry point: gathers the commands and turns a user's mistake into one sentence."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli import commands
from uncomb.models.errors import UncombError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def open_window(
    context: typer.Context,
    rig: Annotated[Path | None, typer.Option(help="Rig file. Default: the last one used.")] = None,
    clinical: Annotated[bool, typer.Option("--clinical", help="Open in clinical mode.")] = False,
) -> None:
    """Fibre-bundle endoscopy. With no command, opens the window.

    Research software, not a certified medical device.
    """
    if context.invoked_subcommand is None:
        from uncomb.app.ui.launch import run

        raise typer.Exit(run(rig, clinical=clinical))
    if rig is not None:
        raise UncombError("--rig before a command applies only to the window: put it after the command.")


for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{module.name}").register(app)


def main() -> None:
    # Idle torch threads would otherwise spin, and starve the cameras and the window of their cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app(prog_name="uncomb")
    except (UncombError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
