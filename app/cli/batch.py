"""The options and the report of any command that turns INPUT... into FOLDER/<stem>.tif."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import counted, progress, report, say

if TYPE_CHECKING:
    from uncomb.app.workflows.batch import Batch, BatchResult

InputsArgument = Annotated[
    list[Path], typer.Argument(metavar="INPUT", help="Images, multi-page TIFFs, videos or folders.")
]
FolderOption = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where results go.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace output that already exists.")]
WhiteLevelOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=65535,
        help="The value at which pixels clip, if the files don't say: 4095 for 12 bits.",
    ),
]


def run_and_report(
    label: str,
    batch: "Batch",
    run: Callable[[Callable[[], None]], "BatchResult"],
    as_json: bool,
    details: Mapping[str, object],
) -> None:
    """Calls `run` with a progress bar's step. Exits with 1 if any input has no new result."""
    if batch.jobs:
        with progress(label, batch.frames) as advance:
            result = run(advance)
    else:
        result = run(lambda: None)
    for problem in result.problems():
        say(f"Error: {problem}")
    summary = {
        **details,
        "frames": result.frames,
        "written": result.written,
        "existing": result.existing,
        "failed": [{"input": path, "error": error} for path, error in result.failed.items()],
    }
    text = (
        f"Wrote {counted(result.frames, 'frame')} in {counted(len(result.written), 'file')} to {batch.folder}"
    )
    if as_json or result.written:
        report(as_json, summary, text)
    if result.problems():
        raise typer.Exit(1)
