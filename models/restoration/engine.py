"""The inference engine: one callable for every method, on whichever device is best."""

from os import PathLike
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreSampler, LocatedFrame
from uncomb.models.errors import ModelError
from uncomb.models.restoration.cpu import CpuPath
from uncomb.models.restoration.grid import Grid
from uncomb.models.restoration.interpolation import WEIGHERS, Interpolator
from uncomb.models.restoration.corenet.kernels import CpuCoreNet
from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.restoration.devices import choose_device
from uncomb.models.restoration.methods import METHODS
from uncomb.models.restoration.model_file import ModelFile, damaged, shipped_path


class Restorer(Protocol):
    """Call it with a raw frame, from one thread at a time."""

    method: str
    device: str
    """Where it runs, in words for people."""
    drift_px: tuple[float, float]
    """How far the bundle lay from its calibration in the last frame."""

    def __call__(self, frame: Image) -> Image:
        """A new array on the calibration's pixel grid, of the frame's type; floats come back as float32.

        Raises FrameMismatchError for a frame that the calibration does not fit.
        """


class _Path(Protocol):
    device: str

    def run(self, located: LocatedFrame, ceiling: float) -> Image: ...


def load_restorer(
    method: str | PathLike[str], bundle: Bundle, device: str = "auto", white_level: float | None = None
) -> Restorer:
    """Prepares a method, by name or from a model file, for one bundle.

    `device` is "auto", "cpu", "cuda", "cuda:N" or "mps". Integer results are clipped at `white_level`,
    which defaults to the calibration's, or else to the top of the frame's type.
    """
    device = choose_device(device)
    model = None if method in WEIGHERS else _load_model(method)
    sampler, grid = CoreSampler(bundle), Grid.over(bundle.mask, bundle.pitch_px)
    interpolator = Interpolator.build(
        "kriging" if model else str(method), bundle.centres, bundle.pitch_px, grid
    )
    path: _Path
    if device != "cpu":
        from uncomb.models.restoration.gpu import GpuPath

        path = GpuPath(sampler, interpolator, model.tensors if model else None, device)
    else:
        path = CpuPath(sampler, interpolator, CpuCoreNet(model.tensors, grid) if model else None)
    return _CoreRestorer(model.method if model else str(method), sampler, path, white_level)


def _load_model(method: str | PathLike[str]) -> ModelFile:
    path = shipped_path(str(method)) if method in METHODS else Path(method)
    if isinstance(method, str) and not path.suffix and not path.exists():
        raise ModelError(f"There is no method called {method}: choose {', '.join(METHODS)} or a model file.")
    model = ModelFile.load(path)
    if model.method != "corenet":
        raise ModelError(f"{path.name} holds a {model.method} model, which cannot restore bundle frames.")
    if not is_corenet(model.tensors):
        raise damaged(path)
    return model


class _CoreRestorer:
    def __init__(self, method: str, sampler: CoreSampler, path: _Path, white_level: float | None) -> None:
        self.method, self.device, self.drift_px = method, path.device, (0.0, 0.0)
        self._sampler, self._path = sampler, path
        self._white_level = white_level or sampler.bundle.white_level or np.inf

    def __call__(self, frame: Image) -> Image:
        frame = np.asarray(frame)
        located = self._sampler.locate(frame)
        self.drift_px = located.drift_px
        if frame.dtype.kind == "f":
            return _interleave(self._path.run(located, np.inf))
        planes = self._path.run(located, min(self._white_level, np.iinfo(frame.dtype).max))
        if planes.dtype.kind == "f":
            planes = np.rint(planes)
        return _interleave(planes).astype(frame.dtype, copy=False)


def _interleave(planes: Image) -> Image:
    return np.asarray(planes[0] if len(planes) == 1 else cv2.merge(list(planes)))
