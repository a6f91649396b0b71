"""When a stream of frames is calibrated from itself, and when that calibration is made again.

Like the pipeline, this reads no clock. Live gives it a thread, since a calibration takes up to seconds.
"""

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler
from uncomb.models.bundle.self_calibration.calibration import calibrate_from_sample
from uncomb.models.bundle.self_calibration.frame_sample import FrameSample
from uncomb.models.errors import CalibrationError, FrameMismatchError

_UNFIT_TO_TAKE_OVER = 4
"""Frames in a row that a calibration must fail to fit. Fewer may be a flash or a knock."""
_RETRY_GIVEN_EVERY = 16
"""How often, in frames, a calibration that was set aside is tried again. A failed search is slow."""
_FIRST_VIEWS, _MORE_VIEWS = 12, 3
"""The gains are learned again after this many views, and then each time that the views have tripled."""
_MORE_LIT = 1.1
"""The cores are found again when the part of the sensor that was ever lit has grown by this factor."""
_MORE_LIGHT = 4
"""So they are when the light has risen by this factor, since a dim frame places them poorly."""
_SETTLED_FRAMES = 8
"""A calibration lasts at least this many frames, so a recording stores only a few."""
_LONGEST_WAIT = 16
"""The most frames between two tries, while the frames show no bundle."""


class SelfCalibrator:
    """Follows one camera's frames, for one thread at a time. It may be given only some of them."""

    def __init__(self, given: Bundle | None, white_level: float | None) -> None:
        """`given` is the calibration to use wherever it fits, and `white_level` the frames' full scale."""
        self.bundle: Bundle | None = None
        """The calibration from the frames themselves, while it is the one to use."""
        self.refusal = ""
        """Why the last try gave no calibration, in a sentence, or empty."""
        self._white_level = white_level
        self._given = CoreSampler(given, white_level) if given else None
        self._own: CoreSampler | None = None
        self._sample, self._candidate = FrameSample(), FrameSample()
        self._frames = self._unfit = self._made_at = self._views = self._due = 0
        self._lit_share, self._most_light, self._wait = 0.0, 0.0, 1

    def follow(self, frame: Image) -> None:
        """Learns from the next frame, which may replace `bundle` or set it to None."""
        self._frames += 1
        if self._own and _fits(self._own, frame):
            self._unfit, self._candidate = 0, FrameSample()
            if self._frames % _RETRY_GIVEN_EVERY == 0 and self._given_shows_in(frame):
                self.bundle = self._own = None
            else:
                self._improve(frame)
        elif self._given_shows_in(frame):
            self.bundle = self._own = None
            self._unfit, self._candidate = 0, FrameSample()
        elif self._own and self._shows_new_cores(frame):
            if self._frames >= self._made_at + _SETTLED_FRAMES:
                self._calibrate(self._sample)
        else:
            self._unfit += 1
            if self._unfit >= _UNFIT_TO_TAKE_OVER or not (self._given or self._own):
                self._start_afresh(frame)

    def forget_given(self) -> None:
        """Stops trying the given calibration, and keeps what has been learned."""
        self._given = None

    def _given_shows_in(self, frame: Image) -> bool:
        if self._given is None:
            return False
        try:
            located = self._given.locate(frame, lend=True)
        except FrameMismatchError:
            return False
        # A dark frame fits any calibration, so it does not bring back one that was set aside.
        return self._own is None or located.sharpness is not None

    def _shows_new_cores(self, frame: Image) -> bool:
        """Returns whether an unfit frame is of the same probe, as when a sparse scene lights other parts."""
        before = self._sample.averaged
        self._sample.add(frame)
        return self._sample.averaged > before

    def _start_afresh(self, frame: Image) -> None:
        self._candidate.add(frame)
        if self._frames < self._due:
            return
        if self._calibrate(self._candidate):
            self._sample, self._unfit, self._wait = self._candidate, 0, 1
        else:
            self._due, self._wait = self._frames + self._wait, min(2 * self._wait, _LONGEST_WAIT)
        self._candidate = FrameSample()

    def _improve(self, frame: Image) -> None:
        sample = self._sample
        sample.add(frame)
        # After a drift no frame matches the mean, which is little loss until motion has been seen.
        if sample.strangers >= _SETTLED_FRAMES and self._views < _FIRST_VIEWS:
            self._sample, self._views = FrameSample(), 0
        has_moved = sample.views >= max(_FIRST_VIEWS, _MORE_VIEWS * self._views)
        has_grown = sample.lit_share > _MORE_LIT * self._lit_share
        has_brightened = sample.most_light > _MORE_LIGHT * self._most_light
        if (has_moved or has_grown or has_brightened) and self._frames >= self._made_at + _SETTLED_FRAMES:
            self._calibrate(sample)

    def _calibrate(self, sample: FrameSample) -> bool:
        self._made_at, self._views, self._lit_share = self._frames, sample.views, sample.lit_share
        self._most_light = sample.most_light
        try:
            bundle = Bundle.of(calibrate_from_sample(sample, self._white_level))
        except CalibrationError as error:
            self.refusal = str(error)
            return False
        self._own = CoreSampler(bundle, self._white_level)
        self.bundle, self.refusal = bundle, ""
        return True


def _fits(sampler: CoreSampler, frame: Image) -> bool:
    try:
        sampler.locate(frame, lend=True)
    except FrameMismatchError:
        return False
    return True
