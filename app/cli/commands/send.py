"""`uncomb send`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.output import JsonOption, progress, report, say
from uncomb.models.errors import UncombError


def send(
    to: Annotated[str, typer.Option(metavar="AE_TITLE@HOST:PORT", help="The archive.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE_OR_FOLDER...", help="DICOM files, folders of them, cases or their clips."
        ),
    ] = None,
    test: Annotated[bool, typer.Option("--test", help="Only test the connection.")] = False,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Also send the simulated and replayed images in folders.")
    ] = False,
    title: Annotated[
        str | None, typer.Option("--from", metavar="AE_TITLE", help="This computer's title. Default: UNCOMB.")
    ] = None,
    tls: Annotated[
        bool, typer.Option("--tls", help="Encrypt the link, and check the archive's name.")
    ] = False,
    ca: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The certificates to trust. Implies --tls.")
    ] = None,
    cert: Annotated[
        Path | None, typer.Option(metavar="PEM", help="This computer's certificate. Implies --tls.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="PEM", help="That certificate's private key.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Send to a DICOM archive, by C-STORE.

    For the address that is set in the window, the window's title and TLS settings are the defaults.
    """
    from uncomb.app.storage.archive.settings import ArchiveSettings, DicomAddress, read_archive_settings

    address = str(DicomAddress.parse(to))
    if test == bool(paths):
        raise UncombError("Give either the files or folders to send, or --test.")
    saved = read_archive_settings()
    base = saved if saved.archive == address else ArchiveSettings()
    settings = replace(
        base,
        title=title or base.title,
        tls=bool(tls or ca or cert or base.tls),
        authority=str(ca or base.authority),
        certificate=str(cert or base.certificate),
        key=str(key or ("" if cert else base.key)),
    ).checked()
    from uncomb.app.workflows.sharing.link import DicomLink

    link = DicomLink(address, settings)
    if not paths:
        link.echo()
        report(as_json, {"archive": address, "tls": settings.tls}, f"{address} answers.")
        return
    from uncomb.app.cli.reporting import render_report
    from uncomb.app.workflows.sharing.send_files import SendPlan

    plan = SendPlan(paths, link, render_report, simulated)
    with progress("Sending", len(plan)) as advance:
        outcome = plan.run(advance)
    for cause in dict.fromkeys(outcome.failed.values()):
        first, *more = (name for name, each in outcome.failed.items() if each == cause)
        say(f"Not sent: {first}{f' and {len(more):,} more' * bool(more)}. {cause}")
    if unaudited := outcome.not_audited:
        say(f"The audit trail could not be written to, so it lacks {len(unaudited):,} of the files sent.")
    counts = {"already sent": len(outcome.skipped), "not sent": len(outcome.failed)}
    rest = "".join(f", {count:,} {words}" for words, count in counts.items() if count)
    report(
        as_json, {"archive": address} | asdict(outcome), f"{len(outcome.sent):,} stored by {address}{rest}."
    )
    if outcome.failed:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command()(send)
