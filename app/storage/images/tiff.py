"""TIFF files, including ImageJ's and OME's."""

import json
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, cut_short, too_large
from uncomb.app.storage.images.record import SOFTWARE, with_record
from uncomb.models.arrays import MAX_PIXELS, Image

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_SIGNED_OFFSET = 32768
_PER_SECOND = {"ms": 1000, "msec": 1000, "min": 1 / 60}
_SIGNIFICANT_BITS = re.compile(r"""\bSignificantBits=["'](\d+)""")

# The damage that tifffile logs is raised here as one error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(path: Path) -> ImageFile:
    with TiffFile(path) as tiff:
        pages = sum(1 for _ in _checked_pages(tiff, path))
        if not pages or not _chain_ends(tiff):
            raise cut_short(path)
        imagej = tiff.imagej_metadata or {}
        first = tiff.pages.first
        planes = max(pages, _stated_planes(tiff) if pages == 1 or imagej else 0)
        packed = planes > pages
        if packed and (pages > 1 or first.dataoffsets[0] + planes * first.nbytes > tiff.filehandle.size):
            raise cut_short(path)
        # ImageJ keeps 16-bit colour as a composite of three planes, and signed values with an offset.
        composite = (imagej.get("mode"), imagej.get("channels"), first.samplesperpixel) == ("composite", 3, 1)
        signed = (imagej.get("cf"), imagej.get("c0"), imagej.get("c1")) == (0, -_SIGNED_OFFSET, 1)
        own = _own_metadata(tiff)
        white_level = None if signed else _white_level(tiff, own)
        rate = _positive(own.get("frame_rate_hz")) or _positive(imagej.get("fps"))
        if not rate and (interval := _positive(imagej.get("finterval"))):
            rate = _PER_SECOND.get(imagej.get("tunit", "s"), 1) / interval

    def decode() -> Frames:
        with closing(_planes(path, planes if packed else None, white_level)) as stored:
            source = (plane.astype(np.int32) - _SIGNED_OFFSET if signed else plane for plane in stored)
            if composite:
                yield from (np.dstack(rgb) for rgb in zip(source, source, source, strict=True))
            else:
                yield from source

    file = ImageFile(path, planes // 3 if composite else planes, decode, white_level, rate)
    return with_record(file, own) if first.software == SOFTWARE else file


def _stated_planes(tiff: TiffFile) -> int:
    """ImageJ past 4 GB, MetaMorph, and tifffile on request write one page header and then all the pixels."""
    if tiff.is_imagej:
        return int((tiff.imagej_metadata or {}).get("images", 1))
    if tiff.is_stk or _own_metadata(tiff).get("truncated"):
        return tiff.series[0].size // tiff.pages.first.size
    return 1


def _positive(stated: object) -> float | None:
    return float(stated) if isinstance(stated, int | float) and 0 < stated < math.inf else None


def _planes(path: Path, packed: int | None, white_level: int | None) -> Frames:
    with TiffFile(path) as tiff:
        if packed is None:
            for page in _checked_pages(tiff, path):
                yield _pixels(page, path, white_level)
            return
        first = tiff.pages.first
        assert first.dtype is not None
        for index in range(packed):
            offset = first.dataoffsets[0] + index * first.nbytes
            plane = tiff.filehandle.read_array(tiff.byteorder + first.dtype.char, first.size, offset)
            yield plane.reshape(first.shape)


def _checked_pages(tiff: TiffFile, path: Path) -> Iterator[TiffPage]:
    for entry in tiff.pages:
        page = entry.aspage()
        if page.is_mask or (page.is_reduced and len(tiff.pages) > 1):
            continue
        areas = (page.imagewidth * page.imagelength * page.imagedepth, page.tilewidth * page.tilelength)
        if max(areas) > MAX_PIXELS:
            raise too_large(path)
        if page.imagedepth > 1 or _has_frames_as_samples(page):
            raise ImageFileError(
                f"{path} keeps several frames or channels in one page: save it with a page for each."
            )
        ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
        if not page.size or max(ends) > tiff.filehandle.size or not any(page.databytecounts):
            raise cut_short(path)
        yield page


def _has_frames_as_samples(page: TiffPage) -> bool:
    """Where dropping the last sample as alpha, or reading three as colour, would lose a frame."""
    planar, samples = page.axes.startswith("S"), page.samplesperpixel
    if page.photometric == PHOTOMETRIC.MINISBLACK and EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        return planar or samples != 3
    # Unless told otherwise, tifffile stores a stack of four as RGBA.
    return samples > 4 or (samples == 4 and planar and page.is_shaped)


def _chain_ends(tiff: TiffFile) -> bool:
    """Whether the last page says it is the last. tifffile stops quietly where the chain is broken."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    return link == struct.pack(tiff.tiff.offsetformat, 0)


def _pixels(page: TiffPage, path: Path, white_level: int | None) -> Image:
    pixels: Image = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    kind = page.photometric
    # ImageJ's palettes and inversions are ways to show the measured values.
    if page.parent.is_imagej or kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return pixels
    if kind == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" not in page.tags:
        return pixels
    if kind == PHOTOMETRIC.YCBCR and page.compression in _JPEG:
        return pixels
    if kind == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "ub":
        return np.invert(pixels) if white_level is None else white_level - pixels
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        colours = page.colormap.T
        if page.bitspersample <= 8:
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return np.take(colours, pixels, axis=0)
    raise ImageFileError(f"{path} is neither grey nor RGB: save it as one of those.")


def _own_metadata(tiff: TiffFile) -> dict[str, Any]:
    """Another program's description may be anything, and has no bearing on the pixels."""
    with suppress(ValueError):
        return dict(json.loads(tiff.pages.first.shaped_description or ""))
    return {}


def _white_level(tiff: TiffFile, own: dict[str, Any]) -> int | None:
    page = tiff.pages.first
    if page.dtype is None or page.dtype.kind not in "iu" or page.photometric == PHOTOMETRIC.PALETTE:
        return None
    full = (1 << min(page.bitspersample, 16)) - 1
    if isinstance(own.get("white_level"), int) and 0 < own["white_level"] <= full:
        return int(own["white_level"])
    bits = page.bitspersample
    if tiff.is_ome and (ome := _SIGNIFICANT_BITS.search(page.description)):
        bits = int(ome[1])
    if tiff.is_micromanager:
        bits = int((tiff.micromanager_metadata or {}).get("Summary", {}).get("BitDepth", bits))
    # Some programs put the brightest pixel in this tag, so only a camera's own range counts.
    stated = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if stated in (1023, 4095, 16383):
        bits = min(bits, stated.bit_length())
    if not 0 < bits < 8 * min(page.dtype.itemsize, 2):
        return None
    level = (1 << bits) - 1
    if bits < page.bitspersample and (pixels := page.asarray()).max() > level:
        # Some cameras put their bits at the top of the word; otherwise the metadata is out of date.
        spare = page.bitspersample - bits
        return None if (pixels % (1 << spare)).any() else level << spare
    return level
