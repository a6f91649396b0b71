"""A small line chart as SVG, for reports and the window alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_COLOURS = ("#c9791c", "#1d97a8", "#8f72d8", "#3f9c5b", "#d2567a", "#7d8791")
_DASHES = ("2 3", "none", "7 3", "7 3 2 3", "12 4", "1 5")
_INK = "#7d8791"
_LEFT, _RIGHT, _BOTTOM, _LEGEND_ROW = 44, 12, 34, 16
_LETTER = 6.5


@dataclass(frozen=True)
class ChartSeries:
    name: str
    points: Sequence[tuple[float, float]]
    hollow: Sequence[int] = ()
    """The indices of points to draw as rings."""


@dataclass(frozen=True)
class Chart:
    series: Sequence[ChartSeries]
    x_label: str
    y_label: str
    size: tuple[int, int] = (440, 220)

    def svg(self) -> str:
        """Returns the chart as SVG.

        Its colours suit a white or a dark ground, and dashes tell the lines apart without them.
        """
        width, height = self.size
        finite = [point for each in self.series for point in each.points if math.isfinite(sum(point))]
        x_ticks, y_ticks = (_ticks([point[axis] for point in finite]) for axis in (0, 1))
        parts, top = self._legend()

        def at(x: float, y: float) -> tuple[float, float]:
            across = (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]) * (width - _LEFT - _RIGHT)
            up = (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (height - top - _BOTTOM)
            return round(_LEFT + across, 1), round(height - _BOTTOM - up, 1)

        for tick in y_ticks:
            y = at(x_ticks[0], tick)[1]
            parts.append(f'<path d="M{_LEFT} {y}H{width - _RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>')
            parts.append(_text(_LEFT - 5, y + 4, f"{tick:g}", "end"))
        parts += [_text(at(tick, 0)[0], height - _BOTTOM + 14, f"{tick:g}") for tick in x_ticks]
        parts.append(_text((_LEFT + width) / 2, height - 4, self.x_label))
        middle = (top + height - _BOTTOM) / 2
        parts.append(f'<g transform="translate(11 {middle}) rotate(-90)">{_text(0, 0, self.y_label)}</g>')
        for index, each in enumerate(self.series):
            places = {n: at(*point) for n, point in enumerate(each.points) if math.isfinite(sum(point))}
            parts.append(_line(list(places.values()), index))
            colour = _COLOURS[index % len(_COLOURS)]
            for n, (x, y) in places.items():
                fill = "none" if n in each.hollow else colour
                parts.append(f'<circle cx="{x}" cy="{y}" r="2.3" stroke="{colour}" fill="{fill}"/>')
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
            f'font-family="sans-serif" font-size="11">{"".join(parts)}</svg>'
        )

    def _legend(self) -> tuple[list[str], float]:
        """Returns the legend's SVG elements, and the y at which the plot may begin below them."""
        parts, x, y = [], float(_LEFT), 9.0
        for index, each in enumerate(self.series):
            length = 26 + _LETTER * len(each.name)
            if x > _LEFT and x + length > self.size[0]:
                x, y = _LEFT, y + _LEGEND_ROW
            parts += [_line([(x, y), (x + 18, y)], index), _text(x + 22, y + 4, each.name, "start")]
            x += length + 6
        return parts, y + _LEGEND_ROW


def _ticks(values: Sequence[float]) -> list[float]:
    """Returns a few round numbers that span the values."""
    low, high = min(values, default=0), max(values, default=1)
    rough = (high - low or 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [round(step * n, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _line(places: Sequence[tuple[float, float]], index: int) -> str:
    points = " ".join(f"{x},{y}" for x, y in places)
    style = f'stroke="{_COLOURS[index % len(_COLOURS)]}" stroke-dasharray="{_DASHES[index % len(_DASHES)]}"'
    return f'<polyline points="{points}" fill="none" stroke-width="1.6" {style}/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{_INK}">{escape(text)}</text>'
