"""What the commands that score pairs share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.output import progress

DatasetArgument = Annotated[Path, typer.Argument(metavar="DATASET", help="Its test regions are used.")]
ModelsOption = Annotated[
    list[Path] | None, typer.Option("--model", metavar="FILE", help="From `uncomb train`. May be repeated.")
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]


@contextmanager
def pair_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that starts at the first report, which is of none done, so a refusal before it draws nothing."""
    with ExitStack() as stack:
        steps: list[Callable[[], None]] = []

        def report(done: int, total: int) -> None:
            if done:
                steps[0]()
            else:
                steps.append(stack.enter_context(progress(label, total)))

        yield report
