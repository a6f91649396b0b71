"""Rigs of emulated cameras."""

from dataclasses import replace

from tests.drivers.cameras.helpers import SMALL, write_frames
from uncomb.app.workflows.rig import CameraConfig, discovery
from uncomb.drivers.pylon import emulator_features, find_pylon_cameras, pylon_camera
from uncomb.drivers.registry import CAMERA_DRIVERS


def emulated(serial, folder, images, **settings):
    features = emulator_features(write_frames(folder, images))
    settings = {"exposure_ms": 1, "frame_rate_hz": 100, "region": SMALL} | settings
    return CameraConfig(driver="pylon", serial=serial, features=features, **settings)


def plug_in(monkeypatch, folder, images_by_serial):
    """Makes a search find emulated cameras that show these images, and keeps it off the network."""
    # The emulator reads a lone file only once. Two are read at each frame, so a test can change them.
    features = {
        serial: emulator_features(write_frames(folder / serial, [image, image]))
        for serial, image in images_by_serial.items()
    }
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    monkeypatch.setattr(discovery, "find_light_ports", list)
    find_with_pylon(
        monkeypatch,
        lambda: [c for c in find_pylon_cameras(True) if c.serial in features],
        make=lambda serial, **_: pylon_camera(serial, features[serial]),
    )


def find_with_pylon(monkeypatch, find, **changes):
    monkeypatch.setitem(CAMERA_DRIVERS, "pylon", replace(CAMERA_DRIVERS["pylon"], find=find, **changes))
