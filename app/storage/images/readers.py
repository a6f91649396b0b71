"""The table of formats that Uncomb reads. A new format takes a module and a line here."""

import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from uncomb.app.storage.images.file import ImageFile, ImageFileError, decoding

_HEAD_BYTES = 132
"""DICOM's signature, the farthest into a file, ends here."""
_XML_HEAD_BYTES = 1024


@dataclass(frozen=True)
class Reader:
    """How the files of one format are recognised and opened."""

    name: str
    """The module in this package, which is imported on first use and has `open_<name>(path) -> ImageFile`."""
    suffixes: tuple[str, ...]
    """The extensions, in lower case."""
    signature: bytes = b""
    """A regular expression for a file's first bytes, which counts for more than its extension."""
    in_folders: bool = True
    """Whether a folder's files with these extensions are taken for images."""


_DICOM = Reader("dicom", (".dcm", ".dicom"), rb".{128}DICM")
_STILL = Reader("still", (".png", ".jpg", ".jpeg", ".bmp"), rb"\x89PNG|\xff\xd8\xff")
_VIDEO = Reader("video", (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg"))
READERS = (
    _DICOM,
    Reader("tiff", (".tif", ".tiff", ".btf"), rb"II[*+]\0|MM\0[*+]"),
    Reader("npy", (".npy",), rb"\x93NUMPY"),
    Reader("heidelberg_vol", (".vol",)),
    Reader("heidelberg_e2e", (".e2e",)),
    Reader("heidelberg_xml", (".xml",), in_folders=False),
    _STILL,
    _VIDEO,
)
VIDEO_SUFFIXES = _VIDEO.suffixes
IMAGE_SUFFIXES = tuple(
    suffix for reader in READERS if reader.in_folders and reader is not _VIDEO for suffix in reader.suffixes
)
_BY_SUFFIX = {suffix: reader for reader in READERS for suffix in reader.suffixes}


def open_file(path: Path) -> ImageFile:
    """Checks an image, stack or video and reads its metadata."""
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise ImageFileError(f"{path} {cause}: give the path of an image or video.")
    if not path.stat().st_size:
        raise ImageFileError(f"{path} is empty: copy or save it again.")
    named = _BY_SUFFIX.get(path.suffix.lower(), _STILL)
    # Pillow has the last word on a file that lacks the signature of its extension.
    reader = _by_signature(path) or (_STILL if named.signature else named)
    open_format = getattr(import_module(f"{__package__}.{reader.name}"), f"open_{reader.name}")
    with decoding(path):
        file: ImageFile = open_format(path)
    return file


def is_unnamed_dicom(path: Path) -> bool:
    """Returns whether a file is DICOM under a name such as IM0001 or 1.2.840.7, as archives write them."""
    if path.suffix.lower() in _BY_SUFFIX or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    try:
        return _by_signature(path) is _DICOM
    except OSError:
        return False


def is_heidelberg_xml(path: Path) -> bool:
    """Returns whether a file is the XML of a Heidelberg export, which names the images beside it."""
    if path.suffix.lower() != ".xml" or path.name.startswith(".") or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return b"<HEDX" in file.read(_XML_HEAD_BYTES)
    return False


def stem_of(path: Path) -> str:
    """Returns a file's name without its extension. The last number of a DICOM UID is no extension."""
    return path.name if path.suffix[1:].isdigit() else path.stem


def _by_signature(path: Path) -> Reader | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    matches = (
        reader for reader in READERS if reader.signature and re.match(reader.signature, head, re.DOTALL)
    )
    return next(matches, None)
