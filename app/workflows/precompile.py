"""Compiles the kernels for grey frames, so that the first picture need not wait. Set-up runs it."""

import numpy as np

from uncomb.app.workflows.live.pace import FUSED_FRAMES
from uncomb.app.workflows.rig import open_rig
from uncomb.models.restoration.pipeline import Pipeline
from uncomb.models.restoration.registry import DEFAULT_METHOD, FALLBACK_METHOD, SMOOTHING, UNENHANCED_METHOD

_LIVE_PIPELINES = (
    (SMOOTHING, 1),
    (FALLBACK_METHOD, 1),
    (UNENHANCED_METHOD, 1),
    (DEFAULT_METHOD, 1),
    (DEFAULT_METHOD, FUSED_FRAMES),
)
"""Each method that Live loads by default, and how many frames it fuses."""


def precompile() -> None:
    """Calibrates the simulated rig, and restores its frame in 8 bits and in 12. Numba keeps the kernels."""
    with open_rig() as rig:
        narrow = rig.wait_ready().fb.fresh_frame().image
        bundle = rig.bundle
    wide = narrow.astype(np.uint16) * 16
    wide.flags.writeable = False  # As a camera's frames are, which to numba is another type.
    for image, white_level in ((narrow, 255), (wide, 4095)):
        for method, fuse in _LIVE_PIPELINES:
            Pipeline(method, bundle, device="cpu", white_level=white_level, fuse=fuse).warm_up(image)


if __name__ == "__main__":
    precompile()
