"""The probe's shift and rotation over the tissue, from one restored picture to the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, Mask
from uncomb.models.registration.film import Film, Pair
from uncomb.models.registration.filters import blur, erode, shrink, shrink_mask
from uncomb.models.registration.rigid import Pose, PyramidLevel, enlarging, fit_pose, mean_pose
from uncomb.models.registration.specks import fill_holes, find_specks, stay_put
from uncomb.models.registration.thumbnails import LEAST_OVERLAP, TURNS_DEG, ThumbnailMatcher
from uncomb.models.registration.wide_search import WideSearch
from uncomb.models.runtime.backend import Array, Backend
from uncomb.models.runtime.jit import kernel
from uncomb.models.runtime.simd import load_scalar

_STEP_PITCHES = 0.75
"""The side of a pixel of the image that is matched against the key frame. A thumbnail's is twice that."""
_BAND_PITCHES = (0.6, 2.5)
"""Finer detail is aliased by the cores, and would pull the estimate toward their lattice."""
_LEAST_MATCH = 0.7
"""Below this correlation the tissue is not rigid, and the mean of its flow is the better estimate."""
_KEYS, _KEY_SPACING = 3, 0.14
"""A key frame is added after so many field widths, and is measured against this many before it."""
_KEY_MISMATCH = 0.03
"""A key frame is replaced when its match falls this far below what it was, as when the tissue deforms."""
_INTERVAL = 6
"""One picture in so many is looked at for dirt, and measured even if its step is known."""
_PAST_DIRT_PITCHES = 0.5
"""A mark that looks the same after the tissue has moved this far is not part of it."""
_HELD_BACK = 0.9
"""A film counts once the step that is measured through it is under this share of the tissue's."""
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


@dataclass(eq=False)
class _View:
    """A shrunk picture, its motion, and what has been made from it under the present dirt."""

    small: Array
    motion: Motion
    transmission: Floats
    """The film as it was known then. So the tissue that is smeared into it moves along with the rest."""
    filled: Array | None = None
    band: PyramidLevel | None = None


