"""The warning for a frame that has been through lossy compression."""

from uncomb.models.arrays import Image
from uncomb.models.compression import is_compressed
from uncomb.models.levels import Levels
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_WARNING = PictureWarning(
    WarningKind.COMPRESSED,
    detail="Lossy compression has disturbed the cores' values: record without loss, such as to TIFF.",
)


def check_compression(frame: Image, levels: Levels, lossy: bool) -> PictureWarning | None:
    """Returns a warning if the source is known to be `lossy` or the pixels show it, and otherwise None."""
    return _WARNING if lossy or is_compressed(frame, levels.white) else None
