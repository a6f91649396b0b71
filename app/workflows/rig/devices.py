"""Builds the drivers that a rig file names. A vendor's library is loaded only when its camera opens."""

from functools import partial

from uncomb.app.storage.images import list_images, read_image
from uncomb.app.workflows.rig.config import CameraConfig, RigConfig
from uncomb.app.workflows.rig.recordings import replay_camera
from uncomb.drivers.camera import Camera
from uncomb.drivers.gentl import gentl_camera
from uncomb.drivers.gentl_producer import EMULATED_PRODUCER, installed_producers
from uncomb.drivers.pylon import is_emulated_serial, pylon_camera
from uncomb.drivers.simulated.simulator import Simulator
from uncomb.drivers.simulated.specimens import Slide


def make_simulator(config: RigConfig) -> Simulator | None:
    if config.source != "simulated":
        return None
    options = config.simulator
    if options.images is None:
        return Simulator(specimen=options.specimen, seed=options.seed)
    slides = [Slide(path.stem, partial(read_image, path)) for path in list_images(options.images)]
    return Simulator(specimen=slides, seed=options.seed)


def names_emulator(config: CameraConfig) -> bool:
    """As far as can be told before the camera connects."""
    if config.driver == "gentl":
        producers = [config.producer] if config.producer else installed_producers()
        return {producer.name for producer in producers} == {EMULATED_PRODUCER}
    return config.driver == "pylon" and is_emulated_serial(str(config.serial))


def make_camera(role: str, config: CameraConfig, simulator: Simulator | None = None) -> Camera:
    match config.driver:
        case "replay":
            return replay_camera(config)
        case "simulated":
            assert simulator
            return simulator.fb_camera if role == "fb_camera" else simulator.gt_camera
        case "pylon":
            return pylon_camera(str(config.serial), config.features)
        case "gentl":
            return gentl_camera(str(config.serial), config.producer, config.features)
