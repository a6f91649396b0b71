"""The formats that a clip can be exported in. A new one takes a module in this folder and a line here.

A format's module has one function, `write(path: Path, content: ExportContent) -> None`. It is imported
only when it is used, so that --help can list the formats without loading their libraries.
"""

from dataclasses import dataclass

REPORT = "report"
"""The word with which the name of a case's PDF report begins."""


@dataclass(frozen=True)
class ExportFormat:
    """What the export command and the Review page need to know about a format."""

    title: str
    suffix: str
    holds_stills: bool = True
    holds_patient: bool = False
    most_frames: int = 2**63
    """The most frames in one file. A longer clip becomes several files."""
    most_bytes: int = 2**63
    """The most bytes of pixels in one file."""


EXPORT_FORMATS = {
    # The frames' times must fit in one element of 64 kB, and some readers take lengths as signed 32 bits.
    "dicom": ExportFormat("DICOM", ".dcm", holds_patient=True, most_frames=5000, most_bytes=2**31 - 2**20),
    "tiff": ExportFormat("TIFF", ".tif"),
    "mp4": ExportFormat("MP4", ".mp4", holds_stills=False),
}
"""Each format, by the name of its module."""
