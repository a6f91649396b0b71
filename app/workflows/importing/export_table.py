"""What an export's pairs.csv says of its regions.

It serves where the export's records cannot: for files that were edited since, and for exports made before
there were records.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import cast, get_args

from uncomb.app.storage.dataset import Sample, Split
from uncomb.app.storage.dataset.export import TABLE
from uncomb.models.errors import UncombError
from uncomb.models.evaluation.names import name_key

_OWN_COLUMNS = {*Sample.model_fields, "simulated", "split", "light_percent", "fb", "bundle"}


@dataclass(frozen=True)
class TableRow:
    sample: Sample
    simulated: bool
    splits: tuple[Split, Split]
    """The region's split by region and by slide."""
    bundle: Path | None
    light_percent: float | None


def read_table(export: Path) -> dict[str, TableRow]:
    """Returns the rows by `name_key` of their FB file's stem, or none unless the folder is an export."""
    path = export / TABLE
    if not (path.is_file() and (export / "mask").is_dir()):
        return {}
    try:
        lines = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
        # A spreadsheet saves with the separator of its country.
        delimiter = max(",;\t", key=lines.readline().count)
        lines.seek(0)
        table = csv.DictReader(lines, delimiter=delimiter, restval="", skipinitialspace=True)
        table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
        if not set(table.fieldnames) >= _OWN_COLUMNS:
            raise ValueError("Columns are missing.")
        rows = {name_key(PurePosixPath(row["fb"]).stem): _parse(row, export) for row in table if row["fb"]}
    except (ValueError, csv.Error):
        raise UncombError(
            f"{path} has changed since the export: restore it as CSV UTF-8, or move it away."
        ) from None
    splits = defaultdict(set)
    for row in rows.values():
        splits[name_key(row.sample.slide)].add(row.splits[0])
    # A slide that was split by region trains once its type has a second.
    return {
        name: row
        if len(splits[name_key(row.sample.slide)]) == 1
        else replace(row, splits=(row.splits[0], "train"))
        for name, row in rows.items()
    }


def _parse(row: Mapping[str, str], export: Path) -> TableRow:
    split, simulated = row["split"].strip().lower(), row["simulated"].strip().lower()
    if split not in get_args(Split) or simulated not in ("true", "false"):
        raise ValueError("Neither may be guessed.")
    texts = {name: _unescaped(text) for name in Sample.model_fields if (text := row[name])}
    return TableRow(
        Sample.model_validate(texts),
        simulated == "true",
        (cast(Split, split), cast(Split, split)),
        export / "bundles" / PurePosixPath(row["bundle"]).name if row["bundle"] else None,
        float(row["light_percent"].replace(",", ".")) if row["light_percent"].strip() else None,
    )


def _unescaped(text: str) -> str:
    """Drops the apostrophe that kept a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(("=", "+", "-", "@")) else text
