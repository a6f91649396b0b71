"""What the commands that score pairs share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.output import progress

DatasetArgument = Annotated[
    Path, typer.Argument(metavar="DATASET", help="The dataset, whose test regions are used.")
]
ModelsOption = Annotated[
    list[Path] | None, typer.Option("--model", metavar="FILE", help="A trained model. May be repeated.")
]


@contextmanager
def counting_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the steps done and their total. A refusal before its first call draws no bar."""
    with ExitStack() as stack:
        advance: Callable[[], None] | None = None
        shown = 0

        def show(done: int, total: int) -> None:
            nonlocal advance, shown
            advance = advance or stack.enter_context(progress(label, total))
            while shown < done:
                advance()
                shown += 1

        yield show
