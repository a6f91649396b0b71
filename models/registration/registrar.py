"""Registers the GT camera's frame to the bundle's, or says why it cannot."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import linalg

from uncomb.models.arrays import Doubles, Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import UncombError
from uncomb.models.registration.filters import blur, enlargement, erode, slopes
from uncomb.models.registration.focus import edge_width_px
from uncomb.models.registration.geometry import (
    Registration,
    covered,
    invert,
    rim_of,
    scale_of,
    similarity,
    worst_gap_px,
)
from uncomb.models.registration.refine import MOTIONS, SIMILAR, motion_rows, refine
from uncomb.models.registration.refusal import CannotMeasureError, Reason
from uncomb.models.registration.search import find_keypoints, guess_similarities
from uncomb.models.registration.usaf.locate import find_target
from uncomb.models.registration.views import (
    MOST_CLIPPED,
    FbView,
    GtView,
    HoneycombFilter,
    blank_view,
    clipped_view,
)

SCALES = (0.47, 2.12)
"""What a cold start covers, times the nominal scale."""

NOMINAL_SCALES = (0.1, 10.0)

_LEAST_MATCH = 0.7  # The edges' correlation below which a fit is refused.
_SURE_MATCH = 0.93  # Above it, a tracked fit needs no search for rivals.
_PERFECT_MISFIT = 0.025
_LEAST_OVERLAP = 0.04  # Of the field. A smaller patch matches by chance.
_MOST_UNCERTAINTY_PX = 0.3  # Three standard errors stay within the pass limit.
_BLURRED_EDGE_PITCHES = 1.5
_SOFT_EDGE_PITCHES = 0.7
"""A view this soft still registers if the other is as soft, and takes the blame if they match poorly."""
_LARGEST_SEARCH_SIDE = 900  # It bounds SIFT's time on a large sensor.
_MATCH_SLACK = 0.02  # How far noise may lower a tracked match before a fresh search is worth its time.
_MOST_ANISOTROPY = 1.06  # Lenses give nearly a similarity, so more stretch marks a false fit.
_LEAST_WEAKEST_MATCH = 0.5  # Below it, some motion is pinned down by noise rather than by the scene.
_REFIT_BLUR_RATIO = 1.4  # A GT that needs this much more blur is fitted again with it.
_UNHARMED_MATCH, _UNHARMED_UNCERTAINTY_PX = 0.97, 0.09  # A fit this good has not suffered from clipping.
_LEAST_EDGE_ISOTROPY = 0.1  # The structure tensor's eigenvalue ratio below which edges are parallel.


@dataclass(frozen=True)
class _Hypothesis:
    fb_to_gt: Doubles
    match: float
    weakest_match: float
    """The match in the motion that the scene pins down least. Along parallel bars it is near zero."""
    worst_misfit: float
    """The worst patch's misfit. A bar target matches itself enlarged fourfold, but for two numerals."""

    def is_rivalled_by(self, other: "_Hypothesis") -> bool:
        return (
            1 - other.match < 1.5 * (1 - self.match) + 0.005 and other.worst_misfit < 2.5 * self.worst_misfit
        )


def check_nominal_scale(scale: float) -> float:
    low, high = NOMINAL_SCALES
    if not low <= scale <= high:
        raise UncombError(
            f"The nominal scale cannot be {scale:g}: give FB pixels a GT pixel, {low:g} to {high:g}."
        )
    return scale


class Registrar:
    """Registers GT frames to FB frames, for one thread at a time. It is slow to make, so keep it."""

    def __init__(self, bundle: Bundle | None, nominal_scale: float = 1.0) -> None:
        """Prepares to register frames of one probe.

        Args:
            bundle: The calibration. Without one the honeycomb is only blurred away, which is less exact.
            nominal_scale: The FB pixels to one GT pixel, as the rig was designed, from 0.1 to 10.
        """
        self.nominal_scale = check_nominal_scale(nominal_scale)
        self.decomb = HoneycombFilter(bundle)

    def register(
        self,
        fb: Image | FbView,
        gt: Image,
        previous: Registration | None = None,
        *,
        guess: Doubles | None = None,
    ) -> Registration:
        """Returns where a GT frame lies on an FB frame.

        Raises CannotMeasureError, or FrameMismatchError if the calibration does not fit the frame.

        Args:
            fb: A raw frame as (height, width) or (height, width, 3), or its view from `decomb`.
            gt: The same scene from the GT camera, of any size and brightness.
            previous: An earlier result. It saves time, but a fresh search follows if it no longer fits.
            guess: A 2 x 3 matrix from GT to FB pixels, which does the same when there is no `previous`.
        """
        view, truth = fb if isinstance(fb, FbView) else self.decomb(fb), GtView(gt)
        if view.dark or not view.field.small_mask.any():
            raise blank_view("FB")
        pair = _ViewPair(view, truth)
        start, expected = (
            (previous.matrix, previous.match - _MATCH_SLACK) if previous else (guess, _SURE_MATCH)
        )
        tracked = None if start is None else pair.check(invert(start))
        if tracked and tracked.match >= max(_LEAST_MATCH, min(_SURE_MATCH, expected)):
            return pair.finish(tracked)
        return pair.finish(pair.search(self.nominal_scale, tracked))


