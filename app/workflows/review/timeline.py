"""Which frames of a clip are steady and sharp, and which carry warnings.

Frames are judged with no network and no fusion, so that only what the cores measured counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from uncomb.app.storage.clip.reader import Clip
from uncomb.app.storage.clip.records import ClipError
from uncomb.app.workflows.review.player import Player, Treatment
from uncomb.models.arrays import Doubles, Image, Mask
from uncomb.models.restoration.registry import UNENHANCED_METHOD
from uncomb.models.restoration.restored import PictureWarning, WarningKind

_USUAL_PITCH_PX = 5.0
"""Stands in for the cores' pitch in a clip with no calibration."""
_DETAIL_SIGMAS = (0.8, 2.0)
"""In pitches, the band that shows sharpness: above single cores' noise, and below the shading."""
_STRUCTURE_SIGMAS = (2.0, 6.0)
"""In pitches, the band in which two frames are compared. It is coarser, so that tremor counts as steady."""
_STEADY = 0.6
"""The least correlation with a neighbouring frame. A step of about three pitches brings it down to this."""
_SHARP = 0.6
"""The least share of the detail that the clip's sharpest tenth has."""


@dataclass(frozen=True, eq=False)
class FrameVerdicts:
    """What is known so far of each frame of a clip."""

    good: Mask
    """Whether each frame is steady and sharp."""
    warned: Mask
    """Whether each frame has a warning, or is damaged."""
    judged: int
    """How many frames, from the first on, have been judged."""
    best: int | None
    """The index of the best of those, or None if none shows anything."""


class Timeline:
    """Judges a clip's frames a few at a time. One thread calls `advance`, and any other may do the rest."""

    def __init__(self, clip: Clip) -> None:
        self._player, self.judged = Player(clip), 0
        self._detail: Doubles = np.zeros(len(clip))
        """The variance of each frame's fine detail, over its squared brightness."""
        self._brightness: Doubles = np.zeros(len(clip))
        self._likeness: Doubles = np.zeros(len(clip))
        """Each frame's correlation with the one before."""
        self._warned: Mask = np.zeros(len(clip), bool)
        self._structure: NDArray[np.float32] | None = None

    @property
    def is_complete(self) -> bool:
        return self.judged == len(self._warned)

    def advance(self, frames: int) -> None:
        """Judges up to `frames` more frames."""
        for index in range(self.judged, min(self.judged + frames, len(self._warned))):
            self._judge(index)
            self.judged = index + 1

    def note(self, index: int, warnings: Iterable[PictureWarning]) -> None:
        """Adds the warnings of a picture, such as those that only a network's or a fused one can have."""
        # Lossy compression is true of the whole clip, so it tells no frame from another.
        self._warned[index] |= any(each.kind is not WarningKind.COMPRESSED for each in warnings)

    def verdicts(self) -> FrameVerdicts:
        judged, warned = self.judged, self._warned.copy()
        # The noise of a frame that is dimmer than most would pass for detail.
        usual = max(float(np.median(self._brightness[:judged])), 1) if judged else 1
        detail = self._detail * np.minimum(self._brightness / usual, 1)
        before, after = self._likeness, np.append(self._likeness[1:], 0)
        steadiness = np.maximum(before, after).clip(0)
        sharpest = np.quantile(detail[:judged], 0.9) if judged else 0
        good = (steadiness >= _STEADY) & (detail >= _SHARP * sharpest) & (detail > 0)
        score = detail * (before.clip(0) + after.clip(0))
        # A sound frame beats any that has a warning, and a steady and sharp one beats the rest.
        pools = (good & ~warned, ~warned, good, np.ones_like(good))
        pool = next((each for each in pools if (score * each).any()), None)
        return FrameVerdicts(good, warned, judged, None if pool is None else int(np.argmax(score * pool)))

    def _judge(self, index: int) -> None:
        player, last, self._structure = self._player, self._structure, None
        try:
            restored = player.render(index, Treatment(UNENHANCED_METHOD))
            bundle = player.bundle(player.clip.entries[index].conditions.calibration)
        except ClipError:
            self._warned[index] = True
            return
        self.note(index, restored.warnings)
        fits = bundle is not None and bundle.shape == restored.image.shape[:2]
        pitch_px, mask = (bundle.pitch_px, bundle.mask) if bundle and fits else (_USUAL_PITCH_PX, None)
        small, inside = _one_pixel_a_core(restored.image, mask, pitch_px)
        if not inside.any():
            return
        self._brightness[index] = brightness = max(float(small[inside].mean()), 1)
        self._detail[index] = _band(small, inside, _DETAIL_SIGMAS).var() / brightness**2
        self._structure = structure = _band(small, inside, _STRUCTURE_SIGMAS)
        if last is not None and last.shape == structure.shape and last.std() * structure.std() > 0:
            self._likeness[index] = np.corrcoef(last, structure)[0, 1]


def _one_pixel_a_core(image: Image, mask: Mask | None, pitch_px: float) -> tuple[NDArray[np.float32], Mask]:
    size = max(1, round(image.shape[1] / pitch_px)), max(1, round(image.shape[0] / pitch_px))
    small = np.atleast_3d(cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)).mean(
        axis=2
    )
    if mask is None:
        # The middle alone, since the bundle's rim would pass for sharp and steady detail.
        middle = np.zeros(small.shape, bool)
        middle[size[1] // 4 : 3 * size[1] // 4, size[0] // 4 : 3 * size[0] // 4] = True
        return small, middle
    cover = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return small, cv2.erode(cover, np.ones((3, 3), np.uint8)) > 0.99


def _band(image: NDArray[np.float32], inside: Mask, sigmas: tuple[float, float]) -> NDArray[np.float32]:
    """Returns a difference of Gaussians at the pixels inside, with no edge from the black around them."""
    weight = inside.astype(np.float32)
    fine, coarse = (
        cv2.GaussianBlur(image * weight, (0, 0), sigma)[inside]
        / cv2.GaussianBlur(weight, (0, 0), sigma)[inside]
        for sigma in sigmas
    )
    return np.asarray(fine - coarse, np.float32)
