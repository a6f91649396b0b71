"""Calibrating recordings from their own frames, by reading ahead of the frame that is being restored."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby, islice
from pathlib import Path

from uncomb.app.storage.images import ImageFile
from uncomb.models import Bundle
from uncomb.models.arrays import Image
from uncomb.models.bundle.self_calibration.calibration import NO_BUNDLE, calibrate_from_sample
from uncomb.models.bundle.self_calibration.frame_sample import FrameSample
from uncomb.models.errors import CalibrationError, UncombError

_MOST_FRAMES, _BURST = 256, 8
"""A longer recording is sampled in bursts of frames that follow each other, spread over all its length."""
_STRANGERS_TO_STOP = 8
"""After this many frames in a row of another probe, the rest is taken to be of that probe too."""


class SceneClip:
    """A stack, a video or a run of single images, any part of which can be calibrated from its own frames."""

    def __init__(self, files: Sequence[ImageFile], white_level: int | None, bayer: str | None = None) -> None:
        """`white_level` overrides what the files state, and `bayer` names the pattern of raw mosaics."""
        self._files, self._white_level, self._bayer = files, white_level, bayer
        self.refusal = NO_BUNDLE
        """Why the last try gave no calibration, in a sentence."""
        self._starts: dict[Path, int] = {}
        self._length = 0
        for file in files:
            self._starts[file.path] = self._length
            self._length += len(file)
        self._tried_to, self._wait = 0, 1

    def calibrate_from(self, file: ImageFile, index: int) -> Bundle | None:
        """Calibrates the probe of the first frame from this one on that shows cores.

        Returns None if there is none, or if an earlier try has already covered this frame.
        """
        position = self._starts[file.path] + index
        if position < self._tried_to:
            return None
        sample = FrameSample()
        self._tried_to = self._length
        for at, frame in self._frames_from(position):
            had_cores = sample.pitch_px is not None
            with suppress(CalibrationError):
                sample.add(frame)
            if sample.pitch_px and not had_cores:
                self._tried_to = at + self._wait
            if sample.strangers >= _STRANGERS_TO_STOP:
                break
        # A stack is read from its start for each try, so its tries must grow rare.
        self._wait *= 2 if len(file) > 1 else 1
        try:
            return Bundle.of(
                calibrate_from_sample(sample, self._white_level or file.white_level, self._bayer)
            )
        except CalibrationError as error:
            self.refusal = str(error) if sample.offered else NO_BUNDLE
            return None

    def _frames_from(self, position: int) -> Iterator[tuple[int, Image]]:
        """Yields the sampled frames with their places. A hyperstack gives its first channel first."""
        step = -(-(self._length - position) // _MOST_FRAMES)
        for file in self._files:
            start = self._starts[file.path]
            chosen = [
                index
                for index in range(max(position - start, 0), len(file))
                if (start + index - position) // _BURST % step == 0
            ]
            first = {index for index in chosen if file.stack_of(index) == file.stack_of(chosen[0])}
            for wanted in filter(None, (first, set(chosen) - first)):
                # A damaged file is reported when its own turn comes.
                with suppress(UncombError, OSError), closing(iter(file)) as frames:
                    for index, frame in enumerate(islice(frames, max(wanted) + 1)):
                        if index in wanted:
                            yield start + index, frame


def clip_name(file: ImageFile) -> Path:
    """Returns the name of a file's clip, which for single images is their folder."""
    return file.path if len(file) > 1 else file.path.parent


def scene_clips(files: Sequence[ImageFile], white_level: int | None) -> dict[Path, SceneClip]:
    """Returns the clip of each file, by its path. Single images must follow each other to share one."""
    clips: dict[Path, SceneClip] = {}
    for _, group in groupby(files, clip_name):
        members = list(group)
        clips |= dict.fromkeys((file.path for file in members), SceneClip(members, white_level))
    return clips


def calibrate_from_scene(
    files: Sequence[ImageFile], white_level: int | None = None, bayer: str | None = None
) -> Bundle:
    """Returns one calibration for all the files, or raises CalibrationError if they show no bundle."""
    clip = SceneClip(files, white_level, bayer)
    for file in files:
        if bundle := clip.calibrate_from(file, 0):
            return bundle
    # Reading ahead passes over damage, which may be the real cause.
    next(iter(files[0]))
    raise CalibrationError(f"{files[0].path}: {clip.refusal}")
