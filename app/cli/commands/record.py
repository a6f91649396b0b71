"""`uncomb record`."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.options import RigOption, SecondsOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.models.errors import UncombError


def record(
    seconds: SecondsOption,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CLIP", help="The folder to make.")],
    rig: RigOption = None,
    light: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The level of a light that Uncomb controls, which starts off."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record the FB camera's raw frames as a clip.

    It is lossless, and keeps the times, settings and calibration. Ctrl+C stops early and keeps the clip.
    """
    from uncomb.app.workflows.record.headless import open_for_recording, record_clip

    with open_for_recording(rig, output, light) as (session, devices):
        if devices.source == "simulated":
            say("Using the simulated rig. The clip is marked as simulated.")
        if devices.bundle is None:
            say(f"{devices.calibration_note} Without one, this clip can only be smoothed.")
        with progress("Recording, s", int(seconds)) as advance:
            done = record_clip(session, devices, output, seconds, advance)
    kept = f"{counted(done.frames, 'frame')} in {done.seconds:.1f} s"
    if done.fault:
        raise UncombError(
            f"{done.fault} {f'The clip keeps {kept}.' if done.frames else 'Nothing was recorded.'}"
        )
    if done.lost:
        say(f"The camera lost {counted(done.lost, 'frame')}: `uncomb rig check` tests its link.")
    result = {
        "clip": output,
        "frames": done.frames,
        "dropped": done.lost,
        "seconds": done.seconds,
        "fps": (done.frames - 1) / done.seconds if done.seconds else None,
        "simulated": devices.source == "simulated",
    }
    report(as_json, result, f"Recorded {kept} to {output}.")


def register(app: typer.Typer) -> None:
    app.command()(record)
