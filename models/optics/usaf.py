"""The 1951 USAF resolution target: its geometry as data, and a true-to-scale picture of it.

Positions are (x, y) in micrometres, with y down and the numerals upright. The origin is the point on
which the nested pairs of groups close in. The standard fixes each bar's size. Makers vary the gaps
between elements: these follow a photograph of groups 5 to 7 of one real target.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from uncomb.models.arrays import Floats

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""A rectangle's left, top, right and bottom."""

GROUPS = range(2, 10)

# The outline of a pair of groups, in bar widths of the even group's first element.
_LEFT, _TOP, _RIGHT, _BOTTOM = -17.7, -14.05, 10.2, 14.65
_SQUARE_LEFT = -3.8
# In bar widths of the element in question.
_TRIPLET_SPACING = 7
_ROW_SPACING = 8.55


def line_pairs_per_mm(group: int, element: int) -> float:
    return float(2 ** (group + (element - 1) / 6))


def bar_width_um(group: int, element: int) -> float:
    return 500 / line_pairs_per_mm(group, element)


@dataclass(frozen=True)
class Element:
    """Two triplets of bars. Each fills a square five bar widths across."""

    group: int
    number: int
    horizontal_um: Point
    """The centre of the triplet whose bars lie along x."""
    vertical_um: Point

    @property
    def line_pairs_per_mm(self) -> float:
        return line_pairs_per_mm(self.group, self.number)

    @property
    def bar_um(self) -> float:
        return bar_width_um(self.group, self.number)

    @property
    def bars(self) -> list[Box]:
        """The three horizontal bars, then the three vertical."""
        width, (hx, hy), (vx, vy) = self.bar_um, self.horizontal_um, self.vertical_um
        offsets = (-2 * width, 0, 2 * width)
        horizontal = [_box((hx, hy + offset), 5 * width, width) for offset in offsets]
        return horizontal + [_box((vx + offset, vy), width, 5 * width) for offset in offsets]


def usaf_element(group: int, number: int) -> Element:
    odd = group % 2
    unit, width = bar_width_um(group - odd, 1), bar_width_um(group, number)
    if odd or number > 1:
        above = sum(bar_width_um(group, earlier) for earlier in range(2 - odd, number))
        y = _TOP * unit + _ROW_SPACING * above + 2.5 * width
    else:
        y = _BOTTOM * unit - 2.5 * width
    edge, inward = (_RIGHT, -width) if odd or number == 1 else (_LEFT, width)
    x = edge * unit + 2.5 * inward
    return Element(group, number, (x, y), (x + _TRIPLET_SPACING * inward, y))


def usaf_elements(groups: Iterable[int] = GROUPS) -> list[Element]:
    """Returns the groups' elements, from coarse to fine."""
    return [usaf_element(group, number) for group in groups for number in range(1, 7)]


def usaf_square(even_group: int) -> Box:
    """Returns the solid square at the top of a pair of groups."""
    unit, side = bar_width_um(even_group, 1), 5 * bar_width_um(even_group, 2)
    return _SQUARE_LEFT * unit, _TOP * unit, _SQUARE_LEFT * unit + side, _TOP * unit + side


def usaf_target(
    shape: tuple[int, int],
    um_per_px: float,
    *,
    negative: bool = False,
    centre_um: Point = (0, 0),
    groups: Iterable[int] = GROUPS,
) -> Floats:
    """Returns transmission from 0 to 1, each pixel holding the exact share of its area that the bars cover.

    A positive target has dark bars on clear glass. `centre_um` falls on the middle of the image.
    """
    chrome = np.zeros(shape, np.float32)
    # In these coordinates pixel i spans i to i + 1.
    shift = np.tile(np.array(shape[::-1]) / 2 - np.array(centre_um) / um_per_px, 2)
    elements = usaf_elements(groups)
    squares = [usaf_square(each.group) for each in elements if each.number == 1 and each.group % 2 == 0]
    for box in squares + [bar for element in elements for bar in element.bars]:
        left, top, right, bottom = np.array(box) / um_per_px + shift
        (rows, down), (columns, across) = _cover(top, bottom, shape[0]), _cover(left, right, shape[1])
        chrome[rows, columns] += np.outer(down, across)
    for element in elements:
        for text, centre, height in _numerals(element):
            _print(chrome, text, *(np.array(centre) / um_per_px + shift[:2]), height_px=height / um_per_px)
    np.clip(chrome, 0, 1, out=chrome)
    return chrome if negative else 1 - chrome


def _box(centre: Point, width: float, height: float) -> Box:
    return centre[0] - width / 2, centre[1] - height / 2, centre[0] + width / 2, centre[1] + height / 2


def _cover(start: float, stop: float, size: int) -> tuple[slice, Floats]:
    first, last = (int(np.clip(edge, 0, size)) for edge in (np.floor(start), np.ceil(stop)))
    return slice(first, last), np.diff(np.clip(np.arange(first, last + 1), start, stop)).astype(np.float32)


def _numerals(element: Element) -> Iterator[tuple[str, Point, float]]:
    """Yields the text, centre and height of the element's number, and of the group's above its column."""
    odd, width, (x, y) = element.group % 2, element.bar_um, element.horizontal_um
    unit = bar_width_um(element.group - odd, 1)
    outward = np.sign(x - element.vertical_um[0])
    height = (1.9 if odd else 2.5) * unit
    yield (
        str(element.number),
        (x + outward * (2.5 * width + 1.9 * unit), y + 2.5 * width - height / 2),
        height,
    )
    if element.number == 2 - odd:
        middle = (x + element.vertical_um[0]) / 2
        yield str(element.group), (middle, y - 2.5 * width - 2.3 * unit), 3 * unit


def _print(chrome: Floats, text: str, x: float, y: float, *, height_px: float) -> None:
    glyph = _glyph(text)
    width_px = height_px * glyph.shape[1] / glyph.shape[0]
    size, left, top = (round(width_px), round(height_px)), round(x - width_px / 2), round(y - height_px / 2)
    window = chrome[max(top, 0) : max(top + size[1], 0), max(left, 0) : max(left + size[0], 0)]
    if window.size:
        scaled = cv2.resize(glyph, size, interpolation=cv2.INTER_AREA)[max(-top, 0) :, max(-left, 0) :]
        window += scaled[: window.shape[0], : window.shape[1]]


@cache
def _glyph(text: str) -> Floats:
    canvas = np.zeros((400, 600), np.uint8)
    cv2.putText(canvas, text, (50, 320), cv2.FONT_HERSHEY_SIMPLEX, 10, (255,), 30, cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(canvas)
    return (canvas[y : y + height, x : x + width] / 255).astype(np.float32)
