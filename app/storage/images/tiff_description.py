"""What ImageJ, OME, Micro-Manager and Uncomb say about a TIFF's pixels: their depth, size and times."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffFileError, TiffPage, tiffcomment

from uncomb.app.storage.images.metadata import ImageMetadata, ImageSeries, Notes, PixelSize, positive
from uncomb.app.storage.images.record import SOFTWARE, parse_record

_MICROMETRES = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "in": 25400, "inch": 25400}
_MICROMETRES |= dict.fromkeys(("um", "µm", "μm", r"\u00b5m", "micron", "microns", "micrometer"), 1)
_SECONDS = {"s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6, "min": 60, "h": 3600}
_TAG_UNITS = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
_PRINT_DPI = (1, 72, 96, 100, 120, 144, 150, 200, 300, 600)
"""Programs write these when they know no pixel size."""
_SIGNIFICANT_BITS = re.compile(r"""\bSignificantBits=["'](\d+)""")
_OWN_UUID = re.compile(r"""(<(?:\w+:)?OME\b[^>]*?)\sUUID=["'][^"']*["']""")
_MICROMANAGER_TAG = 51123


@dataclass(frozen=True)
class TiffDescription:
    """The descriptions that a TIFF has, of which any may be empty."""

    record: Notes
    """Uncomb's record, or the JSON that another program wrote through tifffile."""
    imagej: Notes
    ome: Element | None
    ome_set: str | None
    """The OME-XML of the multi-file set that the file belongs to, without any one file's own UUID."""
    significant_bits: int | None
    tagged_size_um: PixelSize
    """The pixel size by the resolution tags, with ImageJ's unit and spacing."""

    @property
    def frame_rate_hz(self) -> float | None:
        """The frames a second, by the first description that states them."""
        interval_s = positive(self.imagej.get("finterval"), _SECONDS.get(self.imagej.get("tunit", "s")))
        if not interval_s and (pixels := self._ome_pixels(0)) is not None:
            interval_s = positive(
                pixels.get("TimeIncrement"), _SECONDS.get(pixels.get("TimeIncrementUnit", "s"))
            )
        # ImageJ's "fps" is how fast it plays a stack, which is the camera's rate only for want of another.
        stated = positive(self.record.get("frame_rate_hz")) or (interval_s and 1 / interval_s)
        return stated or positive(self.imagej.get("fps"))

    def imagej_count(self, key: str) -> int:
        """Returns ImageJ's number of "images", "channels", "slices" or "frames", which is 1 unless stated."""
        return int(positive(self.imagej.get(key)) or 1)

    def is_composite(self, all_series: tuple[ImageSeries, ...]) -> bool:
        """Returns whether the planes are red, green and blue, which is how ImageJ keeps 16-bit colour."""
        series = all_series[0]
        is_stated = self.imagej.get("mode") == "composite" or self.record.get("composite") is True
        is_whole = len(all_series) == 1 and series.planes is None
        return is_stated and is_whole and ("C", 3) in zip(series.axes, series.shape, strict=True)

    def metadata(self, all_series: tuple[ImageSeries, ...]) -> ImageMetadata:
        """Returns the metadata of a file with these series, with a time for each plane if all have one."""
        described, times_s = [], []
        for series in all_series:
            pixels = self._ome_pixels(series.number)
            if pixels is None:
                described.append(replace(series, pixel_size_um=self.tagged_size_um))
                continue
            size = PixelSize(*(_ome_size_um(pixels, axis) for axis in "XYZ"))
            names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
            size = size if any(size) else self.tagged_size_um
            described.append(replace(series, pixel_size_um=size, channel_names=names if any(names) else ()))
            times_s += _ome_times_s(pixels, series)
        dialect: Literal["plain", "imagej", "ome"] = "imagej" if self.imagej else "plain"
        is_timed = len(times_s) == sum(map(len, all_series))
        return ImageMetadata(
            tuple(described),
            tuple(times_s) if is_timed else None,
            dialect=dialect if self.ome is None else "ome",
        )

    def _ome_pixels(self, number: int) -> Element | None:
        found = [] if self.ome is None else self.ome.findall("{*}Image/{*}Pixels")
        return found[number] if number < len(found) else None


def describe(tiff: TiffFile, path: Path) -> TiffDescription:
    """Reads the descriptions of the open file at `path`, and its set's OME-XML if that lies elsewhere."""
    page, imagej = tiff.pages.first, tiff.imagej_metadata or {}
    xml = _without_own_uuid(tiff.ome_metadata or "")
    ome, is_set = _parse_ome(xml)
    if ome is not None and (pointer := ome.find("{*}BinaryOnly")) is not None:
        name = pointer.get("MetadataFile", "")
        if _is_sibling(name) and (holder := path.parent / name).is_file():
            xml = _read_ome_xml(holder, holder.stat().st_mtime_ns) or xml
            ome, is_set = _parse_ome(xml)[0], True
    text = imagej.get(SOFTWARE.lower()) or page.shaped_description
    record = parse_record(text if ome is None else ome.findtext("{*}Image/{*}Description"))
    stated_bits = _SIGNIFICANT_BITS.search(xml)
    bits = _micromanager_bits(tiff) or (int(stated_bits[1]) if stated_bits else None)
    ome_set = xml if is_set and ome is not None else None
    return TiffDescription(record, imagej, ome, ome_set, bits, _tagged_size_um(page, imagej, record))


