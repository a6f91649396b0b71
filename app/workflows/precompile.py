"""Compiles the kernels for 8-bit grey frames, so that the first picture need not wait. Set-up runs it."""

from uncomb.app.workflows.rig import open_rig
from uncomb.models.restoration.pipeline import Pipeline


def precompile() -> None:
    """Calibrates the simulated rig and restores its frames, singly and fused. Numba keeps the kernels."""
    with open_rig() as rig:
        frame = rig.wait_ready().fb.fresh_frame()
        bundle = rig.bundle
    for method, fuse in (("kriging", 1), ("corenet", 1), ("corenet", 2)):
        Pipeline(method, bundle, device="cpu", white_level=frame.white_level, fuse=fuse).warm_up(frame.image)


if __name__ == "__main__":
    precompile()
