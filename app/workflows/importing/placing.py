"""Deciding where each imported region's GT lies on its FB grid."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from uncomb.app.storage.dataset import Placement
from uncomb.app.storage.dataset.records import IN_PLACE, PlacementSource
from uncomb.app.workflows.importing.pattern import Cleared, FixedPattern, Frames
from uncomb.models import Bundle
from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.geometry import PASS_PX, Registration, Shape, worst_gap_px
from uncomb.models.registration.measures import BLUR_AREA, brightness, compare
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import NOMINAL_SCALES, Registrar
from uncomb.models.registration.views import FbView, clipped_share

_IN_PLACE_PX = 0.25
"""Closer than this, resampling the GT would cost more than it corrects."""
_SURE_CORRELATION = 0.7
_HARMLESS_CLIPPING = 0.05
_FEWEST_BLOCKS = 25
_CLEAN_MATCH = 0.98


def clearest(levels: Sequence[Frames]) -> Frames:
    """The brightest level that does not clip, or else the one that clips least."""

    def rank(frames: Frames) -> tuple[float, float]:
        clipped = max(clipped_share(frame[::3, ::3]) for frame in frames)
        return -max(clipped, _HARMLESS_CLIPPING), brightness(frames.fb)

    return max(levels, key=rank)


class Placer:
    def __init__(self, bundle: Bundle | None) -> None:
        self.pattern = FixedPattern()
        self._registrar = Registrar(bundle)
        self._measured: dict[tuple[Shape, Shape], list[Registration]] = defaultdict(list)
        self._shared: dict[tuple[Shape, Shape], Placement | None] = {}

    def place(self, frames: Frames, *, may_borrow: bool) -> Placement:
        """With `may_borrow`, a pair that cannot be measured is tried as the others lie, and as it is."""
        view = self._registrar.decomb(frames.fb, even_if_clipped=True)
        cleared = self.pattern.remove(frames, view)
        try:
            registration = self._measure_best(frames, view, cleared)
        except CannotMeasureError:
            borrowed = [self._shared_placement(frames), IN_PLACE if frames.same_size else None]
            for placement in filter(None, borrowed if may_borrow else []):
                views = [view, cleared.own_view(placement)] if cleared else [view]
                if _overlays(views, frames.gt, placement):
                    return placement
            raise
        self._measured[frames.shapes].append(registration)
        self._shared.pop(frames.shapes, None)
        return _as_placement(registration, "measured")

    def _measure_best(self, frames: Frames, view: FbView, cleared: Cleared | None) -> Registration:
        found = []
        if cleared:
            with suppress(CannotMeasureError):
                rough = self._measure(frames, cleared.view, cleared.gt)
                own_view = cleared.own_view(Placement.of(rough, "measured"))
                own = self._registrar.register(own_view, frames.gt, rough)
                # The first is the less noisy, if the second shows that nothing pulled it.
                found.append(rough if own.distance_px(rough) < 4 * own.uncertainty_px else own)
        if not found:
            return self._measure(frames, view, frames.gt)
        # Where the regions lie differently, the others add more noise than they take away.
        if found[0].match < _CLEAN_MATCH:
            with suppress(CannotMeasureError):
                found.append(self._registrar.register(view, frames.gt, found[0]))
        return min(found, key=lambda each: each.uncertainty_px)

    def _measure(self, frames: Frames, view: FbView, gt: Image) -> Registration:
        previous = next(reversed(self._measured[frames.shapes]), None)
        guess = np.eye(2, 3) if frames.same_size else None
        # Sensors of very different sizes may show the same field, or the same magnification.
        by_size = float(np.clip(min(view.field.shape) / min(gt.shape[:2]), *NOMINAL_SCALES))
        if not 0.6 < by_size < 1.7:
            with suppress(CannotMeasureError):
                self._registrar.nominal_scale = by_size
                return self._registrar.register(view, gt, previous)
        self._registrar.nominal_scale = 1
        return self._registrar.register(view, gt, previous, guess=guess)

    def _shared_placement(self, frames: Frames) -> Placement | None:
        if frames.shapes not in self._shared:
            self._shared[frames.shapes] = _agreed_placement(self._measured[frames.shapes])
        return self._shared[frames.shapes]


def _agreed_placement(measured: Sequence[Registration]) -> Placement | None:
    """Returns the best of these registrations, if they all agree."""
    best = min(measured, key=lambda each: each.uncertainty_px, default=None)
    if best is None or any(each.distance_px(best) >= PASS_PX + 2 * each.uncertainty_px for each in measured):
        return None
    return _as_placement(best, "inherited")


def _as_placement(registration: Registration, source: PlacementSource) -> Placement:
    gap_px = worst_gap_px(registration.matrix, np.eye(2, 3), registration.rim)
    same_size = registration.fb_shape == registration.gt_shape
    in_place = same_size and gap_px < _IN_PLACE_PX + 2 * registration.uncertainty_px
    return IN_PLACE if in_place else Placement.of(registration, source)


def _overlays(views: Sequence[FbView], gt: Image, placement: Placement) -> bool:
    """Whether the view that is most like the placed GT shows its scene, with no shift beyond the noise."""
    field = views[0].field
    step = round(field.pitch_px)
    warped, valid = placement.warp(to_grey(gt), field.shape)
    mask = erode(shrink_mask(field.mask & valid, step), 1)
    if (count := np.count_nonzero(mask)) < _FEWEST_BLOCKS:
        return False
    truth, *pictures = (_detail(shrink(each, step), mask) for each in (warped, *(v.image for v in views)))
    best = max((compare(truth, picture, mask) for picture in pictures), key=lambda each: each.correlation)
    beyond_chance = min(_SURE_CORRELATION, 5 * (BLUR_AREA / count) ** 0.5)
    excused_px = min(2 * step * best.shift_error, PASS_PX)
    return bool(best.correlation > beyond_chance and step * best.shift < PASS_PX + excused_px)


def _detail(picture: Floats, mask: Mask) -> Floats:
    """Each camera's own uneven light would read as a change of scale."""
    return np.asarray(picture - blur(picture, 4, mask), np.float32)
