"""The options of the commands that add regions to a dataset."""

from pathlib import Path
from typing import Annotated

import typer

DatasetOption = Annotated[Path, typer.Option(metavar="FOLDER", help="The dataset to create or add to.")]
SampleTypeOption = Annotated[str, typer.Option(metavar="TEXT", help="Such as kidney or lens tissue.")]
SlideOption = Annotated[
    str, typer.Option(metavar="NAME", help="The slide's name. A slide's regions share a split.")
]
OperatorOption = Annotated[str, typer.Option(metavar="NAME", help="Who took the images.")]
NotesOption = Annotated[str, typer.Option(metavar="TEXT", help="Kept with each region.")]
LabelOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A class, for `uncomb train --semantic`.")
]
