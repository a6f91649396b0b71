"""Telling the cores of a regular lattice apart. It looks the same one core along, but for its flaws."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from uncomb.models.arrays import Doubles, Floats, Image, Indices
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.cores import within_frame
from uncomb.models.bundle.flat_checks import robust_deviation
from uncomb.models.bundle.neighbours import contrast, is_proven, links_between, packing_symmetry
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import SUBPIXELS, CoreReader, Shape, nearest_pixels, to_places
from uncomb.models.bundle.ripple import Ripple

_MOST = 400
"""Landmarks of each kind: enough to outvote a scene's own detail."""
_FAINT_PATTERN, _LOST_PATTERN = 0.1, 0.6
"""The share of the gains' pattern whose presence proves a match, and that whose absence proves a mismatch."""
_REGULAR_ORDER = 0.3
"""The orientational order parameter above which a packing may fit itself one core along."""
_CLIPPED_SHARE = 0.1
"""If more landmarks than this share the highest value, clipping has hidden their flaws."""


class Landmarks(Protocol):
    def agree(self, plane: Image, reader: CoreReader, shift: Indices, black: float, scale: float) -> bool:
        """Returns whether the frame, moved by `shift` in 1/32 px, has the flat's flaws or cannot show them.

        `black` is the frame's black level, and `scale` the number of its counts to one of the flat's.
        """

    def moved(self, pose: BundlePose, bundle: CalibratedBundle) -> "Landmarks":
        """Returns those that the pose keeps on the calibration's sensor, at their new places."""


def find_landmarks(bundle: CalibratedBundle) -> list[Landmarks]:
    """Returns the kinds of flaw that stand above the flat's noise. An irregular packing needs none."""
    pairs = bundle.pairs
    symmetry, links = packing_symmetry(bundle.centres, pairs), links_between(bundle.centres, pairs[::3])
    if np.abs(np.exp(1j * symmetry * np.angle(links)).mean()) < _REGULAR_ORDER:
        return []
    # Cores at the rim or beside a dead one are less surely placed, and may be no cores at all.
    surrounded = np.bincount(pairs.ravel(), minlength=bundle.cores) == symmetry
    inner_pairs = pairs[surrounded[pairs].all(axis=1)]
    if not len(inner_pairs):
        return []
    found = _UnequalGains.find(bundle, inner_pairs), _StrayCores.find(bundle, pairs, surrounded)
    return [landmarks for landmarks in found if landmarks is not None]


@dataclass(frozen=True)
class _UnequalGains:
    """The neighbours that differ most in gain."""

    places: Indices
    contrast: Floats
    faintest: float

    @classmethod
    def find(cls, bundle: CalibratedBundle, pairs: Indices) -> "_UnequalGains | None":
        readings = bundle.lit_readings.mean(axis=0)
        typical = float(np.median(readings))
        steps = np.abs(np.diff(readings[pairs]))[:, 0]
        chosen = np.argsort(-np.abs(contrast(readings[pairs])))[:_MOST]
        # The ripple looks like gains, but changes with a drift.
        noise = max(np.hypot(bundle.flat_noise, 0.005 * typical), Ripple(bundle).deviation * typical)
        spread = robust_deviation(steps) / np.sqrt(2)
        if np.median(steps[chosen]) >= 8 * noise:
            lasting = 1.0
        elif bundle.flat_leak > 0.7 * bundle.flat_noise and spread > 1.5 * noise:
            # Hard-edged spots pass for more noise than there is, so less margin is needed.
            lasting = float(1 - (noise / spread) ** 2)
        else:
            return None
        pairs = pairs[chosen]
        places = to_places(bundle.centres[pairs.ravel()])
        return cls(places, lasting * contrast(readings[pairs]), 0.01 * typical)

    def moved(self, pose: BundlePose, bundle: CalibratedBundle) -> "_UnequalGains":
        centres = pose.apply(self.places / SUBPIXELS)
        kept = within_frame(centres, bundle.shape, bundle.pitch_px).reshape(-1, 2).all(axis=1)
        return replace(self, places=to_places(centres[kept.repeat(2)]), contrast=self.contrast[kept])

    def agree(self, plane: Image, reader: CoreReader, shift: Indices, black: float, scale: float) -> bool:
        places = self.places + shift
        if _are_clipped(plane, places):
            return True
        shapes = reader.shapes(plane, places)
        faintest = scale * self.faintest
        values = np.maximum(shapes[Shape.VALUE] - black, 1e-3 * faintest).reshape(-1, 2)
        # Dark cores say nothing of their gains.
        heights = reader.sigma_px**2 * _bends(shapes).reshape(-1, 2).mean(axis=1)
        lit = heights > 3 * reader.noise_gain * robust_deviation(shapes[Shape.NOISE]) + faintest
        if not lit.any():
            return True
        weights = np.minimum(heights, np.quantile(heights[lit], 0.9)) * lit * self.contrast
        seen, whole = contrast(values), weights @ self.contrast
        # Blur and an unknown offset weaken the flat's pattern of gains, but other cores show none of it.
        if is_proven(weights * seen, _FAINT_PATTERN * whole):
            return True
        return not is_proven(weights * (self.contrast - seen), _LOST_PATTERN * whole)


