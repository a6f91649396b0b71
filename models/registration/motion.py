"""The probe's shift and rotation over the tissue, from one restored picture to the next."""

import math
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose, PyramidLevel, fit_pose
from uncomb.models.registration.specks import fill_holes, find_specks
from uncomb.models.registration.thumbnails import LEAST_OVERLAP, ThumbnailMatcher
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
_INTERVAL = 6
"""One picture in so many is looked at for specks, and measured even if its step is known."""
_LONGEST_CHAIN = 0.15
"""In field widths. Known steps are added up for no further, so that the key frame is still well in view."""
_PAST_SPECKS_PITCHES = 0.5
"""A mark that looks the same after the tissue has moved this far is not part of it."""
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


@dataclass
class _View:
    """A picture that was measured, and what has been made from it under the present specks."""

    small: Floats
    motion: Motion
    filled: Floats | None = None
    band: PyramidLevel | None = None


class MotionTracker:
    """Follows the flow from picture to picture, and then measures each against a key frame.

    So the error builds up with distance and not with time.
    """

    def __init__(self, mask: Mask, pitch_px: float) -> None:
        """`mask` marks the pixels within the bundle, whose cores lie `pitch_px` apart."""
        self._step = step = max(1, round(_STEP_PITCHES * pitch_px))
        self._sigmas = [sigma * pitch_px / step for sigma in _BAND_PITCHES]
        self._pitch_px, self._width_px = pitch_px, 2 * math.sqrt(mask.sum() / math.pi)
        self._inside = inside = shrink_mask(mask, step)
        self._middle = complex(mask.shape[1] - 1, mask.shape[0] - 1) / 2
        self._in_thumbnail = shrink_mask(inside, 2)
        self._shares = [
            np.divide(inside, blur(inside.astype(np.float32), sigma).clip(1e-3), dtype=np.float32)
            for sigma in self._sigmas
        ]
        # Near the rim the filters are lopsided, and shift what they show.
        depth = cv2.distanceTransform(erode(inside, 2).astype(np.uint8), cv2.DIST_L2, 3)
        self._rim_weights = np.asarray(np.minimum(depth / (2 * self._sigmas[1]), 1) ** 2, np.float32)
        self._matcher = ThumbnailMatcher(Backend(), self._in_thumbnail)
        self.reset()

    def reset(self) -> None:
        """Makes the next picture start a new run, and forgets the specks."""
        self._last: _View | None = None
        self._specks: Mask | None = None
        self._motion = Motion(Pose(), -1, False)
        self._weights, self._pictures = self._rim_weights, 0

    def follow(self, picture: Image) -> Motion:
        """Returns the motion of a restored picture, which is grey or colour and of the mask's shape."""
        self._pictures += 1
        return self._measure(picture, None) if self._last else self.start_run(picture)

    def start_run(self, picture: Image) -> Motion:
        """Returns the motion of a picture that is known to match nothing before it."""
        return self._start(_View(self._shrink(picture), Motion.first()))

    def follow_step(self, picture: Image, step: Pose, match: float) -> Motion:
        """Does as `follow` for a picture whose step is known, and so needs to look at only a few of them.

        Args:
            picture: The next picture of a run.
            step: From its pixels to those of the one before. Under specks it is not relied on.
            match: The correlation of the two.
        """
        assert self._last
        self._pictures += 1
        self._motion = self._motion.after(step, match)
        moved_px = abs(self._motion.pose(self._middle) - self._last.motion.pose(self._middle))
        if self._is_due or moved_px > _LONGEST_CHAIN * self._width_px or self._specks is not None:
            return self._measure(picture, self._motion)
        return self._motion

    @property
    def _is_due(self) -> bool:
        """Whether this picture is looked at for specks and drift. All are at first, to find specks early."""
        return self._pictures < _INTERVAL or self._pictures % _INTERVAL == 0

    def _shrink(self, picture: Image) -> Floats:
        kind = picture.dtype if picture.dtype in (np.uint8, np.uint16) else np.float32
        return _sum_blocks(np.ascontiguousarray(np.atleast_3d(picture), kind), self._step)

    def _start(self, view: _View) -> Motion:
        self._last = self._key = self._rested = view
        self._motion, self._key_match = view.motion, 0.0
        return view.motion

    def _measure(self, picture: Image, likely: Motion | None) -> Motion:
        """Returns a picture's motion, which is searched for unless a `likely` one can be relied on."""
        view = _View(self._shrink(picture), self._motion)
        if self._is_due and (beside_specks := self._look_for_specks(view)):
            likely = beside_specks
        elif likely is None or self._specks is not None:
            assert self._last
            likely = self._search(self._filled(view), self._filled(self._last), self._last.motion)
        if likely is None:
            view.motion = Motion.first()
            return self._start(view)
        view.motion = likely
        self._fit_to_key(view)
        self._last, self._motion = view, view.motion
        return view.motion

    def _search(self, new: Floats, old: Floats, old_motion: Motion, *, widely: bool = True) -> Motion | None:
        """Returns the motion of the `new` small picture from its flow, or None if it shows other tissue."""
        flow = self._matcher.match(shrink(new, 2), shrink(old, 2), widely=widely)
        if flow is None:
            return None
        modes, scale = self._matcher.modes, 2.0 * self._step
        middle = (complex(*self._in_thumbnail.shape[::-1]) * scale - 1 - 1j) / 2
        trust = flow.trust * self._in_thumbnail
        return old_motion.after(
            modes.rigid_part(modes.field(flow.weights), trust, (scale, scale), middle), flow.match
        )

    def _look_for_specks(self, view: _View) -> Motion | None:
        """Updates the specks. If the tissue has moved past some, it returns the motion that shows this."""
        rested, self._rested = self._rested, view
        marks = find_specks(view.small, rested.small, self._inside)
        if marks is None:
            self._set_specks(None)
            return None
        new, old = (fill_holes(each.small, self._inside & ~marks) for each in (view, rested))
        motion = self._search(new, old, rested.motion, widely=False)
        if motion:
            moved_px = abs(motion.pose(self._middle) - rested.motion.pose(self._middle))
            if moved_px > _PAST_SPECKS_PITCHES * self._pitch_px:
                if self._specks is None:
                    # What was measured since then was held back by them.
                    self._start(rested)
                    self._rested = view
                self._set_specks(marks)
                return motion
            # A creeping probe is compared with the same picture until it has gone far enough.
            self._rested = rested
        if self._specks is not None:
            self._set_specks(self._specks & marks)
        return None

    def _set_specks(self, specks: Mask | None) -> None:
        if specks is None and self._specks is None:
            return
        self._specks, self._weights = specks, self._rim_weights
        if specks is not None:
            self._weights = self._weights * ~specks * blur((~specks).astype(np.float32), self._sigmas[0]) ** 2
        for view in filter(None, (self._last, self._key)):
            view.filled = view.band = None

    def _fit_to_key(self, view: _View) -> None:
        """Corrects a view's motion against the key frame, or else the last view, and renews the key frame."""
        last = self._last
        assert last
        # Holes match themselves, so under specks the match falls with the distance on rigid tissue too.
        mismatch = _KEY_MISMATCH + (1 - self._clean_share) / 2
        keys = [(self._key, self._key_match - mismatch), (last, 0.0)]
        for key, least_match in keys[self._key is last :]:
            fit = fit_pose(self._band(view), self._band(key), key.motion.pose.inverse @ view.motion.pose)
            if fit.match > max(least_match, _LEAST_MATCH) and fit.overlap > LEAST_OVERLAP * self._clean_share:
                view.motion = replace(view.motion, pose=key.motion.pose @ fit.pose, match=fit.match)
                if key is last:
                    self._key, self._key_match = last, fit.match
                if fit.overlap > _KEY_OVERLAP * self._clean_share:
                    return
                break
        self._key = view

    @property
    def _clean_share(self) -> float:
        """The share of the field that is free of specks, by which they reduce any overlap."""
        return 1.0 if self._specks is None else float(self._weights.sum() / self._rim_weights.sum())

    def _filled(self, view: _View) -> Floats:
        """Returns a view's small picture without the specks."""
        if self._specks is None:
            return view.small
        if view.filled is None:
            view.filled = fill_holes(view.small, self._inside & ~self._specks)
        return view.filled

    def _band(self, view: _View) -> PyramidLevel:
        """Returns one scale of detail, without the shading that stays with the probe and the light."""
        if view.band is None:
            within = self._filled(view) * self._inside
            detail, shading = (
                blur(within, sigma) * share for sigma, share in zip(self._sigmas, self._shares, strict=True)
            )
            view.band = PyramidLevel(detail - shading, self._weights, self._step)
        return view.band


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
