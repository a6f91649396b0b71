"""Looking for a probe that has been plugged in again, without searching each frame of the wrong one."""

from dataclasses import dataclass

import numpy as np

from uncomb.models.arrays import Image, Indices
from uncomb.models.bundle.calibrated import CalibratedBundle
from uncomb.models.bundle.pose import BundlePose
from uncomb.models.bundle.readout import CoreReader, Shape, to_places
from uncomb.models.bundle.recognition import find_pattern, find_pose
from uncomb.models.errors import FrameMismatchError

LARGEST_RESCALE = 1.08
"""Within this factor, a first-order correction keeps the readings within 1%."""

_REMEMBERED_SPOTS = 400
_FEWEST_SPOTS = 100
"""Fewer spots with a full ring of neighbours may be noise or a scene's own detail."""
_STILL_PITCHES = 0.1
"""Spots that peak within this of their remembered places, on average, are the same spots."""
_FIRST_WAIT, _LONGEST_WAIT = 4, 256
"""In frames. A search may fail for want of light, so it is repeated, but ever more seldom."""
_OTHER_PROBE = (
    "The frame's cores are not the calibration's at any angle or place, so this is another probe, a mirror "
    "image or too faint to recognise: take a new flat and calibrate again."
)


@dataclass
class _Refusal:
    """Some spots of a frame that was searched in vain."""

    places: Indices
    message: str
    wait: int
    waited: int = 0


class PoseSearch:
    """Searches frames for one calibration's probe, and remembers the last bundle that was not it."""

    def __init__(self, bundle: CalibratedBundle, reader: CoreReader) -> None:
        self._bundle, self._reader = bundle, reader
        self._refusal: _Refusal | None = None

    def refuse_again(self, plane: Image) -> None:
        """Raises FrameMismatchError at once if (height, width) shows the bundle that was last refused."""
        refusal = self._refusal
        if refusal and refusal.waited < refusal.wait and self._shows(plane, refusal.places):
            refusal.waited += 1
            raise FrameMismatchError(refusal.message)

    def find(self, plane: Image) -> BundlePose | None:
        """Returns the probe's pose in (height, width), or None if that shows no bundle.

        Raises FrameMismatchError if it shows another.
        """
        seen = find_pattern(plane, self._bundle.pitch_px)
        if seen is None or seen.surrounded.sum() < _FEWEST_SPOTS:
            return None
        pose, message = find_pose(self._bundle, seen), _OTHER_PROBE
        if pose and 1 / LARGEST_RESCALE < pose.scale < LARGEST_RESCALE:
            self._refusal = None
            return pose
        if pose:
            message = (
                f"The probe's image is {pose.scale:.0%} of its size in the flat: "
                "restore the magnification, or take a new flat and calibrate again."
            )
        last, centres = self._refusal, seen.centres[seen.surrounded]
        again = last and self._shows(plane, last.places)
        wait = min(4 * last.wait, _LONGEST_WAIT) if last and again else _FIRST_WAIT
        self._refusal = _Refusal(to_places(centres[:: len(centres) // _REMEMBERED_SPOTS + 1]), message, wait)
        raise FrameMismatchError(message)

    def _shows(self, plane: Image, places: Indices) -> bool:
        shapes = self._reader.shapes(plane, places)
        bend = -float((shapes[Shape.DXX] + shapes[Shape.DYY]).sum()) / 2
        slope = float(np.hypot(shapes[Shape.DX], shapes[Shape.DY]).sum())
        # Neighbours and the scene's own slopes pull at each peak, the more so the softer the spots.
        return slope < 3 * _STILL_PITCHES * self._bundle.pitch_px * bend
