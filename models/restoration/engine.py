"""The inference engine: one callable for every method, on whichever device is best."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.bundle.bundle import Bundle
from uncomb.models.bundle.sampler import CoreLayout, CoreSampler, LocatedFrame
from uncomb.models.errors import ModelError
from uncomb.models.oct.methods import PREFIX as OCT_PREFIX
from uncomb.models.restoration.corenet.brightness import LearnedBrightness
from uncomb.models.restoration.corenet.shape import is_corenet
from uncomb.models.restoration.cpu import CpuPath
from uncomb.models.restoration.grid import Grid
from uncomb.models.restoration.interpolation import WEIGHERS, Interpolator
from uncomb.models.restoration.registry import METHODS, PAPER_NETWORKS
from uncomb.models.runtime.devices import choose_device
from uncomb.models.runtime.model_file import ModelFile, damaged, guess_white_level, shipped_path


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
    method: str | PathLike[str],
    bundle: Bundle | None = None,
    device: str = "auto",
    white_level: float | None = None,
) -> Restorer:
    """Prepares a method, by name or from a model file, for one bundle. The paper's networks need none.

    `device` is "auto", "cpu", "cuda", "cuda:N" or "mps". Integer results are clipped at `white_level`,
    which defaults to the calibration's, or else to the top of the frame's type.
    """
    device = choose_device(device)
    if method in WEIGHERS or method == "map":
        return _load_on_cores(str(method), bundle, device, white_level)
    shipped = method in METHODS
    path = shipped_path(str(method)) if shipped else Path(method)
    if isinstance(method, str) and not path.suffix and not path.exists():
        raise ModelError(f"There is no method called {method}: choose {', '.join(METHODS)} or a model file.")
    model = ModelFile.load(path)
    if model.method in PAPER_NETWORKS:
        from uncomb.models.restoration.paper.model import PaperModel
        from uncomb.models.restoration.paper.restorer import PaperRestorer, build_network

        with _checking(path):
            paper = PaperModel.from_file(model)
            network = build_network(paper)
        name = f"The shipped {method}" if shipped else path.name
        return PaperRestorer(paper, network, name, bundle, device, white_level)
    if model.method.startswith(OCT_PREFIX):
        raise ModelError(
            f"{path.name} is a model for OCT scans: use `uncomb oct`, or a model from `uncomb train`."
        )
    if model.method != "corenet":
        raise ModelError(
            f"{path.name} holds a kind of network that this Uncomb lacks: upgrade, or train a new model."
        )
    if not is_corenet(model.tensors):
        raise damaged(path)
    with _checking(path):
        brightness = (
            LearnedBrightness.from_record(model.record["brightness"])
            if "brightness" in model.record
            else None
        )
    return _load_on_cores("corenet", bundle, device, white_level, model.tensors, brightness)


@contextmanager
def _checking(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path) from error


def _load_on_cores(
    method: str,
    bundle: Bundle | None,
    device: str,
    white_level: float | None,
    corenet: Mapping[str, Image] | None = None,
    brightness: LearnedBrightness | None = None,
) -> Restorer:
    if bundle is None:
        raise ModelError(f"{method} needs a calibration: make one with `uncomb calibrate` and pass --bundle.")
    sampler = CoreSampler(bundle, white_level)
    if method == "map":
        from uncomb.models.restoration.map import MapPath

        return _CoreRestorer(method, sampler, MapPath(sampler), white_level, None)
    grid = Grid.over(bundle.mask, bundle.pitch_px)
    interpolator = Interpolator.build("kriging" if corenet else method, bundle.centres, bundle.pitch_px, grid)
    path: _Path
    if device != "cpu":
        from uncomb.models.restoration.gpu import GpuPath

        path = GpuPath(sampler, interpolator, corenet, device)
    else:
        path = CpuPath(sampler, interpolator, corenet)
    return _CoreRestorer(method, sampler, path, white_level, brightness)


class _CoreRestorer:
    def __init__(
        self,
        method: str,
        sampler: CoreSampler,
        path: _Path,
        white_level: float | None,
        brightness: LearnedBrightness | None,
    ) -> None:
        self.method, self.device, self.drift_px = method, path.device, (0.0, 0.0)
        self._sampler, self._path, self._brightness = sampler, path, brightness
        self._white_level = white_level or sampler.bundle.white_level
        self._mapped: tuple[CoreLayout, float, CoreLayout] | None = None

    def __call__(self, frame: Image) -> Image:
        frame = np.asarray(frame)
        located = self._sampler.locate(frame, lend=True)
        self.drift_px = located.drift_px
        if self._brightness:
            white = self._white_level or guess_white_level(frame, self._brightness.white_level)
            if not (self._mapped and self._mapped[0] is located.layout and self._mapped[1] == white):
                self._mapped = located.layout, white, self._brightness.apply(located.layout, white)
            located = replace(located, layout=self._mapped[2])
        if frame.dtype.kind == "f":
            return _interleave(self._path.run(located, np.inf))
        planes = self._path.run(located, min(self._white_level or np.inf, np.iinfo(frame.dtype).max))
        if planes.dtype.kind == "f":
            planes = np.rint(planes)
        return _interleave(planes).astype(frame.dtype, copy=False)


def _interleave(planes: Image) -> Image:
    return np.asarray(planes[0] if len(planes) == 1 else cv2.merge(list(planes)))
