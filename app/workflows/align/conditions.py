"""What a USAF measurement depended on, so that its figures go when they no longer hold."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from uncomb.app.workflows.align.engine import AlignSnapshot
from uncomb.app.workflows.align.focus import Focus
from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle

_THUMBNAIL = (48, 48)
_SCENE_CHANGED = 0.2
"""The change of the thumbnail, over its contrast, that noise and focus do not reach."""
_FOCUS_CHANGED = 0.08  # Above a meter's noise, and under the 12% between two elements.


@dataclass(frozen=True, eq=False)
class TargetConditions:
    """The scene, the focus, the calibration and the method at one moment."""

    thumbnail: Image
    focus: Focus
    bundle: Bundle | None
    method: str | Path

    @classmethod
    def of(cls, snapshot: AlignSnapshot, method: str | Path) -> "TargetConditions":
        """Returns the conditions of a snapshot, under the session's method."""
        thumbnail = cv2.resize(snapshot.picture, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        focus = {meter: reading.sharpness for meter, reading in snapshot.focus.items()}
        return cls(np.asarray(thumbnail, np.float32), focus, snapshot.rig.bundle, method)

    def shows_same_scene(self, earlier: "TargetConditions") -> bool:
        """Returns whether the target lies where it did."""
        return bool(np.std(self.thumbnail - earlier.thumbnail) <= _SCENE_CHANGED * np.std(earlier.thumbnail))

    def change_since(self, earlier: "TargetConditions") -> str:
        """Returns what has changed, such as "The focus", or nothing."""
        if self.bundle is not earlier.bundle:
            return "The calibration"
        if self.method != earlier.method:
            return "The method"
        for meter, then in earlier.focus.items():
            if then and abs((self.focus.get(meter) or 0) - then) > _FOCUS_CHANGED * then:
                return "The focus"
        return "" if self.shows_same_scene(earlier) else "The picture"
