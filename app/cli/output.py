"""What commands print. Results go to standard output; messages and progress go to standard error."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from uncomb.models.errors import UncombError

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def report(as_json: bool, result: Mapping[str, object], text: str) -> None:
    """Prints a command's result, for a program or for a person."""
    if as_json:
        # JSON has no NaN or infinity, such as the PSNR of a perfect copy, so those become null.
        text = json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None))
    typer.echo(text)


def say(message: str) -> None:
    typer.echo(message, err=True)


def require_new_file(path: Path, suffixes: tuple[str, ...], overwrite: bool) -> None:
    if path.suffix.lower() not in suffixes:
        raise UncombError(f"{path} is to be a {suffixes[0]} file: end its name in {suffixes[0]}.")
    if path.exists() and not overwrite:
        raise UncombError(f"{path} already exists: add --overwrite to replace it, or choose another name.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step. Off a terminal, only the bar's last state is printed."""
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)
