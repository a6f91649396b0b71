"""Running any kind of training from a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import report, say

if TYPE_CHECKING:
    from uncomb.app.workflows.training.kind import Request
    from uncomb.models.restoration.rig.optics import RigOptics
    from uncomb.models.training.monitor import Monitor

NewModelOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL.safetensors", help="The model file to write.")
]
ReplaceModelOption = Annotated[bool, typer.Option("--overwrite", help="Replace an existing model.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
RestartOption = Annotated[bool, typer.Option("--restart", help="Drop an unfinished run and begin again.")]
FromScratchOption = Annotated[
    bool, typer.Option("--from-scratch", help="Do not start corenet from the shipped weights.")
]
NoOpticsOption = Annotated[
    bool, typer.Option("--no-optics", help="Do not measure and undo the rig's blur and glare for corenet.")
]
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
    summary: dict[str, object] = {
        "model": request.output,
        "method": result.method,
        "recommended": result.recommended,
        "verdict": result.verdict,
        "stopped": result.stopped,
        "resumed": result.resumed,
        "settings": result.record.get("settings"),
        "scores": result.record.get("scores"),
    }
    text = f"Wrote {request.output}. {result.verdict}"
    if optics := result.optics:
        summary["optics"] = optics.figures()
        text += f"\n\nThe bundle arm's optics. {optics.describe()}\n{_mtf_table(optics)}"
    report(as_json, summary, text)
    if result.stopped:
        say("It was stopped before the end: run the same command to go on.")
        raise typer.Exit(STOPPED_EXIT_CODE)


def _mtf_table(optics: "RigOptics") -> str:
    import numpy as np

    frequencies = np.arange(1, 9) / 10
    rows = {"Cycles a pitch": frequencies}
    rows |= {f"MTF, {place}": optics.mtf(frequencies, place == "rim") for place in ("centre", "rim")}
    return "\n".join(f"{title:<15}" + "".join(f"{each:6.2f}" for each in row) for title, row in rows.items())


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
            start=lambda score: console.print(f"Before training: score {score:.2f}"),
            report=tell,
        )
