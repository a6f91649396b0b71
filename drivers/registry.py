"""The camera drivers. Rig files, discovery, the Rig page and diagnostics all read this one list."""

from uncomb.drivers import gentl, pylon, replay
from uncomb.drivers.camera import CameraDriver

# Discovery asks them in this order, and the first to find a camera keeps it.
CAMERA_DRIVERS = {
    driver.name: driver
    for driver in (
        pylon.DRIVER,
        gentl.DRIVER,
        replay.DRIVER,
        CameraDriver("simulated", source="simulated"),
    )
}
