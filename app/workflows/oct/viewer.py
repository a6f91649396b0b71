"""What the OCT page shows: any scan of the open files, by any method."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import ImageFile, list_inputs, open_file
from uncomb.models.arrays import Floats, Image, require_image
from uncomb.models.errors import UncombError
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.levels import ScanRange, as_grey, estimate_noise
from uncomb.models.oct.methods import CLASSES
from uncomb.models.oct.protocol import centre_view

ORIGINAL = "original"
_MOST_BYTES = 4 * 2**30

Method = str | Path


class Volume:
    """The scans of an image, a stack or a folder. One file at a time is held in memory.

    A file that cannot be opened keeps its place, as one scan that says why.
    """

    def __init__(self, path: Path) -> None:
        self.paths = list_inputs([path])
        self._files = [_try_opening(each) for each in self.paths] if path.is_dir() else [open_file(path)]
        self._starts = [0, *accumulate(1 if isinstance(file, str) else len(file) for file in self._files)]
        self._pages = lru_cache(maxsize=1)(self._read)

    def __len__(self) -> int:
        return self._starts[-1]

    def scan(self, index: int) -> tuple[Floats, str]:
        """Returns a scan in 0..1 and its name. A file's pages share one scale of brightness."""
        number = bisect_right(self._starts, index) - 1
        file, page = self._files[number], index - self._starts[number]
        if isinstance(file, str):
            raise UncombError(file)
        name = file.path.name if len(file) == 1 else f"{file.path.name}, page {page + 1}"
        pages, levels = self._pages(number)
        return levels.to_unit(pages[page]), name

    def _read(self, number: int) -> tuple[list[Image], ScanRange]:
        file = self._files[number]
        assert not isinstance(file, str)
        pages: list[Image] = []
        for page in file:
            if page.nbytes * len(file) > _MOST_BYTES:
                raise UncombError(
                    f"{file.path.name} holds over {_MOST_BYTES // 2**30} GB of scans: "
                    "split it, or denoise it with `uncomb oct denoise`."
                )
            require_image(page, f"scan {file.name_of(len(pages))}", UncombError)
            pages.append(page)
        extremes = np.array([(page.min(), page.max()) for page in pages])
        return pages, ScanRange.of(extremes, file.white_level)


def _try_opening(path: Path) -> ImageFile | str:
    try:
        return open_file(path)
    except (UncombError, OSError) as error:
        return str(error)


@dataclass(frozen=True)
class ScanRequest:
    """The scan and the settings that the page asks for."""

    volume: Volume
    index: int
    method: Method
    reference: Method
    """What it is compared with: ORIGINAL, or another method."""
    strength: float
    classifier: Path | None


@dataclass(frozen=True, eq=False)
class ScanView:
    """A scan as it came and as two methods leave it, all in 0..1."""

    request: ScanRequest
    name: str
    original: Floats
    denoised: Floats
    reference: Floats
    noise: float
    adapts: bool
    """Whether the strength has any effect on either picture."""
    class_scores: dict[str, tuple[float, float]]
    """Each class's probability before and after denoising. It is empty without a classifier."""


class ScanViewer:
    """Denoises scans for the page, on one thread at a time. It keeps each model until its file changes."""

    def __init__(self) -> None:
        self._denoiser = lru_cache(maxsize=4)(lambda method, _: load_denoiser(method))
        self._classifier = lru_cache(maxsize=1)(lambda path, _: _load_classifier(path))

    def show(self, request: ScanRequest) -> ScanView:
        original, name = request.volume.scan(request.index)
        grey = as_grey(original, 1)
        denoised, reference = (
            self._by(each, original, request.strength) for each in (request.method, request.reference)
        )
        class_scores = {}
        if request.classifier:
            views = np.stack([centre_view(grey), centre_view(as_grey(denoised, 1))]) / np.float32(255)
            scores = self._classifier(request.classifier, _stamp(request.classifier))(views)
            class_scores = {each: (float(a), float(b)) for each, a, b in zip(CLASSES, *scores, strict=True)}
        used = {request.method, request.reference} - {ORIGINAL}
        adapts = any(self._denoiser(method, _stamp(method)).adapts for method in used)
        noise = estimate_noise(grey)
        return ScanView(request, name, original, denoised, reference, noise, adapts, class_scores)

    def _by(self, method: Method, original: Floats, strength: float) -> Floats:
        if method == ORIGINAL:
            return original
        denoiser = self._denoiser(method, _stamp(method))
        return denoiser(original, strength if denoiser.adapts else 1, 1)


def is_classifier(path: Path) -> bool:
    """Returns whether an OCT model file holds a classifier, and refuses any other file."""
    from uncomb.models.oct.weights import OctModel

    return OctModel.load(path).method == "classifier"


def _load_classifier(path: Path) -> Callable[[Floats], Floats]:
    from uncomb.models.oct.inference import ScanClassifier
    from uncomb.models.oct.weights import OctModel

    return ScanClassifier(OctModel.load(path))


def _stamp(method: Method) -> int | None:
    return method.stat().st_mtime_ns if isinstance(method, Path) and method.exists() else None
