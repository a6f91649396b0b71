"""A report as one HTML file that needs nothing else to open or print. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import PIL.Image

from uncomb.app.storage.charts import Chart
from uncomb.models.arrays import Image
from uncomb.models.atomic import atomic_path

_LARGEST_PICTURE = (900, 900)


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Verdict:
    text: str
    good: bool


@dataclass(frozen=True)
class ReportTable:
    rows: Sequence[Sequence[object]]
    """The first cell of a row names it."""
    header: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Figure:
    image: Image
    """The picture, as uint8 grey or RGB. A large one is shrunk."""
    caption: str = ""


@dataclass(frozen=True)
class Row:
    """A row of equally wide blocks."""

    blocks: Sequence["Block"]


Block = Heading | Paragraph | Verdict | ReportTable | Figure | Chart | Row


def write_report(path: Path, title: str, subtitle: str, blocks: Sequence[Block]) -> None:
    """Writes it whole or not at all, replacing any file at `path`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"png": _png, "kind": lambda block: type(block).__name__}
    page = templates.get_template("report.html").render(title=title, subtitle=subtitle, blocks=blocks)
    with atomic_path(path) as partial:
        # A file name that is not valid Unicode must not lose the report.
        partial.write_text(page, encoding="utf-8", errors="replace")


def _png(image: Image) -> str:
    picture, file = PIL.Image.fromarray(image), io.BytesIO()
    picture.thumbnail(_LARGEST_PICTURE)
    picture.save(file, "PNG", compress_level=3)
    return base64.b64encode(file.getvalue()).decode()
