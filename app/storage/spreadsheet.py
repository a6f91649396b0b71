"""CSV files that open rightly in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from uncomb.models.atomic import atomic_path


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Writes rows to a CSV file. The first row's keys are the header, and None is an empty cell."""
    # Excel reads UTF-8 only after a byte order mark.
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)


def _as_text(cell: object) -> object:
    """Escapes text that starts like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
