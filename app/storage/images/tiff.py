"""Reading TIFF files: checking that they are whole, and decoding their pages."""

import logging
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, FileHandle, TiffFile, TiffPage

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, cut_short, too_large
from uncomb.app.storage.images.record import SOFTWARE, with_record
from uncomb.app.storage.images.tiff_description import TiffDescription, describe
from uncomb.app.storage.images.tiff_series import find_series
from uncomb.models.arrays import MAX_PIXELS, Image

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_LOSSY = (*_JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.JPEG_2000_LOSSY)
_SIGNED_OFFSET = 32768
"""ImageJ adds this to signed 16-bit values to store them."""
_CAMERA_MAXIMA = (1023, 4095, 16383)
"""Some programs put the brightest pixel in MaxSampleValue, so only a camera's own range counts there."""

# The damage that tifffile logs is raised here as one error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class _Plane(NamedTuple):
    """Where a plane's pixels are."""

    page: int
    """The index of the page that describes them."""
    offset: int
    """Their first byte in the file."""
    is_raw: bool
    """Whether they can be read straight from there, with no header to parse and nothing to decode."""


def open_tiff(path: Path) -> ImageFile:
    """Checks a TIFF and reads its metadata. A file of a multi-file set gives its own frames alone."""
    version = _version(path)
    # Micro-Manager's OME-XML gives the same axes as its index, for which tifffile reads every sibling file.
    with TiffFile(path, is_mmstack=False) as tiff:
        planes = list(_checked_planes(tiff, path))
        if not planes or not _chain_ends(tiff):
            raise cut_short(path)
        first, description = tiff.pages.first, describe(tiff, path)
        imagej = description.imagej
        signed = (imagej.get("cf"), imagej.get("c0"), imagej.get("c1")) == (0, -_SIGNED_OFFSET, 1)
        white_level = None if signed else _white_level(first, description)
        series, offsets = find_series(tiff, path, description, [plane.offset for plane in planes])
        if offsets is not None:
            # One header may describe a run of planes that follow each other.
            headed = {plane.offset: plane for plane in planes}
            planes = [headed.get(offset, _Plane(0, offset, True)) for offset in offsets]
        metadata = replace(description.metadata(series), lossy=first.compression in _LOSSY)
        composite = description.is_composite(series) and first.samplesperpixel == 1
        if composite:
            axis = series[0].axes.index("C")
            order = np.moveaxis(np.arange(len(planes)).reshape(series[0].shape), axis, -1)
            planes = [planes[index] for index in order.flat]
            metadata = metadata.as_composite()
        read = partial(_read_planes, path, planes, white_level)
        is_grey = first.photometric == PHOTOMETRIC.MINISBLACK and first.ndim == 2
        if first.dtype is not None and is_grey and all(each.is_raw for each in planes):
            read = partial(_read_plain_grey, path, planes, tiff.byteorder + first.dtype.char, first.shape)

    def decode() -> Frames:
        if _version(path) != version:
            raise ImageFileError(f"{path} changed after it was opened: try again once it is complete.")
        with closing(read()) as stored:
            source = (plane.astype(np.int32) - _SIGNED_OFFSET if signed else plane for plane in stored)
            yield from map(np.dstack, zip(source, source, source, strict=True)) if composite else source

    count = len(planes) // 3 if composite else len(planes)
    file = ImageFile(path, count, decode, white_level, description.frame_rate_hz, metadata)
    return with_record(file, description.record, is_own=first.software == SOFTWARE)


