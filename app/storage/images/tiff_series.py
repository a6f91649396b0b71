"""The axes, order and number of a TIFF's planes, from tifffile's series.

A plane is named by the offset of its first byte, because not every plane has a page header of its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tifffile import TiffFile, TiffPageSeries

from uncomb.app.storage.images.file import ImageFileError, cut_short, is_raised_by_decoder
from uncomb.app.storage.images.metadata import UNNAMED_AXES, ImageSeries
from uncomb.app.storage.images.tiff_description import TiffDescription

_Part = tuple[ImageSeries, list[int]]
"""A series, and the offsets of those of its planes that one file holds."""
_KINDS_WITH_AXES = ("imagej", "stk", "ndtiff", "fluoview", "scanimage", "sis", "lsm")
"""tifffile's names for other programs' formats that give axes. Any other file is its pages, in order."""


def find_series(
    tiff: TiffFile, path: Path, description: TiffDescription, offsets: list[int]
) -> tuple[tuple[ImageSeries, ...], list[int] | None]:
    """Returns a file's series and the offsets of their planes, which are None for its pages in order.

    `offsets` holds the plane of each page that has been checked.
    """
    if description.record.get("truncated") and len(offsets) > 1:
        raise ImageFileError(f"{path} keeps several frames under each page header: save a page for each.")
    try:
        parts = _parts_of(tiff, path, description)
    except Exception as error:
        # Whole pages stay readable under a description that tifffile cannot follow.
        if not is_raised_by_decoder(error):
            raise
        parts = []
    checked = set(offsets)
    parts = [(series, held) for series, held in parts if held[0] in checked]
    found = [offset for _, held in parts for offset in held]
    is_run = len(offsets) == 1 and len(parts) == 1
    if not is_run and sorted(found) != sorted(offsets):
        parts, found = [], offsets
    # ImageJ counts pages in "images", and Bio-Formats counts their colour samples.
    if not tiff.is_ome and description.imagej_count("images") > len(found) * tiff.pages.first.samplesperpixel:
        raise cut_short(path)
    # A program that appends to a file a few pages at a time makes a series of each write.
    appended = len(parts) > 1 and not tiff.is_ome and not any(s.axes.strip(UNNAMED_AXES) for s, _ in parts)
    if not parts or appended:
        return (_series_of_pages(tiff, description, len(offsets)),), None
    return tuple(series for series, _ in parts), found


def _parts_of(tiff: TiffFile, path: Path, description: TiffDescription) -> list[_Part]:
    if description.ome_set:
        ome_set = _OmeSet(
            path.parent.absolute(), path.parent.stat().st_mtime_ns, description.ome_set, path.name
        )
        return _set_parts(ome_set).get(path.name.casefold(), [])
    shape = description.record.get("shape")
    is_shaped_stack = isinstance(shape, list) and len(shape) > tiff.pages.first.ndim
    if description.ome is not None:
        has_axes = True
    else:
        has_axes = not tiff.is_ome and any(getattr(tiff, f"is_{kind}") for kind in _KINDS_WITH_AXES)
    if not (has_axes or is_shaped_stack):
        return []
    if tiff.series[0].is_truncated:
        # tifffile also takes one page under a stack's description for such a run.
        return [] if is_shaped_stack and not description.record.get("truncated") else _run(tiff, path)
    return _parts_by_file(tiff.series).get(tiff.filename.casefold(), [])


def _run(tiff: TiffFile, path: Path) -> list[_Part]:
    """Returns the planes behind one page header, as ImageJ past 4 GB and MetaMorph write a stack."""
    first, series = tiff.pages.first, tiff.series[0]
    start, end = first.dataoffsets[0], first.dataoffsets[0] + series.nbytes
    layout = _leading_axes(series)
    if first.samplesperpixel > 1 and "C" in series.axes and tiff.is_imagej:
        return []
    if end > tiff.filehandle.size:
        raise cut_short(path)
    return [(ImageSeries(*layout), list(range(start, end, first.nbytes)))] if layout else []


def _parts_by_file(all_series: Iterable[TiffPageSeries]) -> dict[str, list[_Part]]:
    """Splits series among the files that hold their planes, by each file's name in lower case."""
    parts: dict[str, list[_Part]] = defaultdict(list)
    for number, series in enumerate(all_series):
        layout = _leading_axes(series)
        if series.kind in ("generic", "uniform") or not layout or math.prod(layout[1]) != len(series):
            continue
        held: dict[str, dict[int, int]] = defaultdict(dict)
        for plane, page in enumerate(series):
            if page is not None and page.dataoffsets:
                held[page.parent.filename.casefold()][plane] = page.dataoffsets[0]
        for name, offsets in held.items():
            planes = None if len(offsets) == len(series) else tuple(offsets)
            parts[name].append((ImageSeries(*layout, number=number, planes=planes), list(offsets.values())))
    return parts


def _leading_axes(series: TiffPageSeries) -> tuple[str, tuple[int, ...]] | None:
    """Returns the axes that run across planes with their lengths, or None if a plane cuts across an axis."""
    count = series.size // max(1, series.keyframe.size)
    axes = ""
    shape: tuple[int, ...] = ()
    for axis, length in zip(series.axes, series.shape, strict=False):
        if length > 1 and math.prod(shape) < count:
            axes, shape = axes + ("Q" if axis in "YXS" else axis), (*shape, length)
    return (axes, shape) if math.prod(shape) == count else None


def _series_of_pages(tiff: TiffFile, description: TiffDescription, count: int) -> ImageSeries:
    """Returns the series of pages for which tifffile has none.

    It has none for Bio-Formats' RGB, whose samples count as channels, or for a part of a split hyperstack.
    """
    sizes = {
        "C": description.imagej_count("channels") if tiff.pages.first.samplesperpixel == 1 else 1,
        "Z": description.imagej_count("slices"),
        "T": description.imagej_count("frames"),
    }
    order = str(description.imagej.get("order")).upper()[::-1]
    axes = "".join(axis for axis in (order if sorted(order) == sorted(sizes) else "TZC") if sizes[axis] > 1)
    shape = tuple(sizes[axis] for axis in axes)
    if math.prod(shape) < count:
        return ImageSeries("I", (count,))
    return ImageSeries(axes, shape, planes=None if math.prod(shape) == count else tuple(range(count)))


@dataclass(frozen=True)
class _OmeSet:
    """A multi-file OME set as it stands in its folder, whichever of its files it was found through."""

    folder: Path
    changed_ns: int
    xml: str
    member: str = field(compare=False)


@lru_cache(maxsize=4)
def _set_parts(ome_set: _OmeSet) -> dict[str, list[_Part]]:
    """Returns each file's parts. tifffile opens the whole set to find them, so that is done once."""
    with TiffFile(ome_set.folder / ome_set.member, omexml=ome_set.xml, is_mmstack=False) as tiff:
        return _parts_by_file(tiff.series)
