"""`uncomb probe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.batch import OverwriteOption
from uncomb.app.cli.output import JsonOption, counted, report, require_new_file, say
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.app.workflows.rig.probes import CalibrationRecord, Probe, ProbeLibrary

SavedRig = Annotated[Path, typer.Option("--rig", metavar="RIG.toml", help="The rig file.")]
ProbeName = Annotated[str, typer.Argument(metavar="NAME", help="The probe's name.")]


def list_probes(rig: SavedRig, as_json: JsonOption = False) -> None:
    """List a rig's probes, with their numbered calibrations."""
    probes, lines = _library(rig).all, []
    for probe in probes:
        lines.append(probe.name)
        for number, record in enumerate(probe.calibrations, 1):
            lines.append(f"  {number}. {record.summary}" + " (current)" * (record == probe.current))
    text = "\n".join(lines) or "This rig has no probe yet: calibrate one in the window."
    report(as_json, {"probes": [_as_json(probe) for probe in probes]}, text)


def report_probe(
    name: ProbeName,
    rig: SavedRig,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="REPORT.html", help="Also write it, with maps.")
    ] = None,
    calibration: Annotated[
        int | None, typer.Option(metavar="N", help="Its number in the list. Default: the current one.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Report a probe's gains and its dead and dirty cores.

    It also gives the change since the probe's first calibration.
    """
    from uncomb.app.workflows.rig.probe_report import report_on_probe, write_probe_report

    if output:
        require_new_file(output, (".html",), overwrite)
    library = _library(rig)
    probe = library.named(name)
    found = report_on_probe(library, probe, None if calibration is None else _numbered(probe, calibration))
    if output:
        write_probe_report(output, found, rig.stem)
    figures = ("cores", "pitch_px", "dead_cores", "dirty_cores", "gain_spread")
    change = found.change and {key: value for key, value in vars(found.change).items() if key != "map"}
    result = {"name": probe.name, **{key: getattr(found, key) for key in figures}, "change": change}
    lines = [f"{probe.name}: {found.record.summary}", *(f"  {name}: {value}" for name, value in found.rows)]
    report(as_json, result, "\n".join(lines))


def rename(
    name: ProbeName,
    new_name: Annotated[str, typer.Argument(metavar="NEW", help="The name to give it.")],
    rig: SavedRig,
) -> None:
    """Give a probe another name."""
    library = _library(rig)
    probe = library.named(name)
    say(f"{probe.name} is now {library.rename(probe.id, new_name).name}.")


def use(
    name: ProbeName,
    calibration: Annotated[int, typer.Argument(metavar="N", help="The calibration's number in the list.")],
    rig: SavedRig,
) -> None:
    """Go back to one of a probe's calibrations. The later ones are kept."""
    library = _library(rig)
    probe = library.named(name)
    chosen = library.go_back(probe.id, _numbered(probe, calibration).fingerprint)
    say(f"{probe.name} now uses the calibration of {chosen.current.summary}.")


def remove(
    name: ProbeName,
    rig: SavedRig,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm that its calibrations are deleted.")] = False,
) -> None:
    """Delete a probe and all its calibrations. Datasets and clips keep their own copies."""
    library = _library(rig)
    probe = library.named(name)
    what = f"{probe.name} and its {counted(len(probe.calibrations), 'calibration')}"
    if not yes:
        raise UncombError(f"This would delete {what} for good: add --yes to do so.")
    library.remove(probe.id)
    say(f"Deleted {what}.")


def _library(rig: Path) -> "ProbeLibrary":
    from uncomb.app.workflows.rig import read_rig_file
    from uncomb.app.workflows.rig.store import RigStore

    read_rig_file(rig)
    library = RigStore.beside(rig).probes()
    for problem in library.problems:
        say(problem)
    return library


def _numbered(probe: "Probe", number: int) -> "CalibrationRecord":
    if not 1 <= number <= len(probe.calibrations):
        raise UncombError(f"{probe.name} has no calibration {number}: give 1 to {len(probe.calibrations)}.")
    return probe.calibrations[number - 1]


def _as_json(probe: "Probe") -> dict[str, object]:
    calibrations = [
        {
            "time": record.time.isoformat(),
            "origin": record.origin,
            "cores": record.cores,
            "dead_cores": record.dead_cores,
            "current": record == probe.current,
            "file": f"probes/{probe.id}/{record.fingerprint}.npz",
        }
        for record in probe.calibrations
    ]
    return {"name": probe.name, "calibrations": calibrations}


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, report on and manage a rig's probes.", no_args_is_help=True)
    group.command("list")(list_probes)
    group.command("report")(report_probe)
    for command in (rename, use, remove):
        group.command()(command)
    app.add_typer(group, name="probe")