@dataclass(frozen=True)
class _StrayCores:
    """The cores that lie furthest from the middle of their neighbours."""

    places: Indices
    strays_px: Doubles

    @classmethod
    def find(cls, bundle: CalibratedBundle, pairs: Indices, surrounded: Image) -> "_StrayCores | None":
        centres, middles = bundle.centres, np.zeros_like(bundle.centres)
        np.add.at(middles, pairs.ravel(), centres[pairs[:, ::-1].ravel()] / packing_symmetry(centres, pairs))
        centres, strays = centres[surrounded], (centres - middles)[surrounded]
        chosen = np.argsort(-np.hypot(*strays.T))[: min(_MOST, len(strays) // 4 + 1)]
        typical = float(np.median(bundle.lit_readings.mean(axis=0)))
        height = max(float(bundle.peak.mean()) - bundle.black - typical, 0.05 * typical)
        # Noise and the pixel grid misplace cores too, but differently in each frame.
        misplaced_px = max(0.3, bundle.pitch_px * max(0.06, 3 * bundle.flat_noise / height))
        if np.median(np.hypot(*strays[chosen].T)) < misplaced_px:
            return None
        return cls(to_places(centres[chosen]), strays[chosen])

    def moved(self, pose: BundlePose, bundle: CalibratedBundle) -> "_StrayCores":
        centres = pose.apply(self.places / SUBPIXELS)
        kept = within_frame(centres, bundle.shape, bundle.pitch_px)
        return _StrayCores(to_places(centres[kept]), self.strays_px[kept] @ pose.matrix[:, :2].T)

    def agree(self, plane: Image, reader: CoreReader, shift: Indices, black: float, scale: float) -> bool:
        places = self.places + shift
        if _are_clipped(plane, places):
            return True
        shapes = reader.shapes(plane, places)
        # Another core would peak back toward the middle, by the whole stray on average.
        back = -(shapes[[Shape.DX, Shape.DY]].T * self.strays_px).sum(axis=1)
        whole = _bends(shapes) / 2 @ (self.strays_px**2).sum(axis=1)
        return not is_proven(back, 0.5 * whole)


def _bends(shapes: Floats) -> Floats:
    return np.asarray(np.maximum(-shapes[Shape.DXX] - shapes[Shape.DYY], 0))


def _are_clipped(plane: Image, places: Indices) -> bool:
    pixels = plane.take(nearest_pixels(places, plane.shape[1]), mode="clip")
    return not len(pixels) or bool((pixels == pixels.max()).mean() > _CLIPPED_SHARE)
