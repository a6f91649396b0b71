"""Recognising a probe from its honeycomb, which needs no calibration and outlasts any."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.pitch import find_ring, to_grey
from uncomb.models.optics.spots import Spots

SEARCH_PX = 40
_PATTERN_PITCHES = 60
_MOST_PROBES = 8
_ROUND = 0.9
_RIM_PITCHES = 3.5
"""A field found from the light stops short of the outermost cores."""
_CLEAR_MATCH = 0.6
_CLEAR_PEAK = 6.5
"""In deviations of the match over all shifts. Other bundles of the same make reach about 4."""


@dataclass(frozen=True, eq=False)
class ProbeSignature:
    """A crop of a probe's honeycomb, by which the probe is recognised in a frame."""

    shape: tuple[int, int]
    """Of its frames."""
    pitch_px: float
    corner: tuple[int, int]
    """(row, column) of the pattern."""
    pattern: Floats
    """The honeycomb in the middle of the frame."""
    field: Mask | None
    """Inside the bundle, if a calibration or the light showed where that is."""

    def find(self, frame: Image, last: tuple[int, int] = (0, 0)) -> tuple[int, int] | None:
        """Returns the (rows, columns) by which this probe has moved in a frame, or None if it is absent.

        It is quicker if the probe is still where it was `last`.
        """
        if frame.shape[:2] != self.shape:
            return None
        seen, pattern = _honeycomb(self._around(frame), self.pitch_px), self.pattern
        top, left = (min(start, SEARCH_PX) for start in self.corner)
        if _peaks_at(seen, pattern, top + last[0], left + last[1]):
            return last
        match = cv2.matchTemplate(seen, pattern, cv2.TM_CCORR_NORMED)
        if not (match.max() > _CLEAR_MATCH or match.max() > _CLEAR_PEAK * match.std()):
            return None
        row, column = np.unravel_index(match.argmax(), match.shape)
        return int(row) - top, int(column) - left

    def could_be_hidden(self, frame: Image) -> bool:
        """Returns whether a frame of the probe's size shows no honeycomb to judge by, as when it is dark."""
        return frame.shape[:2] == self.shape and find_ring(self._around(frame)) is None

    def _around(self, frame: Image) -> Floats:
        rows, columns = (
            slice(max(start - SEARCH_PX, 0), start + size + SEARCH_PX)
            for start, size in zip(self.corner, self.pattern.shape, strict=True)
        )
        return to_grey(frame[rows, columns])

    def fits(self, bundle: Bundle) -> bool:
        spots = Spots.at(bundle.shape, bundle.centres, 0.22 * bundle.pitch_px)
        return self.find(spots.draw(bundle.gains)) is not None


class ProbeSurvey:
    """Learns the probes that a training set was taken through."""

    def __init__(self) -> None:
        self._probes: list[ProbeSignature] = []

    @property
    def probes(self) -> list[ProbeSignature]:
        """None at all if there were so many that the network cannot have learned any one."""
        if len(self._probes) > _MOST_PROBES:
            return []
        return [replace(probe, pattern=_unit(probe.pattern)) for probe in self._probes]

    def add(self, grey: Floats, field: Mask | None, valid: Mask | None = None) -> None:
        """Takes in a frame with its calibration's `field`. With none, the outline is sought in `valid`."""
        if len(self._probes) > _MOST_PROBES:
            return
        for index, probe in enumerate(self._probes):
            if (shift := probe.find(grey)) is not None:
                probe.pattern[:] += _cut(
                    grey, np.add(probe.corner, shift), probe.pattern.shape, probe.pitch_px
                )
                if probe.field is None and not any(shift):
                    self._probes[index] = replace(probe, field=_outline(grey, valid, probe.pitch_px))
                return
        light = cv2.moments(grey - grey.min() if field is None else field.astype(np.float32))
        middle = np.array([light["m01"], light["m10"]]) / max(light["m00"], 1e-30)
        top, left = np.maximum(middle.astype(int) - 256, 0)
        if ring := find_ring(grey[top : top + 512, left : left + 512]):
            size = np.minimum(int(_PATTERN_PITCHES * ring.pitch_px), np.array(grey.shape) * 3 // 4)
            corner = np.clip(middle - size / 2, 0, grey.shape - size).astype(int)
            pattern = _cut(grey, corner, (size[0], size[1]), ring.pitch_px)
            shape = grey.shape[0], grey.shape[1]
            field = _outline(grey, valid, ring.pitch_px) if field is None else field
            self._probes.append(
                ProbeSignature(shape, ring.pitch_px, (int(corner[0]), int(corner[1])), pattern, field)
            )


def _peaks_at(seen: Floats, pattern: Floats, row: int, column: int) -> bool:
    """Whether the match is clear with the pattern's corner there, and worse a pixel away."""
    height, width = pattern.shape
    if not (0 < row < len(seen) - height and 0 < column < seen.shape[1] - width):
        return False
    places = (row, column), (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)
    parts = [seen[top : top + height, left : left + width] for top, left in places]
    here, *beside = (float(np.einsum("ij,ij", part, pattern)) for part in parts)
    return here > max(*beside, _CLEAR_MATCH * cv2.norm(parts[0]) * cv2.norm(pattern))


def _outline(grey: Floats, valid: Mask | None, pitch_px: float) -> Mask | None:
    """Only of a round field in a dark surround: a sparse sample or a small GT must not crop later frames."""
    if valid is None or not valid.any():
        return None
    (x, y), radius = cv2.minEnclosingCircle(cv2.findNonZero(valid.astype(np.uint8)))
    rows, columns = np.ogrid[: grey.shape[0], : grey.shape[1]]
    beyond_px = np.hypot(columns - x, rows - y) - radius
    field = beyond_px < _RIM_PITCHES * pitch_px
    if field.all() or valid[beyond_px <= 0].mean() < _ROUND or grey[~field].mean() > grey[valid].mean() / 2:
        return None
    return np.asarray(field)


def _cut(grey: Floats, corner: np.typing.NDArray[np.int_], size: tuple[int, ...], pitch_px: float) -> Floats:
    top, left = corner
    return _unit(_honeycomb(np.ascontiguousarray(grey[top : top + size[0], left : left + size[1]]), pitch_px))


def _honeycomb(grey: Floats, pitch_px: float) -> Floats:
    """The band around the cores' frequency, with bright parts held back so that dim ones count too."""
    band = cv2.GaussianBlur(grey, (0, 0), 0.15 * pitch_px) - cv2.GaussianBlur(grey, (0, 0), 0.3 * pitch_px)
    strength = cv2.blur(np.abs(band), (int(4 * pitch_px),) * 2)
    return np.asarray(band / (strength + 0.5 * strength.mean() + 1e-20), np.float32)


def _unit(pattern: Floats) -> Floats:
    return np.asarray(pattern / max(float(pattern.std()), 1e-20), np.float32)
