"""`uncomb calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from uncomb.app.cli.batch import OverwriteOption, WhiteLevelOption
from uncomb.app.cli.output import JsonOption, report
from uncomb.models.errors import UncombError


class _GreedyLists(TyperCommand):
    """Gives --dark and --background every path up to the next option, or they would add to the flats."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        greedy = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
                greedy = option if option in ("--dark", "--background") else ""
            elif greedy and spelled_out[-1] != greedy:
                spelled_out.append(greedy)
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


def calibrate(
    flats: Annotated[
        list[Path],
        typer.Argument(metavar="FLAT", help="An empty, lit field. Several frames are averaged."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE.npz", help="The file to write.")],
    dark: Annotated[
        list[Path] | None,
        typer.Option(metavar="DARK...", help="Frames with the light off. List them after the flats."),
    ] = None,
    background: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="LIT...", help="The bundle's own glow: no sample, at the flat's light and exposure."
        ),
    ] = None,
    from_scene: Annotated[
        bool,
        typer.Option("--from-scene", help="The frames show any scene, at best a moving one, and no flat."),
    ] = False,
    bayer: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="RGGB, BGGR, GRBG or GBRG, for raw colour mosaics saved as grey."
        ),
    ] = None,
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find a bundle's cores and gains from a flat or a scene."""
    darks, backgrounds = dark or [], background or []
    if from_scene and (darks or backgrounds):
        raise UncombError(
            "--dark and --background go with a flat: leave them out, or leave out --from-scene."
        )
    from uncomb.app.workflows.calibrate import calibrate_files, calibrate_scene_files, save_calibration

    if from_scene:
        bundle = calibrate_scene_files(flats, white_level, bayer)
    else:
        bundle = calibrate_files(flats, darks, white_level, backgrounds=backgrounds, bayer=bayer)
    save_calibration(bundle, output, [*flats, *darks, *backgrounds], overwrite=overwrite)
    height, width = bundle.shape
    result = {
        "cores": bundle.cores,
        "pitch_px": float(bundle.pitch_px),
        "dead_cores": bundle.dead_cores,
        "width": width,
        "height": height,
        "channels": bundle.channels,
        "self_calibrated": bundle.self_calibrated,
        "glow": bundle.has_glow,
        "bundle": output,
    }
    found = f"{bundle.cores:,} cores, {bundle.pitch_px:.2f} px apart, and {bundle.dead_cores:,} dead"
    report(as_json, result, f"{found}{', self-calibrated' * from_scene}. Saved {output}")


def register(app: typer.Typer) -> None:
    app.command(cls=_GreedyLists)(calibrate)
