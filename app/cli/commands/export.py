"""`uncomb export`."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.app.cli.batch import FolderOption, OverwriteOption
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.app.cli.restoring import ModelOption
from uncomb.app.storage.exports import EXPORT_FORMATS
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import REGISTRY


def export(
    clip: Annotated[Path, typer.Argument(metavar="CLIP", help="A clip's folder.")],
    format_: Annotated[
        str, typer.Option("--format", metavar="|".join(EXPORT_FORMATS), help="Only mp4 is lossy.")
    ],
    output: FolderOption,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(REGISTRY)}. Default: as it was seen.")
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
    in_frame: Annotated[
        int | None, typer.Option("--in", metavar="N", help="The first frame. Default: Review's in point.")
    ] = None,
    out_frame: Annotated[
        int | None, typer.Option("--out", metavar="N", help="The last frame. Default: Review's out point.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Ignore Review's in and out points.")] = False,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="De-identify it, as `uncomb deidentify` does a case.")
    ] = False,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Export a clip, with its warnings, for other programs.

    It is restored as it was seen, unless you give --method, --model or --raw.
    """
    if (method is not None) + (model is not None) + raw > 1 or (raw and fuse):
        raise UncombError("--method, --model and --raw exclude each other, as do --raw and --fuse: give one.")
    if (frame is not None) + (in_frame is not None or out_frame is not None) + whole > 1:
        raise UncombError("--frame, --whole, and --in or --out exclude each other: give one.")
    if format_.lower() not in EXPORT_FORMATS:
        raise typer.BadParameter(f"choose {', '.join(EXPORT_FORMATS)}.", param_hint="--format")
    if method is not None and method not in REGISTRY:
        raise UncombError(f"There is no method called {method}: choose {', '.join(REGISTRY)} or --model.")
    from uncomb.app.storage.capture_notes import read_notes
    from uncomb.app.storage.clip.reader import open_clip
    from uncomb.app.workflows.live.captions import RAW
    from uncomb.app.workflows.review.export import ExportRequest, export_clip, frames_to_export
    from uncomb.app.workflows.review.player import AS_SEEN, Player, Treatment

    player = Player(open_clip(clip), device)
    every = range(len(player.clip))
    marked = every if whole or frame is not None else read_notes(clip).trimmed(len(every))
    request = ExportRequest(
        format_.lower(),
        output,
        Treatment(RAW if raw else str(model.absolute()) if model else method or AS_SEEN, fuse),
        None if frame is None else frame - 1,
        anonymous,
        "replace" if overwrite else "refuse",
        frames=range(
            marked.start if in_frame is None else in_frame - 1,
            marked.stop if out_frame is None else out_frame,
        ),
    )
    frames = frames_to_export(player.clip, request)
    if frame is None and frames != every:
        say(f"Trimmed to frames {frames.start + 1:,} to {frames.stop:,} of {len(every):,}.")
    with progress("Exporting", len(frames)) as advance:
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
