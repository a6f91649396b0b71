"""The simulated rig and a recording, both on a bundle small enough to open in a moment."""

from functools import partial

import numpy as np

from tests.app import small_rig
from uncomb.app.storage.images import write_tiff
from uncomb.app.workflows.rig import SIMULATED, devices
from uncomb.drivers.simulated.simulator import Simulator


def small_simulated_rig(monkeypatch):
    """A clinic's rig: no GT camera."""
    monkeypatch.setattr(devices, "Simulator", partial(Simulator, spec=small_rig.fibre().spec))
    return SIMULATED.model_copy(update={"gt_camera": None})


def write_recording(folder, flat="flat.tif", flat_probe=0, bits=8):
    """Three frames of moving tissue, which it returns, and their flat unless that is None."""
    white_level = 2**bits - 1
    frames = [small_rig.fb_frame(np.roll(small_rig.tissue(), 9 * step, 1), bits=bits) for step in range(3)]
    for number, frame in enumerate(frames):
        write_tiff(folder / f"{number}.tif", frame, white_level=white_level)
    if flat:
        image = small_rig.fb_frame(small_rig.EMPTY, bits=bits, probe=flat_probe)
        write_tiff(folder / flat, image, white_level=white_level)
    return frames