class MotionTracker:
    """Follows the flow from picture to picture, and then measures each against a key frame.

    So the error builds up with distance and not with time.
    """

    def __init__(self, mask: Mask, pitch_px: float, backend: Backend | None = None) -> None:
        """`mask` marks the pixels within the bundle, whose cores lie `pitch_px` apart.

        It computes on the CPU, or on the `backend`. Dirt and the search across a jump are always the CPU's.
        """
        self._backend = backend = backend or Backend()
        self._step = step = max(1, round(_STEP_PITCHES * pitch_px))
        self._sigmas = [sigma * pitch_px / step for sigma in _BAND_PITCHES]
        self._pitch_px, self._width_px = pitch_px, 2 * math.sqrt(mask.sum() / math.pi)
        self._inside = inside = shrink_mask(mask, step)
        self._middle = complex(mask.shape[1] - 1, mask.shape[0] - 1) / 2
        self._in_thumbnail = shrink_mask(inside, 2)
        self._shares = [
            backend.array(inside / blur(inside.astype(np.float32), sigma).clip(1e-3))
            for sigma in self._sigmas
        ]
        self._field, self._thumbnail_field = backend.array(inside), backend.array(self._in_thumbnail)
        # Near the rim the filters are lopsided, and shift what they show.
        depth = cv2.distanceTransform(erode(inside, 2).astype(np.uint8), cv2.DIST_L2, 3)
        self._rim_weights = np.asarray(np.minimum(depth / (2 * self._sigmas[1]), 1) ** 2, np.float32)
        self._matcher = ThumbnailMatcher(backend, self._in_thumbnail)
        self._wide_search = WideSearch(self._in_thumbnail)
        self._previous: _View
        self._measured: _View
        """The newest view that was fitted to a key frame."""
        self._keys: list[_View]
        self._rested: _View
        """The view with which the next is compared for specks."""
        self._last_learned: _View
        """The newest view that the film was learned from."""
        self.reset()

    def reset(self) -> None:
        """Makes the next picture start a new run, and forgets the dirt."""
        self._specks: Mask | None = None
        self._film, self.is_under_film = Film(self._inside), False
        """Whether an even film on the tip would hold the motion back, and is taken out of each picture."""
        self._weights, self._pictures = self._backend.array(self._rim_weights), 0
        self._clean_share = 1.0
        """The share of the field that is free of specks, by which they reduce any overlap."""
        nothing = self._backend.xp.zeros_like(self._field)
        self._last_learned = _View(nothing, Motion(Pose(), -1, False), self._film.transmission)
        self._start(self._last_learned)

    def follow(self, picture: Image) -> Motion:
        """Returns the motion of a restored picture, which is grey or colour and of the mask's shape."""
        view = self._new_view(picture)
        return self._settle(view, self._pictures > 1 and self._locate(view))

    def follow_step(self, picture: Image, step: Pose, match: float) -> Motion:
        """Does as `follow` for a picture whose step is known, and so needs to measure only a few of them.

        Args:
            picture: The next picture of a run.
            step: From its pixels to those of the one before. Under dirt it is not relied on.
            match: The correlation of the two.
        """
        view = self._new_view(picture)
        view.motion = self._previous.motion.after(step, match)
        if self._is_dirty:
            return self._settle(view, self._locate(view))
        if self._is_due:
            self._look_for_specks(view)
        elif self._distance_px(view.motion, self._keys[-1].motion) < _KEY_SPACING * self._width_px:
            self._previous = view
            return view.motion
        return self._settle(view, True)

    def follow_jump(self, picture: Image) -> Motion:
        """Does as `follow` for a picture whose flow from the one before was already sought in vain."""
        view = self._new_view(picture)
        if self._is_dirty:
            return self._settle(view, self._locate(view))
        return self._settle(
            view, self._pictures > 1 and (self._look_for_specks(view) or self._search_widely(view))
        )

    @property
    def specks(self) -> tuple[Mask, int] | None:
        """The marks that the tissue has moved past, if any, and the pixels to a side of their mask's cell."""
        return None if self._specks is None else (self._specks, self._step)

    @property
    def _is_dirty(self) -> bool:
        return self._specks is not None or self.is_under_film

    @property
    def _is_due(self) -> bool:
        """Whether this picture is looked at for dirt and drift. So is each at first, and after a change."""
        is_early = self._pictures < _INTERVAL or self._film.is_young or not self._previous.motion.tracked
        return is_early or self._pictures % _INTERVAL == 0

    def _new_view(self, picture: Image) -> _View:
        """Returns the next picture's view, with the motion of the last until its own is found."""
        self._pictures += 1
        kind = picture.dtype if picture.dtype in (np.uint8, np.uint16) else np.float32
        backend, pixels = self._backend, np.ascontiguousarray(np.atleast_3d(picture), kind)
        if backend.in_torch:
            small = self._step**2 * backend.shrink(backend.pixels(pixels).sum(axis=2), self._step)
        else:
            small = _sum_blocks(pixels, self._step)
        return _View(small, self._previous.motion, self._film.transmission)

    def _start(self, view: _View) -> None:
        self._previous = self._measured = view
        self._keys = [view]
        self._rested = view
        self._key_match = 0.0

    def _settle(self, view: _View, is_located: bool) -> Motion:
        """Measures a view that has been roughly located, or else starts a run with it."""
        if is_located:
            self._fit_to_key(view)
        if self._look_for_film(view, is_located):
            # The run so far was held back, and a mosaic has laid its pictures in the wrong places.
            is_located = False
        if is_located:
            self._previous = self._measured = view
        else:
            view.motion = Motion.first()
            self._start(view)
        return view.motion

    def _locate(self, view: _View) -> bool:
        """Sets a view's motion from the pictures alone. Returns False if it shows other tissue."""
        if self._is_due and not self.is_under_film and self._look_for_specks(view):
            return True
        previous = self._previous
        motion = self._flow_from(previous.motion, self._filled(previous), self._filled(view), TURNS_DEG)
        view.motion = motion or view.motion
        return bool(motion) or self._search_widely(view)

    def _flow_from(self, motion: Motion, old: Array, new: Array, turns: Sequence[float]) -> Motion | None:
        """Returns the motion of the `new` small picture, given that of the `old`, if the two match."""
        flow = self._matcher.match(
            self._backend.shrink(new, 2), self._backend.shrink(old, 2), turns_deg=turns
        )
        if flow is None:
            return None
        modes, scale = self._matcher.modes, 2.0 * self._step
        middle = (complex(*self._in_thumbnail.shape[::-1]) * scale - 1 - 1j) / 2
        trust = flow.trust * self._thumbnail_field
        step = modes.rigid_part(modes.field(flow.weights), trust, (scale, scale), middle)
        return motion.after(step, flow.match)

    def _search_widely(self, view: _View) -> bool:
        """Sets a view's motion across a jump. Returns False if it shows other tissue."""
        new, old = (self._backend.to_numpy(self._filled(each)) for each in (view, self._previous))
        found = self._wide_search.match(shrink(new, 2), shrink(old, 2))
        if found:
            (step, match), to_pixels = found, enlarging(2 * self._step)
            view.motion = self._previous.motion.after(to_pixels @ step @ to_pixels.inverse, match)
            self._measured = self._previous
        return bool(found)

    def _distance_px(self, first: Motion, second: Motion) -> float:
        return abs(first.pose(self._middle) - second.pose(self._middle))

    def _look_for_specks(self, view: _View) -> bool:
        """Updates the specks. Returns whether the tissue moved past some, and then sets the view's motion."""
        rested, self._rested = self._rested, view
        picture = self._backend.to_numpy(view.small)
        marks = find_specks(picture, self._backend.to_numpy(rested.small), self._inside)
        if marks is None:
            self._set_specks(None)
            return False
        clean = self._inside & ~marks
        filled = self._fill_holes(view, clean)
        # A fast probe has left the older view behind.
        for old in dict.fromkeys((rested, self._previous)):
            motion = self._flow_from(old.motion, self._fill_holes(old, clean), filled, ())
            if motion and self._distance_px(motion, old.motion) > _PAST_DIRT_PITCHES * self._pitch_px:
                if self._specks is None:
                    before, step = self._backend.to_numpy(old.small), self._small_step(motion, old.motion)
                    if not stay_put(marks, picture, before, step, self._inside):
                        return False
                    # What was measured since then was held back by them.
                    self._measured, self._keys = old, [old]
                self._set_specks(marks)
                view.motion = motion
                return True
            if motion:
                # A creeping probe is compared with the same picture until it has gone far enough.
                self._rested = old
                break
        if self._specks is not None:
            self._set_specks(self._specks & marks)
        return False

    def _small_step(self, new: Motion, old: Motion) -> Pose:
        """Returns the step from the pixels of a new small picture to those of an old one."""
        to_pixels = enlarging(self._step)
        return to_pixels.inverse @ old.pose.inverse @ new.pose @ to_pixels

    def _look_for_film(self, view: _View, is_located: bool) -> bool:
        """Updates the film, and returns whether it has just been found to hold the motion back."""
        if not (self._is_due or self.is_under_film):
            return False
        picture, last, is_found = self._backend.to_numpy(view.small), self._last_learned, False
        if self.is_under_film:
            if self._is_due and self._film.has_gone(picture):
                self._film, self.is_under_film = Film(self._inside), False
                self._forget_filled(view)
            elif is_located and self._distance_px(view.motion, last.motion) < self._pitch_px:
                # The mean of a resting probe's pictures would take up the tissue.
                return False
        elif self._specks is None and self._film.may_hold(picture):
            # A fast probe has left the older view behind.
            olds = dict.fromkeys((last, self._previous))
            self.is_under_film = is_found = any(self._is_held_back(view, old, is_located) for old in olds)
        self._film.learn(picture)
        self._last_learned = view
        if is_found:
            self._forget_filled(view)
        return is_found

    def _is_held_back(self, view: _View, old: _View, is_located: bool) -> bool:
        """Returns whether the tissue has moved further under a film than was measured through it."""
        now, before = self._without_film(view), self._without_film(old)
        motion = self._flow_from(old.motion, before, now, ())
        if motion is None:
            return False
        measured = view.motion if is_located and view.motion.run == old.motion.run else old.motion
        moved_px, seen_px = (self._distance_px(each, old.motion) for each in (motion, measured))
        if moved_px < _PAST_DIRT_PITCHES * self._pitch_px or seen_px > _HELD_BACK * moved_px:
            return False
        to_numpy = self._backend.to_numpy
        return self._film.fits_better(
            Pair(to_numpy(now), to_numpy(before), self._small_step(motion, old.motion)),
            Pair(to_numpy(view.small), to_numpy(old.small), self._small_step(measured, old.motion)),
        )

    def _without_film(self, view: _View) -> Array:
        return view.small / self._backend.array(view.transmission)

    def _forget_filled(self, *others: _View) -> None:
        for view in (self._previous, self._measured, *self._keys, *others):
            view.filled = view.band = None

    def _set_specks(self, specks: Mask | None) -> None:
        if specks is None and self._specks is None:
            return
        self._specks, weights = specks, self._rim_weights
        if specks is not None:
            weights = weights * ~specks * blur((~specks).astype(np.float32), self._sigmas[0]) ** 2
        self._weights = self._backend.array(weights)
        self._clean_share = 1.0 if specks is None else float(weights.sum() / self._rim_weights.sum())
        self._forget_filled()

    def _fit_to_key(self, view: _View) -> None:
        """Corrects a view's motion against the key frame, or else the last view, and renews the keys."""
        # Holes match themselves, so under specks the match falls with the distance on rigid tissue too.
        mismatch = _KEY_MISMATCH + (1 - self._clean_share) / 2
        key, last = self._keys[-1], self._measured
        motion = None if key is last else self._fitted(view, key, self._key_match - mismatch)
        if motion is None and (motion := self._fitted(view, last, 0)):
            self._key_match = motion.match
            if key is not last:
                self._keys = [key := last]
        if motion is None:
            self._keys = [view]
            return
        view.motion = motion
        if self._distance_px(motion, key.motion) > _KEY_SPACING * self._width_px:
            # Each key frame has its own noise and aliasing, so their mean drifts less than a chain of them.
            others = (self._fitted(view, older, motion.match - mismatch) for older in self._keys[:-1])
            poses = [each.pose for each in (motion, *others) if each]
            view.motion = replace(motion, pose=mean_pose(poses, self._middle))
            self._keys = [*self._keys, view][-_KEYS:]

    def _fitted(self, view: _View, key: _View, least_match: float) -> Motion | None:
        """Returns a view's motion as one rigid fit to another view gives it, or None if that is poor."""
        fit = fit_pose(self._band(view), self._band(key), key.motion.pose.inverse @ view.motion.pose)
        if fit.match > max(least_match, _LEAST_MATCH) and fit.overlap > LEAST_OVERLAP * self._clean_share:
            return replace(view.motion, pose=key.motion.pose @ fit.pose, match=fit.match)
        return None

    def _fill_holes(self, view: _View, clean: Mask) -> Array:
        return self._backend.array(fill_holes(self._backend.to_numpy(view.small), clean))

    def _filled(self, view: _View) -> Array:
        """Returns a view's small picture without the specks or the film."""
        if view.filled is None and self._specks is not None:
            view.filled = self._fill_holes(view, self._inside & ~self._specks)
        elif view.filled is None and self.is_under_film:
            view.filled = self._without_film(view)
        return view.small if view.filled is None else view.filled

    def _band(self, view: _View) -> PyramidLevel:
        """Returns one scale of detail, without the shading that stays with the probe and the light."""
        if view.band is None:
            within = self._filled(view) * self._field
            detail, shading = (
                self._backend.wide_blur(within, sigma) * share
                for sigma, share in zip(self._sigmas, self._shares, strict=True)
            )
            view.band = PyramidLevel(self._backend, detail - shading, self._weights, self._step)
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
