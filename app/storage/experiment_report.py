"""Tables of scores and panels of pictures as an HTML report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from markupsafe import Markup

from uncomb.app.storage import report
from uncomb.models.evaluation.figures import Cell, Gallery, Table

_MOST_ACROSS = 6


def write_figures(
    path: Path,
    title: str,
    facts: Mapping[str, str],
    figures: Sequence[Table | Gallery],
    simulated: bool = False,
) -> None:
    """Writes an HTML report of tables and galleries."""
    blocks: list[report.Block] = [
        report.Paragraph(Markup("<b>{}:</b> {}").format(*fact)) for fact in facts.items()
    ]
    for figure in figures:
        blocks.append(report.Heading(figure.title))
        if figure.note:
            blocks.append(report.Paragraph(figure.note))
        if isinstance(figure, Table):
            rows = [[name, *map(_cell, cells)] for name, cells in figure.rows.items()]
            blocks.append(report.ReportTable(rows, figure.columns))
        else:
            blocks += _gallery(figure)
    made = f"{datetime.now():%Y-%m-%d %H:%M}"
    report.write_report(path, f"{title}, on simulated data" if simulated else title, made, blocks)


def _cell(cell: Cell) -> Markup:
    text = Markup("<b>{}</b>" if cell.best else "{}").format(cell.text)
    small = Markup(' <small style="color: #59636e; white-space: nowrap">({})</small>')
    return text + small.format(cell.detail) if cell.detail else text


def _gallery(gallery: Gallery) -> Iterator[report.Block]:
    count = len(gallery.columns)
    across = math.ceil(count / math.ceil(count / _MOST_ACROSS))
    for name, tiles in gallery.rows.items():
        yield report.Paragraph(Markup("<b>{}</b>").format(name))
        blocks: list[report.Block] = [
            report.Figure(tile.image, ": ".join(filter(None, (heading, tile.caption))))
            for heading, tile in zip(gallery.columns, tiles, strict=True)
        ]
        blocks += [report.Paragraph("")] * (-count % across)
        for first in range(0, count, across):
            yield report.Row(blocks[first : first + across])
