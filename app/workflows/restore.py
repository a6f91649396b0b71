"""Restoring files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from uncomb.app.storage.images import ImageFile
from uncomb.app.workflows.batch import Batch, BatchResult, run_batch
from uncomb.models import Bundle, Restorer, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError, ModelError
from uncomb.models.restoration.registry import DEFAULT_METHOD

if TYPE_CHECKING:
    from uncomb.models.restoration.fusion import Fuser


class FileRestorer:
    """Loads a method's name or a model file at once, so that a wrong choice fails before any work.

    With `fuse` above 1, that many frames are fused. Each stack or video starts afresh, while single images
    that follow each other in one folder count as one clip.
    """

    def __init__(
        self,
        bundle: Bundle | None,
        method: str | Path = DEFAULT_METHOD,
        *,
        device: str = "auto",
        white_level: int | None = None,
        fuse: int = 1,
    ) -> None:
        @cache
        def load(level: float | None) -> tuple[Restorer, "Fuser | None"]:
            restorer = load_restorer(method, bundle, device=device, white_level=level)
            if fuse == 1:
                return restorer, None
            if bundle is None:
                raise ModelError(
                    "Fusion needs a calibration: make one with `uncomb calibrate` and pass --bundle."
                )
            from uncomb.models.restoration.fusion import Fuser

            fuser = Fuser(restorer, bundle, fuse, level, device)
            return fuser, fuser

        self._load, self._bundle, self.white_level, self._fuse = load, bundle, white_level, fuse
        self._calibrated_level = bundle.white_level if bundle else None
        self._clip: Path | None = None
        self.fuser: Fuser | None = None
        """The one that made the last result."""
        first, _ = load(self._limit(white_level))
        self.method, self.device = first.method, first.device

    @property
    def notes(self) -> dict[str, object]:
        """How the results were made, to store with them."""
        return {
            "method": self.method,
            "calibration": self._bundle and self._bundle.fingerprint,
            "fused_frames": self._fuse if self._fuse > 1 else None,
        }

    def run(self, batch: Batch, on_frame: Callable[[], None] = lambda: None) -> BatchResult:
        self._clip = None
        return run_batch(batch, self._start_file, on_frame, white_level=self.white_level, notes=self.notes)

    def restore(self, file: ImageFile, frame: Image) -> Image:
        """The next frame of a clip."""
        white_level = self.white_level or file.white_level
        if white_level is None and frame.dtype == np.uint16 and self._calibrated_level == 255:
            white_level = 65535  # An 8-bit flat says nothing of where deeper frames clip.
        limit = self._limit(white_level)
        if limit and frame.dtype.kind == "u" and limit < np.iinfo(frame.dtype).max and frame.max() > limit:
            raise FrameMismatchError(
                f"The frame reaches {frame.max()}, above the white level of {limit:g}: "
                "give the right one with --white-level."
            )
        restorer, fuser = self._load(limit)
        if fuser and fuser is not self.fuser:
            fuser.reset()
            self.fuser = fuser
        return restorer(frame)

    def _limit(self, white_level: int | None) -> float | None:
        """Always a float, or the cache would take 4095 and 4095.0 for two and load the method twice."""
        return float(white_level) if white_level else self._calibrated_level

    def _start_file(self, file: ImageFile) -> Callable[[Image], Image]:
        clip = file.path if len(file) > 1 else file.path.parent
        if clip != self._clip:
            self._clip, self.fuser = clip, None
        return partial(self.restore, file)
