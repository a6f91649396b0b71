"""The USAF measurement of the raw, restored and GT pictures together."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.storage.charts import Chart, ChartSeries
from uncomb.models import load_restorer
from uncomb.models.arrays import Image, Mask, require_image
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.errors import FrameMismatchError
from uncomb.models.registration.geometry import Registration, invert
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.usaf.bars import Resolution, measure_bars, measure_um_per_px
from uncomb.models.registration.usaf.locate import Pointer, find_target
from uncomb.models.registration.views import HoneycombFilter

_USUAL_CORE_SPACING_UM = 3.3  # It picks the likeliest groups when their numerals cannot be read.
_UNRESOLVED_SHOWN = 3
UNNAMED = "The group numerals could not be read, so the groups may be off by two and the scale fourfold."


@dataclass(frozen=True)
class TargetResult:
    pictures: dict[str, Resolution]
    """The resolution of "Raw", "Restored" and "GT", or of "Picture" for one with no honeycomb."""
    um_per_px: float
    """The scale on the FB grid."""
    named: bool
    """Whether the groups' numbers are certain. `UNNAMED` says what follows if not."""
    method: str
    """What made the restored picture."""

    def rows(self) -> list[tuple[str, str]]:
        """Returns each picture's finest resolved element, in words."""
        return [
            (
                name,
                f"{finest.name}, {finest.line_pairs_per_mm:.0f} lp/mm" if (finest := each.finest) else "none",
            )
            for name, each in self.pictures.items()
        ]

    def chart(self, size: tuple[int, int]) -> Chart:
        """Charts contrast against frequency, up to a little past each limit. Rings are unresolved."""
        series = []
        for name, each in self.pictures.items():
            end = each.readings.index(each.finest) + 1 + _UNRESOLVED_SHOWN if each.finest else None
            shown = each.readings[:end]
            points = [(reading.line_pairs_per_mm, 100 * reading.contrast) for reading in shown]
            series.append(
                ChartSeries(name, points, [n for n, reading in enumerate(shown) if not reading.resolved])
            )
        return Chart(series, "Line pairs/mm", "Contrast, %", size)


def measure_target(
    fb: Image,
    decomb: HoneycombFilter,
    method: str | Path,
    pointer: Pointer | None = None,
    registered_gt: tuple[Image, Registration] | None = None,
) -> TargetResult:
    """Measures a USAF target in a raw FB frame or, with no bundle, in any picture.

    `pointer` is on its grid.
    """
    require_image(fb, "picture", FrameMismatchError)
    bundle = decomb.bundle
    if bundle is None and find_pitch(fb) is None:
        mask = _outline(fb)
        target = find_target(fb, mask, pointer=pointer)
        pictures = {"Picture": measure_bars(fb, target, mask)}
        return TargetResult(pictures, measure_um_per_px(fb, target, mask), target.named, "")
    view = decomb(fb)
    mask, likely = view.field.mask, _USUAL_CORE_SPACING_UM / view.field.pitch_px
    target = find_target(view.image, mask, pointer=pointer, likely_um_per_px=likely)
    raw, restored, made_by = to_grey(fb), view.image, "smoothing"
    if bundle:
        restorer = load_restorer(method, bundle)
        restored, made_by = restorer(fb), restorer.method
    if view.pose:
        # The nearest pixels, since interpolation would hide some of the honeycomb.
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        raw = np.asarray(cv2.warpAffine(raw, view.pose.matrix, mask.shape[::-1], flags=flags), np.float32)
    pictures = {
        "Raw": measure_bars(raw, target, mask, guide=view.image),
        "Restored": measure_bars(restored, target, mask),
    }
    um_per_px = measure_um_per_px(view.image, target, mask)
    if registered_gt:
        gt, registration = registered_gt
        in_gt = target.moved(invert(registration.gt_to_fb))
        pictures["GT"] = measure_bars(gt, in_gt)
        # No cores bend the GT's bars, so its scale is the better one, if it shows any sharply.
        with suppress(CannotMeasureError):
            um_per_px = measure_um_per_px(gt, in_gt) / registration.scale
    return TargetResult(pictures, um_per_px, target.named, made_by)


def _outline(picture: Image) -> Mask | None:
    """Returns the bundle's mask in a restored picture, which is exactly black outside it."""
    lit = cv2.findNonZero((to_grey(picture) != 0).astype(np.uint8))
    if lit is None:
        return None
    mask = np.zeros(picture.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(lit), (1,))
    return mask > 0
