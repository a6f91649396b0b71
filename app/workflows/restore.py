"""Restoring files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import ImageFile
from uncomb.app.workflows.batch import Batch, BatchResult, run_batch
from uncomb.models import Bundle, Restorer, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError, ModelError
from uncomb.models.restoration.fusion import Fuser
from uncomb.models.restoration.methods import DEFAULT_METHOD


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
        def load(level: int | None) -> Restorer:
            restorer = load_restorer(method, bundle, device=device, white_level=level)
            if fuse == 1:
                return restorer
            if bundle is None:
                raise ModelError(
                    "Fusion needs a calibration: make one with `uncomb calibrate` and pass --bundle."
                )
            return Fuser(restorer, bundle, fuse, level, device)

        self._load, self._bundle, self.white_level, self._fuse = load, bundle, white_level, fuse
        self._clip: Path | None = None
        self._fuser: Fuser | None = None
        first = load(white_level)
        self.method, self.device = first.method, first.device

    @property
    def fuser(self) -> Fuser | None:
        """The one that made the last result."""
        return self._fuser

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
        calibrated = self._bundle.white_level if self._bundle else None
        if white_level is None and frame.dtype == np.uint16 and calibrated == 255:
            white_level = 65535  # An 8-bit flat says nothing of where deeper frames clip.
        limit = white_level or calibrated
        if limit and frame.dtype.kind == "u" and frame.max() > limit:
            raise FrameMismatchError(
                f"The frame reaches {frame.max()}, above the white level of {limit:g}: "
                "give the right one with --white-level."
            )
        restorer = self._load(white_level)
        if isinstance(restorer, Fuser) and restorer is not self._fuser:
            restorer.reset()
            self._fuser = restorer
        return restorer(frame)

    def _start_file(self, file: ImageFile) -> Callable[[Image], Image]:
        clip = file.path if len(file) > 1 else file.path.parent
        if clip != self._clip:
            self._clip, self._fuser = clip, None
        return partial(self.restore, file)