def _checked_planes(tiff: TiffFile, path: Path) -> Iterator[_Plane]:
    """Yields the plane of each page that is no mask or thumbnail, and refuses a page that is not whole."""
    first = tiff.pages.first
    for index, entry in enumerate(tiff.pages):
        page = entry.aspage()
        if page.is_mask or (page.is_reduced and len(tiff.pages) > 1):
            continue
        fields = (page.imagewidth, page.imagelength, page.imagedepth, page.tilewidth, page.tilelength)
        counts = (page.samplesperpixel, page.bitspersample, *page.dataoffsets, *page.databytecounts)
        if not all(isinstance(value, int | np.integer) for value in fields + counts):
            raise cut_short(path)
        areas = (page.imagewidth * page.imagelength * page.imagedepth, page.tilewidth * page.tilelength)
        if max(areas) > MAX_PIXELS:
            raise too_large(path)
        if page.imagedepth > 1 or _has_frames_as_samples(page):
            raise ImageFileError(
                f"{path} keeps several frames or channels in one page: save it with a page for each."
            )
        if not page.size or len(page.dataoffsets) != len(page.databytecounts) or not any(page.databytecounts):
            raise cut_short(path)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise cut_short(path)
        is_raw = page.is_final and page.hash == first.hash and page.photometric != PHOTOMETRIC.PALETTE
        yield _Plane(0 if is_raw else index, page.dataoffsets[0], is_raw)


def _has_frames_as_samples(page: TiffPage) -> bool:
    """Returns whether dropping the last sample as alpha, or reading three as colour, would lose a frame."""
    planar, samples = page.axes.startswith("S"), page.samplesperpixel
    if page.photometric == PHOTOMETRIC.MINISBLACK and EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        return planar or samples != 3
    # Unless told otherwise, tifffile stores a stack of four as RGBA.
    return samples > 4 or (samples == 4 and planar and page.is_shaped)


def _chain_ends(tiff: TiffFile) -> bool:
    """Returns whether the last page says it is the last. tifffile stops quietly where the chain is broken."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    return link == struct.pack(tiff.tiff.offsetformat, 0)


def _read_planes(path: Path, planes: Sequence[_Plane], white_level: int | None) -> Frames:
    with TiffFile(path) as tiff:
        for plane in planes:
            page = tiff.pages[plane.page].aspage()
            if page.dtype is None:
                raise ImageFileError(f"{path} has an unknown pixel type: save it as 8 or 16 bits, or float.")
            if plane.is_raw:
                stored = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size, plane.offset)
            else:
                stored = page.asarray(maxworkers=1)
            yield _as_grey_or_rgb(stored.reshape(page.shape), page, path, white_level)


def _read_plain_grey(path: Path, planes: Sequence[_Plane], dtype: str, shape: tuple[int, ...]) -> Frames:
    """Parsing a small file's header a second time would take as long as reading its pixels."""
    with FileHandle(path) as file:
        for plane in planes:
            yield file.read_array(dtype, math.prod(shape), plane.offset).reshape(shape)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _as_grey_or_rgb(pixels: Image, page: TiffPage, path: Path, white_level: int | None) -> Image:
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


def _white_level(page: TiffPage, description: TiffDescription) -> int | None:
    """Returns the white level that the file states, if that says more than its pixel type does."""
    if page.dtype is None or page.dtype.kind not in "iu" or page.photometric == PHOTOMETRIC.PALETTE:
        return None
    recorded = description.record.get("white_level")
    if isinstance(recorded, int) and 0 < recorded < 1 << min(page.bitspersample, 16):
        return recorded
    bits = description.significant_bits or page.bitspersample
    maximum = np.ravel(page.tags.valueof("MaxSampleValue", 0))[:1].tolist()
    if maximum and maximum[0] in _CAMERA_MAXIMA:
        bits = min(bits, int(maximum[0]).bit_length())
    if not 0 < bits < 8 * min(page.dtype.itemsize, 2):
        return None
    level = (1 << bits) - 1
    if bits < page.bitspersample and (pixels := page.asarray()).max() > level:
        # Some cameras put their bits at the top of the word; otherwise the metadata is out of date.
        spare = page.bitspersample - bits
        return None if (pixels % (1 << spare)).any() else level << spare
    return level
