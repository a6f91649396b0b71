"""What the instruments read from a picture's layers, in words and as rows for a spreadsheet."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from uncomb.app.ui.widgets.picture import PictureLayer
from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.measurement import (
    HalfMaximum,
    Point,
    Spacing,
    half_maximum,
    points_along,
    region_statistics,
    values_at,
    window_between,
)

_CHANNELS = ("red", "green", "blue")


@dataclass(frozen=True, eq=False)
class ProfileCurve:
    """One layer's values along the line. Colour is read as the mean of its channels."""

    name: str
    distances: Doubles
    values: Doubles
    half: HalfMaximum | None


@dataclass(frozen=True, eq=False)
class MarkReading:
    """The figures of one mark on one frame."""

    lines: Sequence[str]
    rows: Sequence[dict[str, object]] = ()
    """The rows of its CSV file."""
    curves: Sequence[ProfileCurve] = ()


def figure(value: float) -> str:
    """Formats a value to four significant digits, and a larger one in full."""
    return "—" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def read_pixel(layers: Sequence[PictureLayer], point: Point) -> str:
    """Returns the place of the pixel that holds `point`, and each layer's value there."""
    height, width = layers[0].values.shape[:2]
    x, y = min(round(point[0]), width - 1), min(round(point[1]), height - 1)
    values = [f"{each.name} {', '.join(map(figure, np.atleast_1d(each.values[y, x])))}" for each in layers]
    return "  ·  ".join([f"x {x}, y {y}", *values])


def read_line(layers: Sequence[PictureLayer], ends: tuple[Point, Point], spacing: Spacing) -> MarkReading:
    """Returns each layer's profile between two points, with its width at half maximum."""
    points, length, unit = points_along(*ends), spacing.distance(*ends), spacing.unit
    distances = np.linspace(0, length, len(points))
    columns = {f"distance ({unit})": distances, "x (px)": points[:, 0], "y (px)": points[:, 1]}
    lines, curves, widths = [f"Length {figure(length)} {unit}"], [], {}
    for layer in layers:
        channels = values_at(layer.values, points)
        values = channels.mean(axis=1)
        half = half_maximum(distances, values)
        curves.append(ProfileCurve(layer.name, distances, values, half))
        found = f"FWHM {figure(half.width)} {unit}{' (dip)' * half.is_dip}" if half else "no lone peak or dip"
        lines.append(f"{layer.name}: {found}")
        columns[layer.name] = values
        if layer.values.ndim == 3:
            columns |= {f"{layer.name}, {name}": channels[:, n] for n, name in enumerate(_CHANNELS)}
        widths[f"{layer.name}, FWHM ({unit})"] = half.width if half else None
    rows: list[dict[str, object]] = [
        {name: None if np.isnan(cell) else cell for name, cell in zip(columns, cells, strict=True)}
        for cells in np.column_stack(list(columns.values())).tolist()
    ]
    rows[0] |= widths
    return MarkReading(lines, rows, curves)


def read_region(
    layers: Sequence[PictureLayer], ends: tuple[Point, Point], spacing: Spacing, field: Mask | None
) -> MarkReading:
    """Returns each layer's statistics in the rectangle between two points, inside `field` if it is given."""
    window = down, across = window_between(*ends)
    width, height, unit = across.stop - across.start, down.stop - down.start, spacing.unit
    place = {"left (px)": across.start, "top (px)": down.start, "width (px)": width, "height (px)": height}
    inside = None if field is None else field[window]
    size = f"{figure(width * spacing.across)} \N{MULTIPLICATION SIGN} {figure(height * spacing.down)} {unit}"
    lines = [size if inside is None or inside.all() else f"{size}, counted inside the bundle only"]
    rows: list[dict[str, object]] = []
    for layer in layers:
        for name, values in _planes(layer.name, layer.values[window]).items():
            if found := region_statistics(values, inside):
                area = {f"area ({unit}²)": found.pixels * spacing.across * spacing.down}
                rows.append({"picture": name, **place, **area, **asdict(found)})
                spread = f"from {figure(found.minimum)} to {figure(found.maximum)}"
                lines.append(f"{name}: mean {figure(found.mean)}, SD {figure(found.sd)}, {spread}")
            else:
                lines.append(f"{name}: nothing was measured here")
    return MarkReading(lines, rows)


def _planes(name: str, values: Image) -> dict[str, Image]:
    if values.ndim == 2:
        return {name: values}
    return {f"{name}, {channel}": values[..., n] for n, channel in enumerate(_CHANNELS)}
