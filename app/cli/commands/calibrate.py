"""`uncomb calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from uncomb.app.cli.batch import OverwriteOption, WhiteLevelOption
from uncomb.app.cli.output import JsonOption, report


class _GreedyDark(TyperCommand):
    """Gives --dark every path up to the next option. Otherwise `--dark *.tif` would add to the flats."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        in_darks = False
        for argument in args:
            if argument.startswith("-"):
                in_darks = argument.partition("=")[0] == "--dark"
            elif in_darks and spelled_out[-1] != "--dark":
                spelled_out.append("--dark")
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
    white_level: WhiteLevelOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find a bundle's cores and their gains from a flat field."""
    from uncomb.app.workflows.calibrate import calibrate_files, save_calibration

    darks = dark or []
    bundle = calibrate_files(flats, darks, white_level)
    save_calibration(bundle, output, [*flats, *darks], overwrite=overwrite)
    height, width = bundle.shape
    result = {
        "cores": bundle.cores,
        "pitch_px": float(bundle.pitch_px),
        "dead_cores": bundle.dead_cores,
        "width": width,
        "height": height,
        "channels": bundle.channels,
        "bundle": output,
    }
    found = f"{bundle.cores:,} cores, {bundle.pitch_px:.2f} px apart, and {bundle.dead_cores:,} dead"
    report(as_json, result, f"{found}. Saved {output}")


def register(app: typer.Typer) -> None:
    app.command(cls=_GreedyDark)(calibrate)
