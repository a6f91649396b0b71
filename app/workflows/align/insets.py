"""Where to magnify: on detail, and near the rim, since rotation and scale show most there."""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask, slopes

Window = tuple[slice, slice]

NAMES = "ABCD"
"""The insets' labels, clockwise from the top."""

_DIRECTIONS = ((0, -1), (1, 0), (0, 1), (-1, 0))
_SIDE = 1 / 7
"""An inset's side, as a share of the field's width."""
_BLOCKS = 16  # Along an inset's side. Finer detail than a block is too small to align on.
_SMOOTHING_BLOCKS = 0.6
_ENOUGH_OF_MOST = 0.45
"""The share of the richest place's detail that is enough. Among such places, the farthest out wins."""
_FULL_OF_MOST = 0.7
"""The same for contrast over the whole square, which one small numeral on an empty ground lacks."""
_LEAST_DETAIL = 2.0  # In grey levels a block. An even field's noise has less.
_WORTH_OF_NOTHING = 0.02  # It sends the insets to the rim when no place has detail.
_STAYS_FROM = 0.7
"""An inset stays while its place scores this share of the best, or it would jitter."""


def inset_windows(
    picture: Image, field: Mask | None, before: dict[str, Window] | None = None
) -> dict[str, Window]:
    """Returns four separate squares that hold edges in both directions, each as far out as such detail goes.

    Args:
        picture: (height, width), from `stretch`.
        field: The part of it that shows the scene, or None for all.
        before: The last result, whose squares stay where they can.
    """
    field = np.ones(picture.shape, np.bool_) if field is None else field
    left, top, width, height = cv2.boundingRect(field.view(np.uint8))
    step = max(1, round(_SIDE * min(width, height) / _BLOCKS))
    blocks = max(1, round(_SIDE * min(width, height) / step))
    inside = shrink_mask(field, step)
    small = shrink(picture, step).astype(np.float32)
    detail, contrast = _detail(small, inside, blocks), _contrast(small, inside, blocks)
    worth = np.minimum(detail / max(_ENOUGH_OF_MOST * detail.max(), _LEAST_DETAIL), 1) ** 2
    worth *= np.minimum(contrast / max(_FULL_OF_MOST * contrast.max(), 1), 1) ** 2
    worth += _WORTH_OF_NOTHING
    # Each place is a square's top left block, and at least nine tenths of the square lie in the field.
    worth *= _square_means(inside.astype(np.float32), blocks) > 0.9
    rows, columns = np.ogrid[: worth.shape[0], : worth.shape[1]]
    x = 2 * ((columns + blocks / 2) * step - left) / width - 1
    y = 2 * ((rows + blocks / 2) * step - top) / height - 1

    windows = {}
    for name, (across, down) in zip(NAMES, _DIRECTIONS, strict=True):
        score = worth * (1.2 + across * x + down * y)
        row, column = divmod(int(score.argmax()), score.shape[1])
        if before:
            last = before[name][0].start // step, before[name][1].start // step
            if np.less(last, score.shape).all() and score[last] >= _STAYS_FROM * score[row, column]:
                row, column = last
        worth[(abs(rows - row) < blocks) & (abs(columns - column) < blocks)] = 0
        windows[name] = (
            slice(row * step, (row + blocks) * step),
            slice(column * step, (column + blocks) * step),
        )
    return windows


def _detail(small: Floats, inside: Mask, blocks: int) -> Floats:
    """Returns the slope in each square's weaker direction, since a lone edge shows no shift along itself."""
    # The field's own outline is no detail.
    across, down = (slope * erode(inside, 3) for slope in slopes(blur(small, _SMOOTHING_BLOCKS)))
    # Only the square's middle counts, so that the detail is not left at its edge.
    xx, yy, xy = (
        _square_means(each, blocks, margin=blocks // 5) for each in (across**2, down**2, across * down)
    )
    return np.asarray(np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0)))


def _contrast(small: Floats, inside: Mask, blocks: int) -> Floats:
    """Returns the standard deviation of what each square holds of the field."""
    share, mean, square = (_square_means(inside * small**power, blocks) for power in range(3))
    share = np.maximum(share, 1e-3)
    return np.asarray(np.sqrt(np.maximum(square / share - (mean / share) ** 2, 0)))


def _square_means(values: Floats, side: int, margin: int = 0) -> Floats:
    """Returns the mean of every square that fits, less its margin, indexed by its top left corner."""
    inner = side - 2 * margin
    means = cv2.blur(values[margin:, margin:], (inner, inner), anchor=(0, 0))
    return np.asarray(means[: values.shape[0] - side + 1, : values.shape[1] - side + 1])
