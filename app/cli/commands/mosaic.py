"""`uncomb mosaic`."""

from dataclasses import asdict
from typing import Annotated

import typer

from uncomb.app.cli.batch import FolderOption, InputsArgument, OverwriteOption, WhiteLevelOption
from uncomb.app.cli.options import DeviceOption
from uncomb.app.cli.output import JsonOption, counted, progress, report, say
from uncomb.app.cli.restoring import (
    BundleOption,
    FuseOption,
    MethodOption,
    ModelOption,
    chosen_method,
    report_calibration,
    report_warnings,
)
from uncomb.models.errors import UncombError


def mosaic(
    inputs: InputsArgument,
    output: FolderOption,
    bundle: BundleOption = None,
    um_per_px: Annotated[
        float | None, typer.Option(metavar="X", help="The scale in µm, as `uncomb usaf` measures it.")
    ] = None,
    pitch_um: Annotated[
        float | None, typer.Option(metavar="X", help="The scale, as the cores' spacing on the sample in µm.")
    ] = None,
    fuse: FuseOption = 8,
    method: MethodOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Stitch a moving probe's frames into a wider picture.

    It goes to FOLDER/piece-001.tif, with a new piece wherever tracking is lost.
    """
    chosen = chosen_method(method, model)
    scales = [scale for scale in (um_per_px, pitch_um) if scale is not None]
    if len(scales) > 1 or not all(0.001 <= scale <= 10_000 for scale in scales):
        raise UncombError("Give the scale once, with --um-per-px or --pitch-um, from 0.001 to 10,000.")
    from uncomb.app.storage.images import open_sequence
    from uncomb.app.workflows.mosaic import check_folder, mosaic_files
    from uncomb.app.workflows.restore import FileRestorer
    from uncomb.app.workflows.scene_calibration import calibrate_from_scene
    from uncomb.models import Bundle

    clip = open_sequence(*inputs)
    check_folder(output, clip, overwrite=overwrite)
    calibration = Bundle.load(bundle) if bundle else calibrate_from_scene(clip.files, white_level)
    scale = pitch_um / calibration.pitch_px if pitch_um else um_per_px
    restorer = FileRestorer(
        calibration, chosen, device=device, white_level=white_level, fuse=fuse, motion=True
    )
    with progress("Mosaic", len(clip)) as advance:
        result = mosaic_files(clip, calibration, restorer, output, scale, advance, overwrite=overwrite)
    origin = report_calibration(calibration.self_calibrated, result.replugged_frames)
    warnings = report_warnings(result.warnings)
    scale = scale or clip.files[0].metadata.pixel_size_um.x
    left_out = len(clip) - sum(piece.frames for piece in result.pieces)
    if left_out:
        cause = "The calibration did not fit." if warnings.get("unfit") == left_out else "Tracking was lost."
        say(f"Left out {counted(left_out, 'frame')}. {cause}")
    if scale is None:
        say("The mosaic has no scale: give --um-per-px or --pitch-um to store one.")
    pieces = [asdict(piece) for piece in result.pieces]
    lines = (
        f"Wrote {piece.path}: {piece.width} x {piece.height} px from {counted(piece.frames, 'frame')}"
        for piece in result.pieces
    )
    summary = {
        "frames": len(clip),
        "left_out": left_out,
        "um_per_px": scale,
        "pieces": pieces,
        **origin,
        "warnings": warnings,
    }
    report(as_json, summary, "\n".join(lines))


def register(app: typer.Typer) -> None:
    app.command()(mosaic)
