"""The options and the warnings of any command that restores frames."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncomb.app.cli.output import counted, say
from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD, REGISTRY

if TYPE_CHECKING:
    from uncomb.app.workflows.restore import WarningCount

BundleOption = Annotated[
    Path | None,
    typer.Option(
        metavar="BUNDLE.npz", help="From `uncomb calibrate`. Without one, the frames calibrate themselves."
    ),
]
MethodOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{', '.join(REGISTRY)}. Default: {DEFAULT_METHOD}.")
]
ModelOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A trained model, in place of a method.")
]
FuseOption = Annotated[
    int,
    typer.Option(
        metavar="N", help="Sharpen each frame from the last N of a moving probe: 2 to 64, or 1 for none."
    ),
]


def chosen_method(method: str | None, model: Path | None) -> str | Path:
    """Returns what `--method` or `--model` chose, or the default method."""
    if method is not None and model is not None:
        raise UncombError("--method and --model both choose how to restore: give only one.")
    return model or method or DEFAULT_METHOD


def report_calibration(self_calibrated: bool, replugged_frames: int) -> dict[str, object]:
    """Says if the calibration was not a flat's or was carried over, and returns both for `--json`."""
    if self_calibrated:
        say(
            "Self-calibrated: the cores and their gains come from the frames. A flat gives a sharper picture."
        )
    if replugged_frames:
        say(
            f"The probe lay at another place or angle in {counted(replugged_frames, 'frame')}. "
            "It was recognised, and the results are on the calibration's grid."
        )
    return {"self_calibrated": self_calibrated, "replugged_frames": replugged_frames}


def report_warnings(counts: "list[WarningCount]") -> dict[str, int]:
    """Prints each kind of warning once, and returns how many frames had it, by kind, for `--json`."""
    for count in counts:
        where = count.first if count.frames == 1 else f"{counted(count.frames, 'frame')}, first {count.first}"
        say(f"Warning: {count.kind.label} ({where}). {count.detail}")
    return {count.kind.value: count.frames for count in counts}
