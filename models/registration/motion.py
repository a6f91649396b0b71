"""The probe's shift and rotation over the tissue, from one restored picture to the next."""

from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose, PyramidLevel, fit_pose
from uncomb.models.registration.thumbnails import LEAST_OVERLAP, ThumbnailFit, ThumbnailMatcher
from uncomb.models.runtime.backend import Backend
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_STEP_PITCHES = 0.75
"""The side of a pixel of the image that is matched against the key frame. A thumbnail's is twice that."""
_BAND_PITCHES = (0.6, 2.5)
"""Finer detail is aliased by the cores, and would pull the estimate toward their lattice."""
_LEAST_MATCH = 0.7
"""Below this correlation the tissue is not rigid, and the mean of its flow is the better estimate."""
_KEY_OVERLAP = 0.6
_KEY_MISMATCH = 0.03
"""A key frame is replaced when its match falls this far below what it was, as when the tissue deforms."""
_DIRTY_TRUST = 0.5
_RUNS = count()
"""Shared by all trackers, since a mosaic may be fed by one and then by another."""


@dataclass(frozen=True)
class Motion:
    pose: Pose
    """From this frame's pixels to those of the first frame of its run."""
    run: int
    """Poses compare only within a run of frames that were tracked without a break."""
    tracked: bool
    """False for the first frame of a run, which matched nothing before it."""
    match: float = 0
    """The correlation with an earlier frame: near 1 if the whole field moves as one."""

    @classmethod
    def first(cls) -> "Motion":
        """Returns the motion of a frame that starts a new run."""
        return cls(Pose(), next(_RUNS), False)

    def after(self, step: Pose, match: float) -> "Motion":
        """Returns the next frame's motion, given the `step` from its pixels to this frame's."""
        return Motion(self.pose @ step, self.run, True, match)


@dataclass(frozen=True)
class _View:
    small: Floats
    thumbnail: Floats
    band: PyramidLevel


class MotionTracker:
    """Follows the flow from picture to picture, and then measures each against a key frame.

    So the error builds up with distance and not with time.
    """

    def __init__(self, mask: Mask, pitch_px: float) -> None:
        """`mask` marks the pixels within the bundle, whose cores lie `pitch_px` apart."""
        self._step = step = max(1, round(_STEP_PITCHES * pitch_px))
        self._sigmas = [sigma * pitch_px / step for sigma in _BAND_PITCHES]
        inside = shrink_mask(mask, step)
        self._inside, self._in_thumbnail = inside.astype(np.float32), shrink_mask(inside, 2)
        self._shares = self._shares_of(self._inside)
        # Near the rim the filters are lopsided, and shift what they show.
        depth = cv2.distanceTransform(erode(inside, 2).astype(np.uint8), cv2.DIST_L2, 3)
        self._weights = np.asarray(np.minimum(depth / (2 * self._sigmas[1]), 1) ** 2, np.float32)
        self._matcher = ThumbnailMatcher(Backend(), self._in_thumbnail)
        self.reset()

    def reset(self) -> None:
        """Makes the next picture start a new run."""
        self._last: tuple[_View, Motion] | None = None

    def follow(self, picture: Image) -> Motion:
        """Returns the motion of a restored picture, which is grey or colour and of the mask's shape."""
        kind = picture.dtype if picture.dtype in (np.uint8, np.uint16) else np.float32
        small = _sum_blocks(np.ascontiguousarray(np.atleast_3d(picture), kind), self._step)
        view = _View(small, shrink(small, 2), self._band(small, self._inside, self._shares, self._weights))
        flow = self._last and self._matcher.match(view.thumbnail, self._last[0].thumbnail)
        if self._last and flow:
            motion = self._locate(view, flow, *self._last)
        else:
            motion = Motion.first()
            self._key, self._key_match = (view, motion.pose), 0.0
        self._last = view, motion
        return motion

    def _locate(self, view: _View, flow: ThumbnailFit, last: _View, last_motion: Motion) -> Motion:
        modes, scale = self._matcher.modes, 2.0 * self._step
        middle = (complex(*view.thumbnail.shape[::-1]) * scale - 1 - 1j) / 2
        step = modes.rigid_part(
            modes.field(flow.weights), flow.trust * self._in_thumbnail, (scale, scale), middle
        )
        motion = last_motion.after(step, flow.match)
        keys = [(*self._key, self._key_match - _KEY_MISMATCH), (last, last_motion.pose, 0.0)]
        for key, key_pose, least_match in keys[self._key[0] is last :]:
            fit = fit_pose(*self._bands((view, key), flow.trust), key_pose.inverse @ motion.pose)
            if fit.match > max(least_match, _LEAST_MATCH) and fit.overlap > LEAST_OVERLAP:
                motion = replace(motion, pose=key_pose @ fit.pose, match=fit.match)
                if key is last:
                    self._key, self._key_match = (last, key_pose), fit.match
                if fit.overlap > _KEY_OVERLAP:
                    return motion
                break
        self._key = view, motion.pose
        return motion

    def _bands(self, views: tuple[_View, _View], trust: Floats) -> tuple[PyramidLevel, PyramidLevel]:
        """Returns the views' detail. Where the tip is dirty, it is made anew from the clean parts alone."""
        if trust.min() > _DIRTY_TRUST:
            return views[0].band, views[1].band
        clean = cv2.resize(trust**4, self._inside.shape[::-1]) * self._inside
        shares, weights = self._shares_of(clean), self._weights * blur(clean, self._sigmas[0]) ** 2
        first, second = (self._band(view.small, clean, shares, weights) for view in views)
        return first, second

    def _shares_of(self, inside: Floats) -> list[Floats]:
        return [
            np.divide(self._inside, blur(inside, sigma).clip(1e-3), dtype=np.float32)
            for sigma in self._sigmas
        ]

    def _band(self, small: Floats, inside: Floats, shares: list[Floats], weights: Floats) -> PyramidLevel:
        """Returns one scale of detail, without the shading that stays with the probe and the light."""
        within = small * inside
        detail, shading = (
            blur(within, sigma) * share for sigma, share in zip(self._sigmas, shares, strict=True)
        )
        return PyramidLevel(np.ascontiguousarray(detail - shading, np.float32), weights, self._step)


@kernel
def _sum_blocks(picture: Image, step: int) -> Floats:
    """`shrink` but for a factor, over all channels, and without a copy of the picture in floats."""
    height, width, channels = picture.shape
    sums, columns = (
        np.zeros((height // step, width // step), np.float32),
        np.empty(width * channels, np.float32),
    )
    for row in range(len(sums)):
        columns[:] = 0
        for y in range(row * step, (row + 1) * step):
            for x in range(len(columns)):
                columns[x] += np.float32(load_scalar(picture, y * len(columns) + x))
        for within in range(step * channels):
            for x in range(sums.shape[1]):
                sums[row, x] += load_scalar(columns, x * step * channels + within)
    return sums
