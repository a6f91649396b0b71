"""Tables of scores in the terminal."""

from uncomb.models.evaluation.figures import Table


def as_text(table: Table) -> str:
    """Returns a table as plain text for the terminal."""
    rows = [list(table.columns)] + [[name, *map(str, cells)] for name, cells in table.rows.items()]
    widths = [max(map(len, texts)) for texts in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, texts, widths)).rstrip() for texts in rows]
    return "\n".join([table.title, *lines])
