"""The checks behind a picture's warnings. Each is quick enough for video."""

from uncomb.models.arrays import Image
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.levels import Levels
from uncomb.models.restoration.checks.compression import check_compression
from uncomb.models.restoration.checks.saturation import check_saturation
from uncomb.models.restoration.restored import PictureWarning


def check_raw_frame(
    frame: Image, levels: Levels, *, lossy: bool = False, pose: BundlePose | None = None
) -> tuple[PictureWarning, ...]:
    """Returns the warnings that need no calibration, and so apply to the raw frame too.

    Args:
        frame: The camera's pixels, as (height, width) or (height, width, channels).
        levels: Where the frame's values end.
        lossy: Whether the frame is known to come from a lossy codec.
        pose: Where the picture that the warnings' boxes are for lies in the frame, if not in its place.
    """
    found = check_saturation(frame, levels, pose), check_compression(frame, levels, lossy)
    return tuple(warning for warning in found if warning)