@lru_cache(maxsize=2)
def _parse_ome(xml: str) -> tuple[Element | None, bool]:
    """Returns the root of OME-XML, if it is sound, and whether its planes lie in several files."""
    try:
        root = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None, False
    files = root.findall("{*}Image/{*}Pixels/{*}TiffData/{*}UUID")
    if not all(_is_sibling(file.get("FileName", "")) for file in files):
        return None, False
    return root, len({file.text for file in files}) > 1


def _without_own_uuid(xml: str) -> str:
    """The files of a set may each hold its XML, which is then parsed only once."""
    return _OWN_UUID.sub(r"\1", xml, count=1)


@lru_cache(maxsize=2)
def _read_ome_xml(path: Path, changed_ns: int) -> str:
    """Returns the XML in a set's first file or its companion file. `changed_ns` dates the cache's entry."""
    if path.suffix.lower() in (".ome", ".xml"):
        return _without_own_uuid(path.read_text("utf-8-sig", "replace").strip())
    try:
        return _without_own_uuid(str(tiffcomment(path)))
    except (TiffFileError, ValueError, IndexError):
        return ""


def _is_sibling(name: str) -> bool:
    """A description may not send the reader to another folder, or to a network share."""
    return PureWindowsPath(name).name == name


def _micromanager_bits(tiff: TiffFile) -> int | None:
    """Micro-Manager 1 states the bit depth in its summary, and version 2 and NDTiff on each page."""
    on_page = tiff.pages.first.tags.valueof(_MICROMANAGER_TAG)
    if on_page is None:
        return None
    for source in (on_page, (tiff.micromanager_metadata or {}).get("Summary")):
        if isinstance(source, dict) and (bits := positive(source.get("BitDepth"))):
            return int(bits)
    return None


def _tagged_size_um(page: TiffPage, imagej: Notes, record: Notes) -> PixelSize:
    unit = str(imagej.get("unit") or _TAG_UNITS.get(page.tags.valueof("ResolutionUnit", RESUNIT.INCH)))

    def side_um(tag: str, unit: str) -> float | None:
        ratio = page.tags.valueof(tag)
        if not isinstance(ratio, tuple) or len(ratio) != 2 or not ratio[0]:
            return None
        size = positive(ratio[1] / ratio[0], _MICROMETRES.get(unit.lower()))
        is_default = size and not imagej and any(abs(25400 / size - dpi) < 0.02 for dpi in _PRINT_DPI)
        # TIFF stores a ratio of two integers, which adds noise past the seventh digit.
        return float(f"{size:.7g}") if size and not is_default else None

    x, y = side_um("XResolution", unit), side_um("YResolution", str(imagej.get("yunit", unit)))
    z = positive(imagej.get("spacing"), _MICROMETRES.get(str(imagej.get("zunit", unit)).lower()))
    square = positive(record.get("um_per_px"))
    return PixelSize(square or x, square or y, z or positive(record.get("z_step_um")))


def _ome_size_um(pixels: Element, axis: str) -> float | None:
    unit = pixels.get(f"PhysicalSize{axis}Unit", "um")
    return positive(pixels.get(f"PhysicalSize{axis}"), _MICROMETRES.get(unit))


def _ome_times_s(pixels: Element, series: ImageSeries) -> list[float]:
    """Returns the times of a series' planes, or none unless every plane has one."""
    timed = _ome_plane_times_s(pixels)
    if not timed or not set(series.axes) <= set("TZC"):
        return []
    times_s = []
    for plane in series.planes or range(len(series)):
        place = dict(zip(series.axes, np.unravel_index(plane, series.shape), strict=True))
        times_s.append(timed.get(tuple(str(place.get(axis, 0)) for axis in "TZC")))
    return [time_s for time_s in times_s if time_s is not None]


@lru_cache(maxsize=2)
def _ome_plane_times_s(pixels: Element) -> dict[tuple[str | None, ...], float]:
    timed = {}
    for plane in pixels.iterfind("{*}Plane"):
        scale = _SECONDS.get(plane.get("DeltaTUnit", "s"))
        if scale and re.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d{1,2})?", stated := plane.get("DeltaT", "")):
            timed[tuple(plane.get(f"The{axis}") for axis in "TZC")] = float(stated) * scale
    return timed
