"""`uncomb export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uncomb.app.cli.batch import FolderOption, OverwriteOption
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.app.cli.restoring import ModelOption
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import METHODS


def export(
    clip: Annotated[Path, typer.Argument(metavar="CLIP", help="A clip's folder.")],
    format_: Annotated[
        Literal["dicom", "tiff", "mp4"],
        typer.Option("--format", metavar="dicom|tiff|mp4", case_sensitive=False, help="Only mp4 is lossy."),
    ],
    output: FolderOption,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(METHODS)}. Default: as it was seen.")
    ] = None,
    model: ModelOption = None,
    raw: Annotated[bool, typer.Option("--raw", help="The camera's own frames, unrestored.")] = False,
    fuse: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Fuse up to N frames; 1 for none. Default: as it was seen."),
    ] = None,
    frame: Annotated[
        int | None, typer.Option(metavar="N", help="Only this frame, as a still. The first is 1.")
    ] = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Leave the patient's details out of DICOM.")
    ] = False,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Export a clip as DICOM, TIFF or MP4.

    It is restored as it was seen, unless you give --method, --model or --raw.
    """
    if (method is not None) + (model is not None) + raw > 1 or (raw and fuse):
        raise UncombError("--method, --model and --raw exclude each other, as do --raw and --fuse: give one.")
    if method is not None and method not in METHODS:
        raise UncombError(f"There is no method called {method}: choose {', '.join(METHODS)} or --model.")
    from uncomb.app.storage.clip.reader import open_clip
    from uncomb.app.workflows.review.export import ExportRequest, export_clip
    from uncomb.app.workflows.review.player import AS_SEEN, RAW, Player, Treatment

    player = Player(open_clip(clip), device)
    request = ExportRequest(
        format_,
        output,
        Treatment(RAW if raw else str(model.absolute()) if model else method or AS_SEEN, fuse),
        None if frame is None else frame - 1,
        anonymous,
        "replace" if overwrite else "refuse",
    )
    with progress("Exporting", len(player.clip) if frame is None else 1) as advance:
        done = export_clip(player, request, advance)
    for warning in done.warnings:
        say(warning)
    result = {
        "files": done.files,
        "frames": done.frames,
        "fps": player.clip.frame_rate_hz,
        "derivation": done.derivation or None,
        "simulated": player.clip.header.source == "simulated",
        "warnings": done.warnings,
    }
    report(as_json, result, f"Wrote {counted(done.frames, 'frame')} to {', '.join(map(str, done.files))}.")


def register(app: typer.Typer) -> None:
    app.command()(export)
