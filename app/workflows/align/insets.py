"""Where to magnify the rim, since rotation and scale show most there."""

import cv2
import numpy as np

from uncomb.models.arrays import Image, Mask

Window = tuple[slice, slice]

NAMES = "ABCD"
"""The insets' labels, clockwise from the top."""

_SIDE = 1 / 7
"""An inset's side, as a share of the field's width."""
_PLACES = [(reach, turn) for reach in (0.94, 0.72) for turn in np.radians([0, -14, 14, -28, 28])]
_LEAST_DETAIL_RATIO = 1.3  # The same hysteresis as below, for pictures of high contrast.
_LEAST_DETAIL_GAIN = 20
"""The gain in standard deviation, in grey levels, for which an inset moves. Less would make it jitter."""


def rim_windows(
    picture: Image, field: Mask | None, before: dict[str, Window] | None = None
) -> dict[str, Window]:
    """Returns a detailed square in each quarter of a stretched picture's rim, keeping `before` if it can."""
    left, top, width, height = (
        (0, 0, *picture.shape[::-1]) if field is None else cv2.boundingRect(field.view(np.uint8))
    )
    side = max(1, round(_SIDE * min(width, height)))

    def window_at(reach: float, angle: float) -> Window:
        x = round(left + (width - side) * (1 + reach * np.sin(angle)) / 2)
        y = round(top + (height - side) * (1 - reach * np.cos(angle)) / 2)
        return slice(y, y + side), slice(x, x + side)

    def detail(window: Window) -> float:
        inside = None if field is None else field[window].view(np.uint8)
        return float(cv2.meanStdDev(picture[window], mask=inside)[1][0, 0])

    windows = {}
    for quarter, name in enumerate(NAMES):
        choices = [window_at(reach, quarter * np.pi / 2 + turn) for reach, turn in _PLACES]
        chosen = before[name] if before and before[name] in choices else choices[0]
        for choice in choices:
            if detail(choice) > _LEAST_DETAIL_RATIO * detail(chosen) + _LEAST_DETAIL_GAIN:
                chosen = choice
        windows[name] = chosen
    return windows
