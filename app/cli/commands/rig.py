"""`uncomb rig`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from uncomb.app.cli.options import RigOption, SecondsOption
from uncomb.app.cli.output import JsonOption, counted, report, say
from uncomb.models.errors import UncombError

if TYPE_CHECKING:
    from uncomb.app.workflows.rig.check import CameraReport, RigReport


def check(
    rig: RigOption = None,
    seconds: SecondsOption = 2,
    as_json: JsonOption = False,
) -> None:
    """Open and stream the devices, and count frames. A real light stays off."""
    from uncomb.app.workflows.rig import SIMULATED, Rig, read_rig_file
    from uncomb.app.workflows.rig.check import check_rig

    if rig is None:
        say("No --rig was given, so this is the simulated rig.")
    config = read_rig_file(rig) if rig else SIMULATED
    with Rig(config, rig, calibrated=False) as running:
        found = check_rig(running, config, seconds)
    if rig and running.source == "simulated":
        say("This rig has a simulated or emulated camera, so what it stores is marked as simulated.")
    result = {"ok": not found.fault, "source": running.source, "simulated": running.source == "simulated"}
    # The first fault follows as the error.
    lines = [line for line in _as_lines(found) if not found.fault.endswith(f": {line.strip()}")]
    report(as_json, result | _as_json(found), "\n".join(lines))
    if found.fault:
        raise UncombError(found.fault)


def _as_json(found: "RigReport") -> dict[str, object]:
    cameras = {role: _camera_as_json(camera) for role, camera in found.cameras.items()}
    light = {"name": found.light.name, "state": found.light.state, "message": found.light.message}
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
    lines.append(f"Light: {found.light.name}, {found.light.state}")
    return lines + ([f"  {found.light.message}"] if found.light.state == "fault" else [])


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check the cameras and the light.", no_args_is_help=True)
    group.command()(check)
    app.add_typer(group, name="rig")
