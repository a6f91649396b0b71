"""Restoring files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import ImageFile
from uncomb.app.workflows.batch import Batch, BatchResult, run_batch
from uncomb.models import Bundle, Restorer, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.errors import FrameMismatchError
from uncomb.models.restoration.methods import DEFAULT_METHOD


class FileRestorer:
    """Loads a method's name or a model file at once, so that a wrong choice fails before any work."""

    def __init__(
        self,
        bundle: Bundle | None,
        method: str | Path = DEFAULT_METHOD,
        *,
        device: str = "auto",
        white_level: int | None = None,
    ) -> None:
        @cache
        def load(level: int | None) -> Restorer:
            return load_restorer(method, bundle, device=device, white_level=level)

        self._load, self._bundle, self._white_level = load, bundle, white_level
        first = load(white_level)
        self.method, self.device = first.method, first.device

    def run(self, batch: Batch, on_frame: Callable[[], None] = lambda: None) -> BatchResult:
        notes = {"method": self.method, "calibration": self._bundle and self._bundle.fingerprint}
        return run_batch(batch, self._for_file, on_frame, white_level=self._white_level, notes=notes)

    def _for_file(self, file: ImageFile) -> Callable[[Image], Image]:
        return partial(self._restore, self._white_level or file.white_level)

    def _restore(self, white_level: int | None, frame: Image) -> Image:
        calibrated = self._bundle.white_level if self._bundle else None
        if white_level is None and frame.dtype == np.uint16 and calibrated == 255:
            white_level = 65535  # An 8-bit flat says nothing of where deeper frames clip.
        limit = white_level or calibrated
        if limit and frame.dtype.kind == "u" and frame.max() > limit:
            raise FrameMismatchError(
                f"The frame reaches {frame.max()}, above the white level of {limit:g}: "
                "give the right one with --white-level."
            )
        return self._load(white_level)(frame)
