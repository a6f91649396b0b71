"""What motion says of the gains: two cores that saw the same tissue differ only by their gains.

All values here are natural logarithms. Dense flow pairs each core with the place where another frame saw
its tissue. Where nothing moved, or the flow does not explain the change, nothing is learned.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse

from uncomb.models.arrays import Doubles, Floats, Image

_POINTS_PER_PITCH = 1.6
_SPLAT_SIGMA = 0.42 * _POINTS_PER_PITCH
"""In points: the narrowest blur that leaves no holes between the cores."""
_MARGIN, _LEAST_SIDE = 4, 64
"""In points. The flow's pyramid needs a picture of some size."""
_LAGS = (1, 3, 7)
"""Near frames overlap and match best, and far ones tie distant cores together."""
_MOST_PAIRS = 48
_FLOW_SIGMA, _SHADING_SIGMA, _JUDGING_SIDE = 0.8, 6.0, 11
"""In points: the band of detail that is tracked, and the window in which a flow is judged."""
_LEAST_TRAVEL = 0.7 * _POINTS_PER_PITCH
"""In points. After a shorter step a core is mostly compared with itself."""
_EXPLAINED = 0.6
"""A flow is trusted where it leaves less than this share of the squared difference between two frames."""
_PROBE_MOVED = 0.55
"""If the flow holds over more of the field than this, the probe has moved and not just something in view."""
_FILLING_SIDE = 31
"""In points: the window from which a missing flow is filled in, and in which a still patch is sought."""
_SOME_DETAIL, _STILL_PATCH = 0.3, 0.5
"""A patch is a still scene if this share of the moving part's detail covers this much of that window."""
_PRIOR_DEVIATION = 0.04
"""How far the gains from one view are usually off."""
_LEAST_DEVIATION = 0.01
"""No comparison of two cores is taken to be more exact than this."""
_ROUNDS, _SWEEPS = 2, 8
"""The flow is found again once the gains' pattern, which holds it back, is mostly gone."""
_ROW = 1024
"""OpenCV limits the sides of a map, so the cores' places are laid out in rows of this length."""


def _look_up(picture: Image, places: Floats, interpolation: int = cv2.INTER_LINEAR) -> Floats:
    """Returns the picture's values at `places`, which are (rows, columns, 2) as (x, y)."""
    values = cv2.remap(picture, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, np.float32)


