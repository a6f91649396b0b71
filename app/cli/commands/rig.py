"""`uncomb rig`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.batch import OverwriteOption
from uncomb.app.cli.options import RigOption, SecondsOption
from uncomb.app.cli.output import JsonOption, counted, report, require_new_file, say
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.app.workflows.rig.check import CameraReport, RigReport


def check(
    rig: RigOption = None,
    seconds: SecondsOption = 2,
    blink: Annotated[
        bool, typer.Option("--blink", help="Blink the light, to prove the pairing and correct it.")
    ] = False,
    features: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Also save each camera's whole feature list.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Open and stream the devices, and count frames. Without --blink, a real light stays off."""
    from uncomb.app.workflows.rig import SIMULATED, Rig, read_rig_file
    from uncomb.app.workflows.rig.blink import lacks_proof, prove_pairing, shares_trigger
    from uncomb.app.workflows.rig.camera_thread import NO_PAIRS
    from uncomb.app.workflows.rig.check import check_rig
    from uncomb.app.workflows.rig.feature_lists import save_feature_lists

    if features:
        require_new_file(features, (".json",), overwrite)
    if rig is None:
        say("No --rig was given, so this is the simulated rig.")
    config = read_rig_file(rig) if rig else SIMULATED
    if features:
        save_feature_lists(config, features)
    with Rig(config, rig, calibrated=False) as running:
        found = check_rig(running, config, seconds)
        proof, fault = None, found.fault
        if blink and not fault:
            try:
                proof = prove_pairing(running)
            except UncombError as error:
                fault = str(error)
        if proof and proof.corrected:
            # The first counts were of the wrong pairs.
            found = check_rig(running, config, seconds)
            fault = found.fault
    if not fault and shares_trigger(running) and found.lacks_pairs:
        fault = NO_PAIRS
    elif not blink and lacks_proof(running):
        say("To prove that each pair comes from one pulse, add --blink, which switches the light on.")
    if rig and running.source == "simulated":
        say("This rig has a simulated or emulated camera, so what it stores is marked as simulated.")
    result = {"ok": not fault, "source": running.source, "simulated": running.source == "simulated"}
    # The first fault follows as the error.
    lines = [line for line in _as_lines(found) if not found.fault.endswith(f": {line.strip()}")]
    lines += [f"Blink: {proof.summary}"] if proof else []
    report(as_json, result | _as_json(found) | {"blink": proof and asdict(proof)}, "\n".join(lines))
    if fault:
        raise UncombError(fault)


def check_camera(
    rig: RigOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="REPORT.html", help="Also write it, with charts.")
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure linearity, gain, noise and hot pixels. It lights the field, which must be empty."""
    from uncomb.app.workflows.rig import open_rig
    from uncomb.app.workflows.rig.camera_check import check_cameras, write_camera_report

    if output:
        require_new_file(output, (".html",), overwrite)
    if rig is None:
        say("No --rig was given, so this is the simulated rig.")
    with open_rig(rig, calibrated=False) as running:
        checks = check_cameras(running)
    if output:
        write_camera_report(output, running, checks)
    result: dict[str, object] = {"simulated": running.source == "simulated", "gt_camera": None}
    lines = []
    for role, found in zip(running.cameras, checks, strict=True):
        figures = found.figures
        result[role] = asdict(figures) | {"full_scale_e": figures.full_scale_e, "problems": figures.problems}
        lines += [f"{found.name}: {found.info.summary}", *(f"  {name}: {text}" for name, text in found.rows)]
        lines += [f"  {problem}" for problem in figures.problems]
    report(as_json, result, "\n".join(lines))


def pack(
    rig: Annotated[Path, typer.Option(metavar="RIG.toml", help="The rig file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RIG.zip", help="The archive to write.")],
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A model to take along. Default: those that the window trained."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Pack a rig into one file for another computer. Its probes, records and models go along."""
    from uncomb.app.workflows.rig.archive import pack_rig, trained_models

    require_new_file(output, (".zip",), overwrite)
    say(f"{output} holds {pack_rig(rig, output, model or trained_models()).summary}")


def unpack(
    archive: Annotated[Path, typer.Argument(metavar="RIG.zip", help="An archive from `uncomb rig pack`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Unpack a rig into a folder. It replaces nothing, and opens no device."""
    from uncomb.app.workflows.rig.archive import unpack_rig

    say(f"{output} now holds {unpack_rig(archive, output).summary}")


def _as_json(found: "RigReport") -> dict[str, object]:
    cameras = {role: _camera_as_json(camera) for role, camera in found.cameras.items()}
    light = {key: getattr(found.light, key) for key in ("name", "state", "message", "verified", "channel")}
    pairs = {"pairs": found.pairs, "orphans": found.orphans, "worst_skew_ms": found.worst_skew_ms}
    return {"fb_camera": None, "gt_camera": None, **cameras, "light": light, **pairs}


def _camera_as_json(camera: "CameraReport") -> dict[str, object]:
    values = {key: value for key, value in vars(camera).items() if key not in ("name", "info")}
    if info := camera.info:
        values |= {"model": info.model, "serial": info.serial, "settings": asdict(info.settings)}
    return values


def _as_lines(found: "RigReport") -> list[str]:
    lines = []
    for camera in found.cameras.values():
        lines.append(f"{camera.name}: {camera.info.summary if camera.info else camera.state}")
        if camera.frames:
            lines.append(
                f"  {counted(camera.frames, 'frame')}, {camera.dropped:,} dropped, {camera.fps:.1f} frames/s"
            )
        lines += [f"  {note}" for note in (*camera.notes, camera.fault) if note]
    if len(found.cameras) > 1:
        skew = "" if found.worst_skew_ms is None else f", skew at most {found.worst_skew_ms:.1f} ms"
        lines.append(f"Pairs: {found.pairs:,}, with {counted(found.orphans, 'frame')} unpaired{skew}")
    light = found.light
    channel = f", channel {light.channel}" if light.channel else ""
    lines.append(f"Light: {light.name}{channel}, {light.state}")
    if light.state == "fault":
        lines.append(f"  {light.message}")
    elif not (light.verified or light.manual):
        lines.append("  Told to go off, but not verified: it may still be on.")
    return lines


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check the cameras and the light, or move a rig.", no_args_is_help=True)
    for command in (check, check_camera, pack, unpack):
        group.command()(command)
    app.add_typer(group, name="rig")
