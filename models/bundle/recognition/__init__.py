"""Recognising a probe by its own pattern of cores, at any angle, place and scale, with a sample in view."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from uncomb.models.arrays import Image, require_image
from uncomb.models.bundle.bayer import without_mosaic
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import CoreReader
from uncomb.models.bundle.recognition.pattern import CorePattern
from uncomb.models.bundle.recognition.proof import PROVEN, is_same_probe, refine
from uncomb.models.bundle.recognition.proposals import propose
from uncomb.models.errors import FrameMismatchError

_FLIP = BundlePose(np.array([[1.0, 0, 0], [0, -1, 0]]))
_LIKELY_PITCH = 0.05
_patterns: "WeakKeyDictionary[CalibratedBundle, CorePattern]" = WeakKeyDictionary()


def recognise(bundle: CalibratedBundle, frame: Image, *, mirrored: bool = False) -> BundlePose | None:
    """Returns where the calibrated probe lies in a frame, or None if the frame cannot be proved to show it.

    Args:
        bundle: The calibration.
        frame: (height, width) or (height, width, 3), of any size and scale, with or without a sample.
        mirrored: Whether a mirror image counts too. A camera's setting can make one, but a re-plug cannot.
    """
    found = pick_bundle([bundle], frame, mirrored=mirrored)
    return found[1] if found else None


def pick_bundle(
    bundles: Sequence[CalibratedBundle], frame: Image, *, mirrored: bool = False
) -> tuple[int, BundlePose] | None:
    """Returns the index and pose of the first calibration that `recognise` finds in the frame, if any."""
    frame = np.asarray(frame)
    require_image(frame, "frame", FrameMismatchError)
    seen = find_pattern(without_mosaic(to_grey(frame)))
    for index, bundle in enumerate(bundles):
        if seen and (pose := find_pose(bundle, seen, mirrored=mirrored)):
            return index, pose
    return None


def match_bundles(
    first: CalibratedBundle, second: CalibratedBundle, *, mirrored: bool = False
) -> BundlePose | None:
    """Returns the pose from the first calibration's pixels to the second's, or None for two probes."""
    return find_pose(first, _pattern_of(second), mirrored=mirrored)


def find_pattern(grey: Image, likely_pitch_px: float | None = None) -> CorePattern | None:
    """Returns the spots of (height, width), or None if it shows no honeycomb.

    A likely pitch is taken if the honeycomb's is near it, as a sample makes that less exact.
    """
    grey = to_grey(grey)
    pitch_px = find_pitch(grey)
    if pitch_px and likely_pitch_px and abs(pitch_px / likely_pitch_px - 1) < _LIKELY_PITCH:
        pitch_px = likely_pitch_px
    if not pitch_px or not CoreReader(pitch_px).fits(grey.shape):
        return None
    return CorePattern.of_frame(grey, pitch_px)


def find_pose(bundle: CalibratedBundle, seen: CorePattern, *, mirrored: bool = False) -> BundlePose | None:
    """Returns the pose at which the calibration's cores are proved to be the spots of `seen`, if any."""
    known = _pattern_of(bundle)
    if seen.symmetry != known.symmetry or min(len(seen.inner_links), len(known.inner_links)) < PROVEN**2:
        return None
    for guess in propose(known, seen):
        fit = refine(known, seen, guess)
        if fit and is_same_probe(known, seen, fit):
            return BundlePose.from_complex(fit.factor, fit.offset).inverse()
    flipped = find_pose(bundle, seen.mirrored()) if mirrored else None
    return flipped.then(_FLIP) if flipped else None


def _pattern_of(bundle: CalibratedBundle) -> CorePattern:
    if bundle not in _patterns:
        _patterns[bundle] = CorePattern.of_bundle(bundle)
    return _patterns[bundle]
