"""What the OCT page shows: any scan of the open files, by any method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from uncomb.app.storage.images import PixelSize
from uncomb.app.workflows.oct.open_scans import OpenScans
from uncomb.models.arrays import Floats
from uncomb.models.oct.denoiser import load_denoiser
from uncomb.models.oct.levels import ScanRange, as_grey
from uncomb.models.oct.methods import CLASSES
from uncomb.models.oct.noise import estimate_noise
from uncomb.models.oct.protocol import centre_view
from uncomb.models.oct.volume import VolumeScan

ORIGINAL = "original"

Method = str | Path


@dataclass(frozen=True)
class ScanRequest:
    """The scan and the settings that the page asks for."""

    volume: OpenScans
    index: int
    method: Method
    reference: Method
    """What it is compared with: ORIGINAL, or another method."""
    strength: float
    neighbours: int
    classifier: Path | None


@dataclass(frozen=True, eq=False)
class ScanView:
    """A scan as it came and as two methods leave it, all in 0..1."""

    request: ScanRequest
    name: str
    original: Floats
    denoised: Floats
    reference: Floats
    levels: ScanRange
    """The file's own values that 0 and 1 stand for."""
    noise: float
    neighbours_used: int
    pixel_size_um: PixelSize
    synthetic: bool
    adapts: bool
    """Whether the strength has any effect on either picture."""
    class_scores: dict[str, tuple[float, float]]
    """Each class's probability before and after denoising. It is empty without a classifier."""


class ScanViewer:
    """Denoises scans for the page, on one thread at a time. It keeps each model until its file changes."""

    def __init__(self) -> None:
        self._denoiser = lru_cache(maxsize=4)(lambda method, _: load_denoiser(method))
        self._classifier = lru_cache(maxsize=1)(lambda path, _: _load_classifier(path))
        self._held: dict[object, VolumeScan] = {}
        """The scans that the last picture drew on, most of which the next one needs too."""

    def show(self, request: ScanRequest) -> ScanView:
        """Returns the same pictures that an export with these settings would hold."""
        original, name = request.volume.scan(request.index)
        grey = as_grey(original, 1)
        earlier, self._held = self._held, {}
        denoised, used = self._by(request.method, request, earlier)
        reference = (
            original if request.reference == ORIGINAL else self._by(request.reference, request, earlier)[0]
        )
        class_scores = {}
        if request.classifier:
            views = np.stack([centre_view(grey), centre_view(as_grey(denoised, 1))]) / np.float32(255)
            scores = self._classifier(request.classifier, _stamp(request.classifier))(views)
            class_scores = {each: (float(a), float(b)) for each, a, b in zip(CLASSES, *scores, strict=True)}
        methods = {request.method, request.reference} - {ORIGINAL}
        return ScanView(
            request,
            name,
            original,
            denoised,
            reference,
            request.volume.page(request.index)[1],
            estimate_noise(grey),
            used,
            request.volume.pixel_size_um(request.index),
            request.volume.file_of(request.index).metadata.simulated,
            any(self._denoiser(method, _stamp(method)).adapts for method in methods),
            class_scores,
        )

    def _by(
        self, method: Method, request: ScanRequest, earlier: dict[object, VolumeScan]
    ) -> tuple[Floats, int]:
        volume, denoiser = request.volume, self._denoiser(method, _stamp(method))
        strength = request.strength if denoiser.adapts else 1

        def alone(index: int) -> VolumeScan:
            key = (volume, index, denoiser, strength)
            page, white_level = volume.page(index)[0], volume.file_of(index).white_level
            self._held[key] = earlier.get(key) or VolumeScan.of(page, denoiser, strength, white_level)
            return self._held[key]

        neighbours = [alone(other) for other in volume.neighbours(request.index, request.neighbours)]
        image, used = alone(request.index).finish(neighbours)
        return volume.page(request.index)[1].to_unit(image), used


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