class _ViewPair:
    def __init__(self, fb: FbView, gt: GtView) -> None:
        self._fb, self._gt, self._field = fb, gt, fb.field
        self._rim = rim_of(fb.field.circle, fb.field.shape)
        self._levels = fb.smoothed(3, stride=3), fb.smoothed(1, stride=2)
        self._slopes = slopes(blur(fb.small, 1, fb.field.small_mask))

    def search(self, nominal_scale: float, tracked: _Hypothesis | None) -> _Hypothesis:
        step = max(1, round(self._field.grain_px / 2))
        gt_step = max(1, round(step / nominal_scale), -(-max(self._gt.shape) // _LARGEST_SEARCH_SIDE))
        in_gt = find_keypoints(self._gt.image, None, min(gt_step, min(self._gt.shape) // 16), most=3000)
        in_fb = find_keypoints(self._fb.image, self._field.mask, step, most=1200)

        low, high = (nominal_scale * each for each in SCALES)
        guesses = guess_similarities(in_gt, in_fb, (low, high))
        guesses = [guess for guess in guesses if low < scale_of(guess.matrix) < high]
        likely = [guess for guess in guesses[:8] if guess.votes >= guesses[0].votes / 5]
        candidates = list(filter(None, [tracked, *(self.check(invert(guess.matrix)) for guess in likely)]))
        best = self._choose(candidates, nominal_scale)
        if best.worst_misfit < _PERFECT_MISFIT:
            return best
        # The keypoints may have found only a look-alike, or the true scale may lie outside their range.
        for other in self._rescaled_fits(best):
            if low < (scale := 1 / scale_of(other.fb_to_gt)) < high:
                candidates.append(other)
            elif other.match > best.match and not other.is_rivalled_by(best):
                raise CannotMeasureError(
                    Reason.AMBIGUOUS,
                    f"the target fits best at a scale of {scale:.2f}, far from the nominal scale. "
                    "Set that, or clean the target.",
                )
        return self._choose(candidates, nominal_scale)

    def _rescaled_fits(self, candidate: _Hypothesis) -> list[_Hypothesis]:
        """Returns the fits at a quarter and at four times the size, if the scene is a USAF target."""
        try:
            origin = find_target(self._fb.image, self._field.mask).origin
        except CannotMeasureError:
            return []
        centre = np.array([origin.real, origin.imag])
        resized = (candidate.fb_to_gt @ similarity(centre, centre, scale=scale) for scale in (0.25, 4))
        return list(filter(None, map(self.check, resized)))

    def check(self, fb_to_gt: Doubles) -> _Hypothesis | None:
        """Refines a guess on the small pictures, and scores it."""
        for samples, motions in zip(self._levels, (SIMILAR, MOTIONS), strict=True):
            fit = refine(
                samples,
                self._gt,
                fb_to_gt,
                self._field.circle,
                motions=motions,
                tolerance_px=samples.sigma_px / 20,
            )
            # A small overlap may hold too few of the coarsest samples, and still be right.
            fb_to_gt = fit.fb_to_gt if fit else fb_to_gt
        if fit is None:
            return None
        longest, shortest = np.linalg.svd(fb_to_gt[:2, :2], compute_uv=False)
        return self._score(fb_to_gt) if longest < _MOST_ANISOTROPY * shortest else None

    def _choose(self, candidates: list[_Hypothesis], nominal_scale: float) -> _Hypothesis:
        best = max(candidates, key=lambda candidate: candidate.match, default=None)
        if best is None or best.match < _LEAST_MATCH:
            raise self._why_no_match(nominal_scale)
        for rival in candidates:
            apart = worst_gap_px(invert(rival.fb_to_gt), invert(best.fb_to_gt), self._rim)
            if apart > 2 * self._field.grain_px and best.is_rivalled_by(rival):
                raise _ambiguous("the pattern fits in more than one place")
        return best

    def finish(self, candidate: _Hypothesis) -> Registration:
        # Fine texture can pass for noise, but two views that match are not blank.
        fb_width, gt_width = self._edge_widths(1 / scale_of(candidate.fb_to_gt))
        if fb_width and gt_width:
            _refuse_blurred(fb_width, gt_width, matches_poorly=candidate.match < _SURE_MATCH)
        if candidate.weakest_match < _LEAST_WEAKEST_MATCH:
            raise _ambiguous("the pattern could slide or turn and look the same")
        samples, fb_to_gt = self._fb.finest, candidate.fb_to_gt
        for _ in range(3):
            fit = refine(samples, self._gt, fb_to_gt, self._field.circle, motions=MOTIONS, tolerance_px=0.03)
            if fit is None:
                raise _ambiguous("the two views share too little")
            if fit.sigma_px < _REFIT_BLUR_RATIO * samples.sigma_px:
                break
            samples, fb_to_gt = replace(samples, sigma_px=fit.sigma_px), fit.fb_to_gt
        assert fit is not None
        fb_to_gt, uncertainty = fit.finalise(self._rim)
        # A drawn target may sit at full scale unharmed, so clipping counts only where the fit shows its harm.
        if self._gt.clipped > MOST_CLIPPED and (
            candidate.match < _UNHARMED_MATCH or uncertainty > _UNHARMED_UNCERTAINTY_PX
        ):
            raise clipped_view("GT")
        if not uncertainty < _MOST_UNCERTAINTY_PX:
            raise _ambiguous("the shared detail is too sparse or faint to fix the whole field")
        (a, b, c), (d, e, f) = invert(fb_to_gt)[:2].tolist()
        return Registration(
            gt_to_fb=((a, b, c), (d, e, f)),
            fb_shape=self._field.shape,
            gt_shape=self._gt.shape,
            field=self._field.circle,
            match=candidate.match,
            uncertainty_px=uncertainty,
            residual_px=max(fit.residual_px(), uncertainty),
        )

    def _edge_widths(self, scale: float) -> tuple[float | None, float | None]:
        """Returns the FB's and the GT's edge widths in grains, with the GT at `scale`.

        A blank view has None.
        """
        grain, fb_width = self._field.grain_px, self._fb.edge_width_px
        step = int(np.clip(round(grain / scale), 1, min(self._gt.shape) // 32))
        gt_width = edge_width_px(self._gt.image, step=step)
        return fb_width and fb_width / grain, gt_width and gt_width * scale / grain

    def _why_no_match(self, scale: float) -> CannotMeasureError:
        fb_width, gt_width = self._edge_widths(scale)
        if fb_width is None:
            return blank_view("FB")
        if gt_width is not None:
            _refuse_blurred(fb_width, gt_width, matches_poorly=True)
        if self._gt.clipped > MOST_CLIPPED:
            return clipped_view("GT")
        if gt_width is None:
            return blank_view("GT")
        weakest, strongest = np.linalg.eigvalsh(
            np.cov([each[self._field.small_mask] for each in self._slopes])
        )
        if weakest < _LEAST_EDGE_ISOTROPY * strongest:
            return _ambiguous("every edge in view runs the same way")
        return CannotMeasureError(
            Reason.NO_MATCH, "the two views do not match. Bring the same part of the target into both."
        )

    def _score(self, fb_to_gt: Doubles) -> _Hypothesis | None:
        field = self._field
        image, onto_image = self._gt.blurred(self._levels[1].sigma_px * scale_of(fb_to_gt))
        onto_small = invert(onto_image @ fb_to_gt @ enlargement(field.step))
        shape = field.small_mask.shape
        shared = erode(field.small_mask & covered(image.shape, onto_small, shape), 2)
        if np.count_nonzero(shared) < _LEAST_OVERLAP * np.count_nonzero(field.small_mask):
            return None
        warped = np.asarray(cv2.warpAffine(image, onto_small[:2], shape[::-1]), np.float32)
        y, x = (index.astype(np.float32) for index in np.nonzero(shared))
        x, y = (x - x.mean()) / shape[1], (y - y.mean()) / shape[1]
        rows = []
        for across, down in (self._slopes, slopes(warped)):
            motions = np.array(motion_rows(across[shared], down[shared], x, y)[:SIMILAR])
            rows.append(motions / (np.linalg.norm(motions[:2]) + np.float32(1e-20)))
        # The cameras' noise is independent, so only the scene counts towards the product of the two.
        common = (rows[0] @ rows[1].T).astype(np.float64)
        total = (rows[0] @ rows[0].T + rows[1] @ rows[1].T).astype(np.float64) + 1e-9 * np.eye(SIMILAR)
        weakest = linalg.eigvalsh(common + common.T, total)[0]
        misfit, edges = np.zeros((2, *shape), np.float32)
        misfit[shared] = ((rows[0][:2] - rows[1][:2]) ** 2).sum(axis=0)
        edges[shared] = (rows[0][:2] ** 2).sum(axis=0)
        worst = float(blur(misfit, 2).max() / blur(edges, 2).max())
        return _Hypothesis(fb_to_gt, float(np.trace(common[:2, :2])), float(weakest), worst)


def _refuse_blurred(fb_width: float, gt_width: float, *, matches_poorly: bool) -> None:
    sharper, softer = sorted((fb_width, gt_width))
    if softer > _BLURRED_EDGE_PITCHES or (matches_poorly and softer > max(_SOFT_EDGE_PITCHES, 1.5 * sharper)):
        advice = (
            "the FB view is blurred. Focus the scene on the bundle's input."
            if fb_width > gt_width
            else "the GT view is blurred. Focus the GT camera."
        )
        raise CannotMeasureError(Reason.BLURRED, advice)


def _ambiguous(cause: str) -> CannotMeasureError:
    return CannotMeasureError(Reason.AMBIGUOUS, f"{cause}. Bring more varied detail into both views.")
