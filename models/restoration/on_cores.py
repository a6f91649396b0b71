"""The methods that make a picture from one value a core."""

from collections.abc import Mapping
from typing import Protocol

import cv2
import numpy as np

from uncomb.models.arrays import Image
from uncomb.models.interpolation import linear
from uncomb.models.interpolation.linear import Interpolator
from uncomb.models.restoration.cpu import CpuBackend
from uncomb.models.restoration.method import CoreReading, MeasuredFrame, MethodSetup


class CoreBackend(Protocol):
    """Computes a picture's planes from a frame's cores, on one device."""

    device: str

    def run(self, cores: CoreReading, ceiling: float) -> Image:
        """Returns (channels, height, width), of the type of the frame's planes and at most `ceiling`."""


class CoreReconstructor:
    """Gives a backend's planes the layout and type of the frame."""

    def __init__(self, backend: CoreBackend) -> None:
        self._backend, self.device = backend, backend.device

    def __call__(self, measured: MeasuredFrame) -> Image:
        assert measured.cores
        planes = self._backend.run(measured.cores, measured.levels.ceiling)
        picture = planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0)
        if not picture.flags.c_contiguous:
            picture = cv2.merge(list(planes))
        if measured.raw.dtype.kind == "f" or picture.dtype == measured.raw.dtype:
            return np.asarray(picture)
        return np.asarray(np.rint(picture).astype(measured.raw.dtype))


def load_kriging(setup: MethodSetup) -> CoreReconstructor:
    return load_interpolator(setup, linear.kriging(setup.require_bundle()))


def load_triangular(setup: MethodSetup) -> CoreReconstructor:
    return load_interpolator(setup, linear.triangular(setup.require_bundle()))


def load_gaussian(setup: MethodSetup) -> CoreReconstructor:
    return load_interpolator(setup, linear.gaussian(setup.require_bundle()))


def load_interpolator(
    setup: MethodSetup, interpolator: Interpolator, corenet: Mapping[str, Image] | None = None
) -> CoreReconstructor:
    """Puts an interpolator on the setup's device, followed by a CoreNet if its tensors are given."""
    bundle = setup.require_bundle()
    if setup.device == "cpu":
        return CoreReconstructor(CpuBackend(bundle, interpolator, corenet))
    from uncomb.models.restoration.gpu import GpuBackend

    return CoreReconstructor(GpuBackend(bundle, interpolator, corenet, setup.device))
