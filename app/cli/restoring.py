"""The options of any command that restores frames."""

from pathlib import Path
from typing import Annotated

import typer

from uncomb.models.errors import UncombError
from uncomb.models.restoration.registry import DEFAULT_METHOD, METHODS

MethodOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{', '.join(METHODS)}. Default: {DEFAULT_METHOD}.")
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
    if method is not None and model is not None:
        raise UncombError("--method and --model both choose how to restore: give only one.")
    return model or method or DEFAULT_METHOD
