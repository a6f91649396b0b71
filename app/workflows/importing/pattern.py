"""What stands in for a flat when a lab's folders come without one.

The cores' unequal gains drown faint tissue, but they are the same in every region. So the mean of the other
regions is taken from each camera's frame. That leaves both with the same scene, and neither with its pattern.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uncomb.app.storage.dataset import Placement
from uncomb.models.arrays import Floats, Image
from uncomb.models.bundle.pitch import to_grey
from uncomb.models.interpolation.plain import smooth_honeycomb
from uncomb.models.registration.filters import blur
from uncomb.models.registration.geometry import Shape
from uncomb.models.registration.views import SMOOTHED_PITCHES, FbView, Field, smoothed_view


class Frames(NamedTuple):
    fb: Image
    gt: Image

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        return (self.fb.shape[0], self.fb.shape[1]), (self.gt.shape[0], self.gt.shape[1])

    @property
    def same_size(self) -> bool:
        return self.fb.shape[:2] == self.gt.shape[:2]


@dataclass(frozen=True, eq=False)
class Cleared:
    """A pair less the other regions' mean. Those regions pull its registration toward their own."""

    view: FbView
    gt: Floats
    gt_mean: Floats

    def own_view(self, placement: Placement) -> FbView:
        """The FB with this region's scene alone, as far as `placement` suits the other regions."""
        field = self.view.field
        (cleared, valid), (mean, _) = (placement.warp(each, field.shape) for each in (self.gt, self.gt_mean))
        cleared, mean = (blur(each, SMOOTHED_PITCHES * field.pitch_px, valid) for each in (cleared, mean))
        shared = valid & field.mask
        if np.count_nonzero(shared) < 2:
            return self.view
        (variance, covariance), _ = np.cov(cleared[shared], self.view.image[shared])
        return smoothed_view(self.view.image + np.float32(covariance / (variance or 1)) * (mean - 1), field)


class FixedPattern:
    def __init__(self) -> None:
        self._known: dict[tuple[Shape, Shape], list[Frames]] = defaultdict(list)

    def learn(self, frames: Frames) -> None:
        self._known[frames.shapes].append(frames)

    def remove(self, frames: Frames, view: FbView) -> Cleared | None:
        """None if no other region has these sizes."""
        others = [each for each in self._known[frames.shapes] if not np.array_equal(each.fb, frames.fb)]
        if not others:
            return None
        fb_mean, gt_mean = (
            np.mean([_levelled(frame) for frame in camera], axis=0) for camera in zip(*others, strict=True)
        )
        field = Field(view.field.mask, view.field.pitch_px)
        fb = to_grey(smooth_honeycomb(1 + _levelled(frames.fb) - fb_mean, field.pitch_px))
        return Cleared(smoothed_view(fb, field), 1 + _levelled(frames.gt) - gt_mean, gt_mean)


def _levelled(frame: Image) -> Floats:
    grey = to_grey(frame)
    return grey / np.float32(grey.mean() or 1)
