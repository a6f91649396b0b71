"""`uncomb deidentify` and `uncomb report`, which each take a whole case."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.batch import FolderOption, OverwriteOption
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, require_new_file, say
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.app.storage.cases import Case

CaseArgument = Annotated[Path, typer.Argument(metavar="CASE", help="A case's folder.")]


def deidentify(
    case: CaseArgument,
    output: FolderOption,
    format_: Annotated[
        str, typer.Option("--format", metavar="|".join(EXPORT_FORMATS), help="Only mp4 is lossy.")
    ] = "dicom",
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Export a case under a pseudonym, with shifted dates.

    It follows DICOM's basic confidentiality profile, and makes a new folder inside FOLDER.
    """
    if format_.lower() not in EXPORT_FORMATS:
        raise typer.BadParameter(f"choose {', '.join(EXPORT_FORMATS)}.", param_hint="--format")
    opened = _open_case(case)
    from uncomb.app.workflows.sharing.deidentify import deidentify_case

    with progress("Exporting frames", None) as advance:
        done = deidentify_case(opened, output, format_.lower(), advance, device)
    for warning in done.warnings:
        say(warning)
    report(
        as_json, vars(done), f"Wrote {counted(len(done.files), 'file')} of {done.pseudonym} to {done.folder}."
    )


def write_case_report(
    case: CaseArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="REPORT.pdf", help="The file to write.")],
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a case's PDF report, with its key images and findings."""
    require_new_file(output, (".pdf",), overwrite)
    opened = _open_case(case)
    from uncomb.app.cli.reporting import render_report
    from uncomb.app.workflows.sharing.report import compose_report, save_report

    content = compose_report(opened, device=device)
    warnings = content.warnings + save_report(opened, render_report(content), output, overwrite)
    for warning in warnings:
        say(warning)
    result = {"file": output, "captures": len(content.entries), "warnings": warnings}
    report(as_json, result, f"Wrote the report of {counted(len(content.entries), 'capture')} to {output}.")


def _open_case(folder: Path) -> "Case":
    from uncomb.app.storage.cases import RECORD, read_case

    if (case := read_case(folder.resolve())) is None:
        raise UncombError(f"{folder} is not a case: choose the folder that holds {RECORD}.")
    return case


def register(app: typer.Typer) -> None:
    app.command()(deidentify)
    app.command("report")(write_case_report)
