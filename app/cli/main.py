"""The entry point: gathers the commands and turns a user's mistake into one sentence."""

import atexit
import errno
import gc
import importlib
import io
import os
import pkgutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli import commands
from uncomb.app.cli.no_console import errors_in_dialog
from uncomb.models.errors import UncombError

_REMEDIES = {
    errno.ENOSPC: "free some space, or write to another disk",
    errno.EACCES: "check its permissions, or choose another place",
    errno.EEXIST: "choose another name for the folder",
    errno.EROFS: "write to another disk",
}

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"uncomb {version('uncomb')}")
        raise typer.Exit


@app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")
def open_window(
    context: typer.Context,
    rig: Annotated[
        Path | None, typer.Option(metavar="RIG.toml", help="The window's rig. Default: the last one used.")
    ] = None,
    clinical: Annotated[bool, typer.Option("--clinical", help="Open the window in clinical mode.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fibre-bundle endoscopy. With no command, opens the window.

    The FB camera looks through the fibre bundle, and the GT (ground truth) camera sees the sample directly.
    Research software, not a certified medical device.
    """
    if context.invoked_subcommand is None:
        from uncomb.app.ui.launch import run

        raise typer.Exit(run(rig, clinical=clinical))
    if rig is not None:
        raise UncombError("--rig before a command applies only to the window: put it after the command.")
    if clinical:
        raise UncombError("--clinical applies only to the window: leave it out, or give no command.")
    from uncomb.app.storage.log import rotating_log

    # Python would otherwise spend up to 0.7 s at exit searching numba's and torch's objects for cycles.
    atexit.register(gc.freeze)
    # A cluster's home folder may be read-only, and no command needs the log to do its work.
    with suppress(OSError):
        context.obj.enter_context(rotating_log())


for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{module.name}").register(app)


@errors_in_dialog()
def main() -> None:
    # Idle torch and OpenBLAS threads would otherwise spin, and starve the cameras and the window.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # It spins for 2 to this power of clock ticks.
    _let_streams_take_any_text()
    try:
        with ExitStack() as until_exit:
            app(prog_name="uncomb", obj=until_exit)
    except (UncombError, OSError) as error:
        typer.echo(f"Error: {_sentence(error)}", err=True)
        sys.exit(1)


def _let_streams_take_any_text() -> None:
    """Windows gives a redirected stream its local code page, which cannot hold every file's name."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _sentence(error: Exception) -> str:
    if not (isinstance(error, OSError) and error.errno):
        return str(error)
    place = f" at {path}" if (path := error.filename2 or error.filename) else ""
    return f"{error.strerror}{place}: {_REMEDIES.get(error.errno, 'check the paths that you gave')}."
