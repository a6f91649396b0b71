"""Tables and picture panels, in the form that a report, the terminal and the window all show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from uncomb.models.arrays import Image
from uncomb.models.evaluation.intervals import Interval


@dataclass(frozen=True)
class Cell:
    """One entry of a table."""

    text: str
    detail: str = ""
    """Shown smaller: the interval."""
    best: bool = False

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text

    @classmethod
    def of(cls, interval: Interval | None, decimals: int, best: bool = False, sign: str = "") -> "Cell":
        if interval is None:
            return cls("")
        form = f"{sign}z.{decimals}f"
        bounds = "" if interval.low is None else f"{interval.low:{form}} to {interval.high:{form}}"
        return cls(f"{interval.mean:{form}}", bounds, best)


@dataclass(frozen=True)
class Table:
    """A titled table, which can be printed or put in a report."""

    title: str
    columns: Sequence[str]
    """The first heads the rows' names."""
    rows: Mapping[str, Sequence[Cell]]
    note: str = ""


def column(intervals: Sequence[Interval | None], decimals: int) -> list[Cell]:
    """Returns a column's cells, with the highest value marked."""
    top = max((interval.mean for interval in intervals if interval), default=0)
    return [Cell.of(each, decimals, each is not None and each.mean == top) for each in intervals]


def from_columns(title: str, names: Iterable[str], columns: dict[str, list[Cell]], note: str = "") -> Table:
    rows = dict(zip(names, zip(*columns.values(), strict=True), strict=True))
    return Table(title, ["Method", *columns], rows, note)


@dataclass(frozen=True, eq=False)
class GalleryTile:
    image: Image
    """uint8, grey or RGB."""
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """A titled grid of pictures for a report."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[GalleryTile]]
    note: str = ""
