"""The three focus meters, each with the best that it has seen."""

from dataclasses import dataclass

from uncomb.models.arrays import Image
from uncomb.models.registration.focus import core_contrast, edge_width_px
from uncomb.models.registration.views import FbView

METERS = {"gt": "GT camera focus", "cores": "FB camera focus: cores", "input": "Bundle input focus: scene"}

_LARGEST_CROP = 1024  # It bounds the time on a large sensor.
_NEW_READING_WEIGHT = 0.5
_VARIED_BELOW = 0.97

Focus = dict[str, float | None]
"""Each meter's sharpness: the honeycomb's contrast for the cores, else one over the edges' width."""


@dataclass(frozen=True)
class MeterReading:
    figure: str
    share_of_best: float | None
    has_varied: bool
    """Whether the focus has been turned. Until then, being at the best so far says nothing."""
    sharpness: float | None
    best: float | None


def measure_focus(fb: Image, view: FbView | None, gt: Image | None) -> Focus:
    gt_width = None
    if gt is not None:
        top, left = (max(0, side - _LARGEST_CROP) // 2 for side in gt.shape[:2])
        gt_width = edge_width_px(gt[top : top + _LARGEST_CROP, left : left + _LARGEST_CROP])
    input_width = view.edge_width_px if view else None
    return {
        "gt": gt_width and 1 / gt_width,
        "cores": core_contrast(fb) or None,
        "input": input_width and 1 / input_width,
    }


def focus_figure(meter: str, sharpness: float | None) -> str:
    if sharpness is None:
        return "no detail"
    return f"contrast {sharpness:.1%}" if meter == "cores" else f"edges {1 / sharpness:.2f} px"


class FocusMeters:
    """Rates focus against the best so far, since no figure says "in focus" for every scene."""

    def __init__(self) -> None:
        self._now: Focus = {}
        self._best: dict[str, float] = {}
        self._worst: dict[str, float] = {}

    def follow(self, focus: Focus) -> dict[str, MeterReading]:
        readings = {}
        for meter, sharpness in focus.items():
            share = None
            if sharpness is not None:
                # Smoothed, so that a peak of noise does not become a best that can never be reached again.
                sharpness += _NEW_READING_WEIGHT * ((self._now.get(meter) or sharpness) - sharpness)
                self._best[meter] = max(self._best.get(meter, 0), sharpness)
                self._worst[meter] = min(self._worst.get(meter, sharpness), sharpness)
                share = sharpness / self._best[meter]
            self._now[meter] = sharpness
            has_varied = self._worst.get(meter, 1) < _VARIED_BELOW * self._best.get(meter, 0)
            readings[meter] = MeterReading(
                focus_figure(meter, sharpness), share, has_varied, sharpness, self._best.get(meter)
            )
        return readings
