"""The pipeline for Python programs: numpy in, numpy out."""

import logging
from os import PathLike

import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.errors import FrameMismatchError
from uncomb.models.restoration.checks.saturation import check_saturation
from uncomb.models.restoration.method import CoreReading, MeasuredFrame
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.restored import PictureWarning, Restored, WarningKind

_CHECK_EVERY_FRAMES = 32
"""The checks cost a good part of a quick method's time. Frames in between are checked for clipping."""
_log = logging.getLogger(__name__)


def load_restorer(
    method: str | PathLike[str],
    bundle: Bundle | None = None,
    device: str = "auto",
    white_level: float | None = None,
) -> "ArrayRestorer":
    """Prepares a method for one bundle. Raises ModelError if it cannot be used.

    Args:
        method: A method's name, or the path of a model file.
        bundle: The calibration. Only the paper's networks run without one.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        white_level: The frames' full scale in counts, at which integer results stop. The default is the
            calibration's if the frames agree with it, and otherwise the top of their type.
    """
    pipeline = Pipeline(method, bundle, device=device, white_level=white_level)
    pipeline.require_method()
    return ArrayRestorer(pipeline)


class ArrayRestorer:
    """A `Restorer` that returns bare pictures, and logs each kind of warning the first time it is seen."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.method, self.device, self.drift_px = pipeline.method, pipeline.device, (0.0, 0.0)
        self._pipeline, self._frames = pipeline, 0
        self._last: Restored | None = None
        self._unchecked: MeasuredFrame | None = None
        self.cores: CoreReading | None = None
        """The last frame's cores, which hold until the next call."""
        self._logged: set[WarningKind] = set()

    def __call__(self, frame: Image) -> Image:
        """Returns the picture. Raises FrameMismatchError for a frame that the calibration does not fit."""
        self._last = self._unchecked = None
        measured, restored = self._pipeline.restore(np.asarray(frame))
        self._unchecked, self._last, self.drift_px = measured, restored, restored.drift_px
        self.cores = measured.cores
        if self._frames % _CHECK_EVERY_FRAMES == 0 or self._is_first_to_clip(measured):
            self._log_warnings()
        self._frames += 1
        return restored.image

    @property
    def last(self) -> Restored:
        """The last picture with its provenance and warnings. Ask before changing the frame or the picture."""
        if self._last is None:
            raise FrameMismatchError("No frame has been restored: call the restorer with one first.")
        if self._unchecked:
            self._last, self._unchecked = self._pipeline.check(self._unchecked, self._last), None
        return self._last

    @property
    def warnings(self) -> tuple[PictureWarning, ...]:
        """The warnings of the last picture."""
        return self.last.warnings

    def _is_first_to_clip(self, measured: MeasuredFrame) -> bool:
        if WarningKind.SATURATED in self._logged:
            return False
        return check_saturation(measured.raw, measured.levels) is not None

    def _log_warnings(self) -> None:
        for warning in self.warnings:
            if warning.kind not in self._logged:
                self._logged.add(warning.kind)
                _log.warning("%s. %s", warning.kind.label, warning.detail)
