"""PyFibreBundle, set up as its documentation says. Only benchmarks need it installed."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from uncomb.models.arrays import Image

NAME = "PyFibreBundle"


def is_installed() -> bool:
    return find_spec("pybundle") is not None


def fastest(flat: Image, pitch_px: float) -> Callable[[Image], Image]:
    """Triangular interpolation under numba, with no filter, to a square as large as the frame's shorter side."""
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
    """Triangular interpolation onto a square frame's own pixels, so that it can be scored."""
    import pybundle

    side, black = len(flat), float(dark.mean())
    middle = (side - 1) / 2
    calibration = pybundle.calib_tri_interp(
        flat,
        core_size,
        side,
        centreX=middle,
        centreY=middle,
        radius=middle,
        filterSize=filter_size,
        normalise=flat - black,
        autoMask=False,
        mask=False,
    )
    # Without a mask, its numba path returns wrong values.
    return lambda frame: np.nan_to_num(pybundle.recon_tri_interp(frame - black, calibration, numba=False))
