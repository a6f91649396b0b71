"""Running a convolutional network on a large image, a part at a time."""

from collections.abc import Callable
from itertools import product

import numpy as np

from uncomb.models.arrays import Floats


def in_tiles(
    function: Callable[[Floats], Floats], image: Floats, reach_px: int, multiple: int = 1, side_px: int = 512
) -> Floats:
    """Returns `function(image)` tile by tile, given that no output depends on an input over `reach_px` away.

    All tiles have one shape, of at most about `side_px`. Their corners and sides are multiples of `multiple`,
    as the image's sides must be.
    """
    rows, columns = (
        _spans(size // multiple, -(-reach_px // multiple), side_px // multiple) for size in image.shape
    )
    if len(rows) == len(columns) == 1:
        return function(np.ascontiguousarray(image))
    result = np.empty(image.shape, np.float32)
    for spans in product(rows, columns):
        read, keep, write = (
            tuple(slice(start * multiple, stop * multiple) for start, stop in pair)
            for pair in zip(*spans, strict=True)
        )
        result[write] = function(np.ascontiguousarray(image[read]))[keep]
    return result


def _spans(size: int, reach: int, side: int) -> list[tuple[tuple[int, int], ...]]:
    """Returns what each tile reads, which part of its output counts, and where that goes."""
    inner = size - 2 * reach
    count = -(-inner // max(side - 2 * reach, reach, 1))
    if count <= 1:
        return [((0, size),) * 3]
    step = -(-inner // count)
    spans: list[tuple[tuple[int, int], ...]] = []
    for index in range(count):
        start = min(index * step, inner - step)
        first, last = reach * (start > 0), step + reach * (1 + (start == inner - step))
        spans.append(((start, start + step + 2 * reach), (first, last), (start + first, start + last)))
    return spans
