"""Builds the drivers that a rig file names. A vendor's library is loaded only when its camera opens."""

from functools import partial

from uncomb.app.storage.images import list_images, read_image
from uncomb.app.workflows.rig.config import CameraConfig, RigConfig
from uncomb.app.workflows.rig.recordings import replay_camera
from uncomb.drivers.camera import Camera
from uncomb.drivers.registry import CAMERA_DRIVERS
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.drivers.simulated.specimens import Slide


def make_simulator(config: RigConfig) -> Simulator | None:
    if config.source != "simulated":
        return None
    options = config.simulator
    if options.images is None:
        return Simulator(specimen=options.specimen, seed=options.seed, probe=config.simulated_probe)
    slides = [Slide(path.stem, partial(read_image, path)) for path in list_images(options.images)]
    return Simulator(specimen=slides, seed=options.seed, probe=config.simulated_probe)


def names_emulator(config: CameraConfig) -> bool:
    """Tells whether a camera's table names an emulator, as far as is known before it connects."""
    return CAMERA_DRIVERS[config.driver].is_emulated(**config.driver_arguments)


def make_camera(role: str, config: CameraConfig, simulator: Simulator | None = None) -> Camera:
    """Builds the camera for a role, "fb_camera" or "gt_camera", without touching the device."""
    if make := CAMERA_DRIVERS[config.driver].make:
        return make(**config.driver_arguments)
    if config.source == "replay":
        return replay_camera(config)
    assert simulator
    return simulator.fb_camera if role == "fb_camera" else simulator.gt_camera