class _CorePicture:
    """Turns one value a core into a small picture, and reads pictures at any place."""

    def __init__(self, centres: Doubles, pitch_px: float) -> None:
        places = (centres - centres.min(axis=0)) * _POINTS_PER_PITCH / pitch_px + _MARGIN
        width, height = np.maximum(places.max(axis=0).astype(int) + _MARGIN + 2, _LEAST_SIDE)
        self.shape, self.places = (int(height), int(width)), places.astype(np.float32)
        whole = places.astype(int)
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
        shares = np.abs(1 - corners[:, None] - (places - whole)).prod(axis=2).astype(np.float32)
        points = (whole + corners[:, None]) @ [1, width]
        cores = np.tile(np.arange(len(centres)), 4)
        self._splat = sparse.csc_array(
            (shares.ravel(), (points.ravel(), cores)), (height * width, len(whole))
        )
        density = self._spread(np.ones(len(centres), np.float32))
        self._scale = 1 / np.maximum(density, 1e-4)
        filled = cv2.blur(density, (3, 3)) > 0.5 / _POINTS_PER_PITCH**2
        self.inside = np.asarray(cv2.erode(filled.astype(np.float32), np.ones((3, 3), np.uint8)), np.float32)

    def smooth(self, values: Floats) -> Floats:
        """Returns a weighted mean of the nearest cores at each point."""
        return np.asarray(self._spread(values) * self._scale, np.float32)

    def sharp(self, values: Floats) -> Floats:
        """Returns a picture that nearly passes through the values."""
        corrected = values.copy()
        for _ in range(2):
            corrected += values - self.read(self.smooth(corrected), self.places)
        return self.smooth(corrected)

    @staticmethod
    def read(picture: Image, places: Floats, interpolation: int = cv2.INTER_LINEAR) -> Floats:
        """Returns the picture's values at `places`, which are (count, 2) in points."""
        padded = np.zeros((-(-len(places) // _ROW) * _ROW, 2), np.float32)
        padded[: len(places)] = places
        values = _look_up(picture, padded.reshape(-1, _ROW, 2), interpolation)
        return np.asarray(values.reshape(-1, *picture.shape[2:])[: len(places)], np.float32)

    def _spread(self, values: Floats) -> Floats:
        return np.asarray(cv2.GaussianBlur((self._splat @ values).reshape(self.shape), (5, 5), _SPLAT_SIGMA))


@dataclass(frozen=True, eq=False)
class _Comparison:
    """One frame's cores beside what another frame saw of the same tissue."""

    frame: int
    places: Floats
    """(cores, 2): where the other frame saw each core's tissue."""
    differences: Floats
    weights: Floats
    """One over each difference's variance, and zero where it says nothing."""


class _FlowFinder:
    """Finds how the tissue moved between two frames, and where that can be trusted."""

    def __init__(self, pictures: list[Floats], inside: Floats) -> None:
        self._inside = inside
        share = inside / np.maximum(cv2.GaussianBlur(inside, (0, 0), _SHADING_SIGMA), 1e-3)
        self._details = [
            cv2.GaussianBlur(picture, (0, 0), _FLOW_SIGMA) * inside
            - cv2.GaussianBlur(picture * inside, (0, 0), _SHADING_SIGMA) * share
            for picture in pictures
        ]
        scale = 40 / max(float(np.median([each[inside > 0].std() for each in self._details])), 1e-6)
        self._bytes = [np.clip(128 + scale * each, 0, 255).astype(np.uint8) for each in self._details]
        self._padded = tuple(cv2.getOptimalDFTSize(int(0.75 * side)) for side in inside.shape)
        self._spectra = [self._spectrum(each) for each in self._details]
        self._grid = np.dstack(list(np.indices(inside.shape, np.float32)[::-1]))
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._dis.setFinestScale(1)

    def both_ways(self, first: int, second: int) -> tuple[Floats, Floats]:
        """Returns the flow from the first frame to the second and back, each as (height, width, 2)."""
        shift = self._whole_shift(first, second)
        move = np.c_[np.eye(2), shift]
        moved = cv2.warpAffine(
            self._bytes[second],
            move,
            self._inside.shape[::-1],
            flags=cv2.WARP_INVERSE_MAP,
            borderValue=(128,),
        )
        forward = self._dis.calc(self._bytes[first], moved, None) + shift  # type: ignore[call-overload]
        backward = -_look_up(forward, self._grid - shift)
        return forward, -_look_up(forward, self._grid + backward)

    def judge(self, frame: int, other: int, flow: Floats) -> tuple[Floats, Floats]:
        """Returns the flow, mended, and a picture that is 1 where it is long enough and can be trusted."""
        own, theirs, window = self._details[frame], self._details[other], (_JUDGING_SIDE, _JUDGING_SIDE)
        places = self._grid + flow
        shared = self._inside * (_look_up(self._inside, places) > 0.99)
        moved = _look_up(theirs, places)
        left, before = (cv2.blur(shared * (own - each) ** 2, window) for each in (moved, theirs))
        travelled = cv2.magnitude(flow[..., 0], flow[..., 1]) > _LEAST_TRAVEL
        trust = np.asarray(shared * (travelled & (left < _EXPLAINED * before)), np.float32)
        if trust.sum() <= _PROBE_MOVED * shared.sum():
            return flow, trust
        # The probe itself has moved, and so also where the field is empty or dirt holds the flow back.
        sure = cv2.erode(trust, np.ones((3, 3), np.uint8))
        usual = np.array(cv2.mean(flow, trust.astype(np.uint8))[:2], np.float32)
        window = (_FILLING_SIDE, _FILLING_SIDE)
        nearby = cv2.blur((flow - usual) * sure[..., None], window) / (
            cv2.blur(sure, window)[..., None] + 0.02
        )
        # A wide patch of detail that stands still is a scene all the same.
        detail = cv2.blur(own * own, (_JUDGING_SIDE, _JUDGING_SIDE))
        is_still = (detail > _SOME_DETAIL * cv2.mean(detail, trust.astype(np.uint8))[0]) & (trust == 0)
        is_scene = cv2.blur(np.asarray(is_still * self._inside, np.float32), window) > _STILL_PATCH
        is_scene = cv2.dilate(is_scene.astype(np.uint8), np.ones(window, np.uint8)) > 0
        flow = np.where(sure[..., None] > 0, flow, (usual + nearby) * ~is_scene[..., None])
        return flow, np.asarray(self._inside * (cv2.magnitude(flow[..., 0], flow[..., 1]) > _LEAST_TRAVEL))

    def _spectrum(self, detail: Floats) -> Floats:
        small, padded = cv2.pyrDown(detail), np.zeros(self._padded, np.float32)
        padded[: small.shape[0], : small.shape[1]] = np.sign(small) * np.sqrt(np.abs(small))
        return np.asarray(cv2.dft(padded), np.float32)

    def _whole_shift(self, first: int, second: int) -> Floats:
        product = cv2.mulSpectrums(self._spectra[second], self._spectra[first], 0, conjB=True)
        peak = np.array(cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))[3])
        sides = np.array(self._padded[::-1])
        return np.asarray(2 * ((peak + sides // 2) % sides - sides // 2), np.float32)


def gains_from_motion(
    logs: Floats, variances: Floats, centres: Doubles, pitch_px: float
) -> tuple[Floats, Floats]:
    """Returns what is left of the log gains, and the share of each estimate that rests on motion.

    Args:
        logs: (frames, cores): the log values of frames in their order, with the gains so far taken out.
        variances: (frames, cores): the variance that noise gives each of them.
        centres: (cores, 2), as (x, y) in pixels.
        pitch_px: The distance between cores.
    """
    gains, share = np.zeros((2, len(centres)), np.float32)
    pairs = [(first, first + lag) for lag in _LAGS for first in range(len(logs) - lag)]
    if not pairs:
        return gains, share
    if len(pairs) > _MOST_PAIRS:
        pairs = [pairs[index] for index in np.linspace(0, len(pairs) - 1, _MOST_PAIRS).astype(int)]
    picture = _CorePicture(centres, pitch_px)
    for rounds_left in reversed(range(_ROUNDS)):
        comparisons = _compare(logs - gains, variances, pairs[:: 1 + 2 * rounds_left], picture)
        change, share = _solve(comparisons, -gains, picture)
        gains = gains + change
    return gains, share


def _compare(
    logs: Floats, variances: Floats, pairs: list[tuple[int, int]], picture: _CorePicture
) -> list[_Comparison]:
    pictures = [picture.sharp(each) for each in logs]
    finder, comparisons = _FlowFinder(pictures, picture.inside), []
    for pair in pairs:
        for (frame, other), found in zip((pair, pair[::-1]), finder.both_ways(*pair), strict=True):
            flow, trust = finder.judge(frame, other, found)
            # Cores at the rim lie just outside the part that is judged.
            trust = np.asarray(cv2.dilate(trust, np.ones((3, 3), np.uint8)), np.float32)
            places = picture.places + picture.read(flow, picture.places)
            trusted = picture.read(trust, picture.places) * picture.read(picture.inside, places)
            if not trusted.any():
                continue
            differences = logs[frame] - picture.read(pictures[other], places, cv2.INTER_CUBIC)
            # The light may have changed between the two frames.
            differences -= np.average(differences, weights=trusted / (variances[frame] + _PRIOR_DEVIATION**2))
            squares = cv2.blur(picture.smooth(differences**2 * trusted), (5, 5))
            variance = np.maximum(picture.read(squares, picture.places), variances[frame])
            weights = trusted / (variance + _LEAST_DEVIATION**2)
            comparisons.append(_Comparison(frame, places, differences, weights))
    return comparisons


def _solve(comparisons: list[_Comparison], prior: Floats, picture: _CorePicture) -> tuple[Floats, Floats]:
    """Returns the weighted least-squares gains by Jacobi sweeps, and the comparisons' share of the weight."""
    if not comparisons:
        return prior, np.zeros_like(prior)
    # A frame's own aliasing and noise are in each of its comparisons, so more of them count for less each.
    counts = np.bincount([each.frame for each in comparisons]).astype(np.float32)
    weights = np.stack([each.weights / np.sqrt(counts[each.frame]) for each in comparisons])
    places = np.concatenate([each.places for each in comparisons])
    evidence = weights.sum(axis=0) + np.float32(1e-3)
    fixed = np.einsum("pc,pc->c", weights, np.stack([each.differences for each in comparisons]))
    # The prior gives way where the comparisons contradict it beyond their own error, as under dust.
    excess = np.maximum((fixed / evidence - prior) ** 2 - 1 / evidence, 0)
    prior_weights = 1 / (_PRIOR_DEVIATION**2 + picture.read(picture.smooth(excess), picture.places))
    total, fixed = evidence + prior_weights, fixed + prior * prior_weights
    gains = fixed / total
    for _ in range(_SWEEPS):
        theirs = picture.read(picture.sharp(gains), places).reshape(weights.shape)
        gains += np.float32(0.8) * ((fixed + np.einsum("pc,pc->c", weights, theirs)) / total - gains)
    return gains, np.asarray(weights.sum(axis=0) / total, np.float32)
