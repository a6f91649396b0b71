"""Restoring files."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from uncomb.app.storage.images import ImageFile
from uncomb.app.workflows.batch import Batch, BatchResult, run_batch
from uncomb.models import Bundle, Restorer, load_restorer
from uncomb.models.arrays import Image
from uncomb.models.errors import ModelError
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
        if bundle is None:
            raise ModelError(
                f"{method} needs a calibration: make one with `uncomb calibrate` and pass --bundle."
            )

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
        return self._load(self._white_level or file.white_level)
