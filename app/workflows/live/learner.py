"""Runs self-calibration beside the inference thread, which only hands it frames."""

import logging
import threading
import time
from typing import TYPE_CHECKING

from uncomb.app.workflows.faults import explain
from uncomb.models.arrays import Image

if TYPE_CHECKING:
    from uncomb.models import Bundle
    from uncomb.models.restoration.self_calibrating import SelfCalibrator

_LEAST_REST_S = 0.06
"""Frames that are closer in time mostly show the same view."""
_REST_PER_WORK, _MOST_REST_S = 4, 0.25
"""Once there is a picture, learning takes about a fifth of one CPU core, between its calibrations."""
_log = logging.getLogger(__name__)


class SceneLearner:
    """Gives a `SelfCalibrator` one frame at a time on a thread, and passes over those in between."""

    def __init__(self, given: "Bundle | None", white_level: int | None) -> None:
        """`given` is the rig's own calibration, if it has one."""
        self._given, self._white_level = given, white_level
        self._calibrator: SelfCalibrator | None = None
        self._thread: threading.Thread | None = None
        self._due_s, self._fault = 0.0, ""

    @property
    def bundle(self) -> "Bundle | None":
        """The newest calibration from the frames, or None while the rig's own is the one to use."""
        return self._calibrator.bundle if self._calibrator else None

    @property
    def refusal(self) -> str:
        """Why the frames gave no calibration, which is empty until they have been tried."""
        return self._fault or (self._calibrator.refusal if self._calibrator else "")

    @property
    def is_loading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def offer(self, image: Image) -> None:
        if not (self._fault or self.is_loading) and time.perf_counter() >= self._due_s:
            self._thread = threading.Thread(
                target=self._learn, args=(image,), name="live-learner", daemon=True
            )
            self._thread.start()

    def rest(self) -> None:
        """Notes that the rig's own calibration fits, so earlier misfits stop counting toward a takeover."""
        if not (self.is_loading or self.bundle):
            self._calibrator = None

    def forget_given(self) -> None:
        """Notes that the rig has set its own calibration aside."""
        self._given = None

    def join(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)

    def _learn(self, image: Image) -> None:
        from uncomb.models.restoration.self_calibrating import SelfCalibrator

        start_s, before = time.perf_counter(), self.bundle
        try:
            self._calibrator = self._calibrator or SelfCalibrator(self._given, self._white_level)
            if self._given is None:
                self._calibrator.forget_given()
            self._calibrator.follow(image)
        except Exception as error:
            self._fault = f"Self-calibration failed. {explain(error)}"
        now_s = time.perf_counter()
        self._due_s = now_s + min(max(_REST_PER_WORK * (now_s - start_s), _LEAST_REST_S), _MOST_REST_S)
        if (bundle := self.bundle) and bundle is not before:
            _log.info("Self-calibrated %d cores in %.1f s", bundle.cores, now_s - start_s)
