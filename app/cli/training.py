"""Running any kind of training from a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import report, say

if TYPE_CHECKING:
    from uncomb.app.workflows.training.kind import Request
    from uncomb.models.training.monitor import Monitor

NewModelOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL.safetensors", help="The model file to write.")
]
ReplaceModelOption = Annotated[bool, typer.Option("--overwrite", help="Replace an existing model.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
RestartOption = Annotated[bool, typer.Option("--restart", help="Drop an unfinished run and begin again.")]
STOPPED_EXIT_CODE = 130
"""Shells report this for a program that Ctrl+C stopped."""


def train_and_report(
    request: "Request", as_json: bool, restart: bool = False, overwrite: bool = False
) -> None:
    """Trains and prints the verdict. Ctrl+C saves the best model so far, and a checkpoint to resume from."""
    from uncomb.app.workflows.training.run import run_training

    with _terminal_monitor() as monitor:
        result = run_training(request, monitor, restart=restart, overwrite=overwrite)
    if result is None:
        return
    summary = {
        "model": request.output,
        "method": result.method,
        "recommended": result.recommended,
        "verdict": result.verdict,
        "stopped": result.stopped,
        "resumed": result.resumed,
        "settings": result.record.get("settings"),
        "scores": result.record.get("scores"),
    }
    report(as_json, summary, f"Wrote {request.output}. {result.verdict}")
    if result.stopped:
        say("It was stopped before the end: run the same command to go on.")
        raise typer.Exit(STOPPED_EXIT_CODE)


@contextmanager
def _terminal_monitor() -> Iterator["Monitor"]:
    from rich import progress as bars
    from rich.console import Console

    from uncomb.app.workflows.training.run import stopping_on_signals
    from uncomb.models.training.monitor import Monitor
    from uncomb.models.training.schedule import Progress

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    bar = bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=1)

    def tell(point: Progress) -> None:
        left_s = point.seconds * (1 - point.done) / point.done
        console.print(
            f"Step {point.step:,}: loss {point.loss:.4g}, score {point.score:.2f}, {left_s:,.0f} s to go"
        )

    with bar, stopping_on_signals() as signalled:
        yield Monitor(
            stop=signalled,
            say=console.print,
            begin=lambda name: bar.reset(task, description=f"Training {name}"),
            tick=lambda done, _: bar.update(task, completed=done),
            report=tell,
        )
