"""What self-calibration keeps of a run of frames: their mean, and a few that show the scene moving."""

import cv2
import numpy as np

from uncomb.models.arrays import Floats, Image, drop_unused_channels, require_image
from uncomb.models.bundle.pitch import find_pitch, to_grey
from uncomb.models.errors import CalibrationError

_MOST_KEY_FRAMES, _MOST_KEY_BYTES = 32, 256 * 2**20
"""More key frames add under 0.1 dB. Large frames meet the limit on memory first."""
_BURST = 4
"""Key frames are kept in runs of this many, so that some overlap however long the clip is."""
_MOST_REPEATS = 16
"""The most frames of one view that are averaged, so that a long rest does not outweigh the motion."""
_THUMBNAIL_PITCHES = 2
_NEW_VIEW = 0.15
"""A frame shows a new view if its thumbnail has changed by this share of its own detail."""
_DETAIL_CELLS = 9
_UNLIT = 0.08
"""Of the brightest light so far. A darker frame is left out, and a darker part counts as never lit."""
_ROW_STEP, _BLOCK_PITCHES = 4, 2.5
"""Honeycombs are compared on every fourth pair of rows, in blocks that are lit about evenly."""
_SAME_HONEYCOMB = 0.5
"""The correlation that a drift of a fifth of a pitch leaves. Another probe's is under 0.2."""
_LEAST_SHARED_LIGHT = 0.35
"""Sparse frames with less of their light in common cannot be told apart by their cores."""


class FrameSample:
    """Gathers the frames of one probe in bounded memory, and passes over all others.

    The first frame that shows a honeycomb decides which probe that is.
    """

    def __init__(self) -> None:
        self.pitch_px: float | None = None
        """The rough distance between cores, once a frame has shown it."""
        self.key_frames: list[Image] = []
        self.offered = self.averaged = self.views = 0
        """How many frames were offered, how many are in the mean, and how many showed a new view."""
        self.strangers = 0
        """How many frames in a row have been of another probe, or of none."""
        self._sum: Floats = np.zeros((0, 0), np.float32)
        self._last_detail = self._brightest = np.zeros((1, 1), np.float32)
        self._repeats, self._burst_step = 0, 1

    @property
    def mean(self) -> Floats:
        """The mean frame, as (height, width) or (height, width, 3)."""
        return np.asarray(self._sum / max(self.averaged, 1), np.float32)

    @property
    def lit_share(self) -> float:
        """The share of the sensor that has been lit in any frame."""
        return float((self._brightest > _UNLIT * self._brightest.max()).mean())

    @property
    def most_light(self) -> float:
        """The brightest light in any frame, on a scale that holds within one sample."""
        return float(self._brightest.max())

    def add(self, frame: Image) -> None:
        """Offers the next frame. Raises CalibrationError for an array that is no image."""
        frame = np.asarray(frame)
        require_image(frame, "frame", CalibrationError)
        frame = drop_unused_channels(frame)
        self.offered += 1
        if self.pitch_px is None:
            self.pitch_px = find_pitch(frame)
            if self.pitch_px or frame.shape != self._sum.shape:
                self._sum, self.averaged = np.zeros(frame.shape, np.float32), 0
            if self.pitch_px is None:
                # Frames that are each too dim to show their cores may do so together.
                self._average(frame)
                return
        if frame.shape[:2] == self._sum.shape[:2]:
            self._add_after_cores(frame, self.pitch_px)
        else:
            self.strangers += 1

    def _add_after_cores(self, frame: Image, pitch_px: float) -> None:
        light = _thumbnail(frame, pitch_px)
        if self.views and light.max() < _UNLIT * self._brightest.max():
            return
        detail = light - cv2.blur(light, (_DETAIL_CELLS, _DETAIL_CELLS))
        detail /= max(float(np.linalg.norm(detail)), 1e-30)
        is_new = np.linalg.norm(detail - self._last_detail) > _NEW_VIEW
        if not is_new and self._repeats >= _MOST_REPEATS:
            return
        if frame.shape != self._sum.shape or (self.views and _cores_differ(frame, self._sum, pitch_px)):
            self.strangers += 1
            return
        self.strangers, self._repeats = 0, 1 if is_new else self._repeats + 1
        self._average(frame)
        if is_new:
            self._last_detail, self._brightest = detail, np.maximum(self._brightest, light)
            self._keep(frame)
            self.views += 1

    def _average(self, frame: Image) -> None:
        np.add(self._sum, frame, out=self._sum, casting="unsafe")
        self.averaged += 1

    def _keep(self, frame: Image) -> None:
        """Keeps bursts that are spread evenly over all the views so far, by halving them when full."""
        if self.views // _BURST % self._burst_step:
            return
        room = min(_MOST_KEY_FRAMES, max(_MOST_KEY_BYTES // frame.nbytes // (2 * _BURST), 1) * 2 * _BURST)
        if len(self.key_frames) >= room:
            self.key_frames = [each for at, each in enumerate(self.key_frames) if at // _BURST % 2 == 0]
            self._burst_step *= 2
        self.key_frames.append(frame.copy())


def _thumbnail(frame: Image, pitch_px: float) -> Floats:
    """Returns the light above the darker parts of a frame, in cells too large to show its cores."""
    cell = max(1, min(round(_THUMBNAIL_PITCHES * pitch_px), *frame.shape[:2]))
    rows, columns = frame.shape[0] // cell, frame.shape[1] // cell
    whole = frame[: rows * cell, : columns * cell]
    whole = whole if whole.dtype in (np.uint8, np.uint16) else whole.astype(np.float32)
    # Averaging each axis in turn is quicker, and keeps the fractions of a count that a dim frame needs.
    bands = whole.reshape(rows, cell, *whole.shape[1:]).sum(axis=1, dtype=np.float32)
    small = to_grey(cv2.resize(bands, (columns, rows), interpolation=cv2.INTER_AREA))
    return np.asarray(small - np.quantile(small, 0.02), np.float32)


def _cores_differ(frame: Image, reference: Image, pitch_px: float) -> bool:
    """Returns whether two images have their cores in different places, judged where both are lit.

    Each product pairs a row with the next, so noise adds nothing to it and dim frames compare as well.
    """
    width = 2 * round(pitch_px / 2) + 1
    last = len(frame) // _ROW_STEP * _ROW_STEP

    def ripple(image: Image, first_row: int) -> Floats:
        rows = to_grey(image[first_row:last:_ROW_STEP])
        return np.asarray(rows - cv2.blur(rows, (width, 1)), np.float32)

    upper, lower = ripple(frame, 0), ripple(frame, 1)
    reference_upper, reference_lower = ripple(reference, 0), ripple(reference, 1)
    blocks = tuple(max(1, round(side / (_BLOCK_PITCHES * pitch_px))) for side in frame.shape[1::-1])
    own, theirs = (
        np.maximum(cv2.resize(product, blocks, interpolation=cv2.INTER_AREA), 0).astype(np.float64)
        for product in (upper * lower, reference_upper * reference_lower)
    )
    both = np.sqrt(own * theirs)
    if not both.any():
        return False
    correlation = (upper * reference_lower + lower * reference_upper).mean(dtype=np.float64) / 2 / both.mean()
    # In a sparse scene other cores of a block are lit, and the few lit blocks leave more to chance.
    shared_light = both.mean() / np.sqrt(own.mean() * theirs.mean())
    chance = np.linalg.norm(both) / both.sum()
    return bool(shared_light > _LEAST_SHARED_LIGHT and correlation < _SAME_HONEYCOMB * shared_light - chance)
