"""Reading DICOM images. Only the pixels and their geometry are taken, and nothing about the patient."""

import json
import os
import struct
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import parse_fragments
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, iter_pixels

from uncomb.app.storage.images.file import Frames, ImageFile, ImageFileError, cut_short, too_large
from uncomb.app.storage.images.metadata import (
    SIMULATED_COMMENT,
    ImageMetadata,
    ImageSeries,
    Notes,
    PixelSize,
    from_mm,
    positive,
)
from uncomb.models.arrays import MAX_PIXELS, Image

PRIVATE_GROUP, PRIVATE_CREATOR, RECORDS_ELEMENT = 0x0009, "Uncomb", 0x01
"""Where Uncomb's exports keep the JSON list with each frame's provenance and warnings."""
_CODECS = {
    uid.JPEGExtended12Bit: "jpeg8",
    uid.JPEGLossless: "jpegsof3",
    uid.JPEGLosslessSV1: "jpegsof3",
    uid.JPEGLSLossless: "jpegls",
    uid.JPEGLSNearLossless: "jpegls",
    uid.JPEG2000Lossless: "jpeg2k",
    uid.JPEG2000: "jpeg2k",
    uid.HTJ2KLossless: "jpeg2k",
    uid.HTJ2KLosslessRPCL: "jpeg2k",
    uid.HTJ2K: "jpeg2k",
}
"""imagecodecs' names for the transfer syntaxes that pydicom decodes through Pillow in part, or not at all."""
_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
_PLUGIN = "imagecodecs"
_ITEM_HEADER_BYTES = 8
_MOST_UNEVENNESS = 0.2
"""Rounding moves a frame by less than this share of the step. The frames of a star scan move more."""


def open_dicom(path: Path) -> ImageFile:
    """Checks a DICOM file of one frame or several, and reads its metadata."""
    with path.open("rb") as file:
        header = dcmread(file, stop_before_pixels=True)
        syntax = _readable_syntax(header, path)
        if not syntax.is_deflated and not _holds_all_pixels(file, header, syntax):
            raise cut_short(path)
    count = int(header.get("NumberOfFrames") or 1)
    kind, bits = header.get("PhotometricInterpretation"), header.get("BitsStored")
    is_unsigned = header.get("PixelRepresentation") == 0 and kind != "PALETTE COLOR"
    white_level = (1 << bits) - 1 if is_unsigned and isinstance(bits, int) and 0 < bits <= 16 else None

    def decode() -> Frames:
        decoded = 0
        for decoded, frame in enumerate(islice(_stored_frames(path, header, syntax), count), 1):  # noqa: B007
            if kind == "PALETTE COLOR":
                yield apply_color_lut(frame, header)
            elif kind == "MONOCHROME1":
                yield white_level - frame if white_level else np.invert(frame)
            else:
                yield frame
        if decoded < count:
            raise cut_short(path)

    period_s = positive(header.get("FrameTime"), 1e-3)
    rate = 1 / period_s if period_s else positive(header.get("CineRate"))
    times_s = _times_s(header, count)
    size = _pixel_size_um(header)
    is_oct = header.get("Modality") == "OPT"
    axis = "Z" if is_oct else "T" if rate or times_s else "Z" if size.z else "I"
    metadata = ImageMetadata(
        (ImageSeries(axis, (count,), size),),
        times_s,
        simulated=SIMULATED_COMMENT in str(header.get("ImageComments")),
        lossy=header.get("LossyImageCompression") == "01" or syntax in _LOSSY_SYNTAXES,
        burned_in=header.get("BurnedInAnnotation") == "YES",
    )
    # As in other formats, a level that is the top of the pixel type says nothing of the camera.
    stated = white_level if bits != header.get("BitsAllocated") else None
    return ImageFile(path, count, decode, stated, rate, metadata, frame_notes=_frame_notes(header, count))


def _readable_syntax(header: Dataset, path: Path) -> uid.UID:
    rows, columns = header.get("Rows"), header.get("Columns")
    if not (isinstance(rows, int) and isinstance(columns, int) and rows * columns):
        raise ImageFileError(f"{path} is a DICOM file with no image, or is cut short: choose another file.")
    counts = (header.get("SamplesPerPixel"), header.get("BitsAllocated"), header.get("NumberOfFrames") or 1)
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise cut_short(path)
    if rows * columns > MAX_PIXELS:
        raise too_large(path)
    syntax = header.file_meta.get("TransferSyntaxUID")
    try:
        get_decoder(str(syntax))
    except NotImplementedError:
        raise ImageFileError(
            f"{path} is DICOM in a video or private encoding: export it uncompressed, or as a video file."
        ) from None
    return uid.UID(str(syntax))


