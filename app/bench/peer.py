"""PyFibreBundle, set up as its documentation says. Only benchmarks need it installed."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np

from uncomb.models.arrays import Doubles, Image

NAME = "PyFibreBundle"
INSTALLED = find_spec("pybundle") is not None


def fastest(flat: Image, pitch_px: float) -> Callable[[Image], Image]:
    """Sets up triangular interpolation under numba, unfiltered, to a square of the frame's shorter side."""
    from pybundle import PyBundle

    peer = PyBundle(
        coreMethod=PyBundle.TRILIN,
        gridSize=min(flat.shape[:2]),
        coreSize=0.6 * pitch_px,
        calibImage=flat,
        normaliseImage=flat,
    )
    peer.calibrate()
    return lambda frame: np.asarray(peer.process(frame))


def on_pixel_grid(flat: Image, dark: Image, core_size: float, filter_size: float) -> Callable[[Image], Image]:
    """Sets up triangular interpolation onto a square frame's own pixels, so that it can be scored."""
    import pybundle

    black = float(dark.mean())
    calibration = pybundle.calib_tri_interp(flat, core_size, len(flat), **_settings(flat, black, filter_size))
    # Without a mask, its numba path returns wrong values.
    return lambda frame: np.nan_to_num(pybundle.recon_tri_interp(frame - black, calibration, numba=False))


def super_resolved(
    flat: Image, dark: Image, frames: Sequence[Image], shifts: Doubles, core_size: float, filter_size: float
) -> Image:
    """Runs the multi-frame method onto the first frame's pixels. `shifts` take each there, as (x, y)."""
    from pybundle import SuperRes

    black = float(dark.mean())
    stack = np.dstack(frames) - black
    calibration = SuperRes.calib_multi_tri_interp(
        flat, stack, core_size, len(flat), shifts=shifts, **_settings(flat, black, filter_size)
    )
    return np.asarray(np.nan_to_num(SuperRes.recon_multi_tri_interp(stack, calibration, numba=False)))


def mosaic_follower(side: int, template: float, resize: float) -> Callable[[Image], complex]:
    """Returns a function that adds a square picture to a mosaic, and gives the probe's shift as x + iy.

    `template` is a share of the side. Pictures are enlarged by `resize`, since it tracks in whole pixels.
    """
    from pybundle import Mosaic

    size = round(side * resize)
    mosaic = Mosaic(
        2 * size, resize=size, templateSize=round(template * size), refSize=size // 2, mindDistForAdd=np.inf
    )

    def follow(picture: Image) -> complex:
        mosaic.add(picture)
        # Its X counts rows.
        return complex(mosaic.currentY - mosaic.initialY, mosaic.currentX - mosaic.initialX) * side / size

    return follow


def stitcher(side: int) -> Callable[[Image], object]:
    """Returns a function that adds a picture of `side` pixels square to a mosaic with default settings."""
    from pybundle import Mosaic

    add: Callable[[Image], object] = Mosaic(2 * side).add
    return add


def _settings(flat: Image, black: float, filter_size: float) -> dict[str, object]:
    middle = (len(flat) - 1) / 2
    place = {"centreX": middle, "centreY": middle, "radius": middle}
    return place | {"filterSize": filter_size, "normalise": flat - black, "autoMask": False, "mask": False}