def _holds_all_pixels(file: BinaryIO, header: Dataset, syntax: uid.UID) -> bool:
    """Returns whether a file, which has been read up to its pixel data, is long enough for that."""
    size = os.fstat(file.fileno()).st_size
    start = file.seek(8 if syntax.is_implicit_VR else 12, os.SEEK_CUR)
    if not syntax.is_encapsulated:
        return start + get_expected_length(header) <= size
    _, fragments = parse_fragments(file)
    if not fragments:
        return False
    file.seek(fragments[-1])
    _, length = struct.unpack("<4sI", file.read(_ITEM_HEADER_BYTES))
    # A delimiter follows the last fragment.
    return bool(fragments[-1] + length + 2 * _ITEM_HEADER_BYTES <= size)


def _stored_frames(path: Path, header: Dataset, syntax: uid.UID) -> Iterator[Image]:
    """Yields the frames, with any YBR colour turned into RGB."""
    suits_pillow = syntax == uid.JPEGExtended12Bit and header.get("BitsStored") == 8
    plugin = _PLUGIN if syntax in _CODECS and not suits_pillow else ""
    return iter_pixels(dcmread(path) if syntax.is_deflated else path, decoding_plugin=plugin)


def _pixel_size_um(header: Dataset) -> PixelSize:
    """Enhanced files, such as OCT volumes, keep the spacing in their functional groups."""
    groups = header.get("SharedFunctionalGroupsSequence") or ()
    groups = [*groups, *(header.get("PerFrameFunctionalGroupsSequence") or ())[:1]]
    measures = next((each for group in groups for each in group.get("PixelMeasuresSequence") or ()), header)
    spacing = _values(measures.get("PixelSpacing") or header.get("ImagerPixelSpacing"))
    # DICOM gives the spacing of the rows first.
    y, x = spacing if len(spacing) == 2 else (None, None)
    z = _step_mm(header) or measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")
    return PixelSize(*map(from_mm, (x, y, z)))


def _step_mm(header: Dataset) -> float | None:
    """Returns the step between frames by their places, if even. A slice's thickness need not equal it."""
    groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    planes = [plane for group in groups for plane in group.get("PlanePositionSequence") or ()]
    places = [_values(plane.get("ImagePositionPatient")) for plane in planes]
    if len(places) < 2 or any(len(place) != 3 for place in places):
        return None
    steps = np.diff(np.array(places, float), axis=0)
    step = float(np.linalg.norm(steps.mean(axis=0)))
    return step if np.abs(steps - steps.mean(axis=0)).max() < _MOST_UNEVENNESS * step else None


def _times_s(header: Dataset, count: int) -> tuple[float, ...] | None:
    steps_ms = _values(header.get("FrameTimeVector"))
    if len(steps_ms) != count:
        return None
    return tuple(time_ms / 1000 for time_ms in accumulate(positive(step) or 0 for step in steps_ms))


def _frame_notes(header: Dataset, count: int) -> tuple[Notes, ...]:
    """Returns each frame's provenance and warnings, if the file is one of Uncomb's exports."""
    # Archives may drop private elements, or turn them into bytes.
    try:
        records = json.loads(header.get_private_item(PRIVATE_GROUP, RECORDS_ELEMENT, PRIVATE_CREATOR).value)
    except (KeyError, TypeError, ValueError):
        return ()
    fits = isinstance(records, list) and len(records) == count
    return tuple(records) if fits and all(isinstance(record, dict) for record in records) else ()


def _values(element: object) -> list[Any]:
    return list(element) if isinstance(element, MultiValue) else []


def is_available(syntax: str) -> bool:
    """Tells pydicom, which takes this module for a plugin, whether it decodes a transfer syntax."""
    return syntax in _CODECS


def _decode_frame(encoded: bytes, runner: DecodeRunner) -> bytearray:
    pixels: Image = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(encoded)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    return bytearray(pixels.tobytes())


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, _decode_frame.__name__))
