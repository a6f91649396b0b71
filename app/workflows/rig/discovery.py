"""Finds the devices that are plugged in, and proposes the cameras' roles."""

from dataclasses import dataclass
from pathlib import Path

from uncomb.app.workflows.rig.camera_thread import CameraThread
from uncomb.app.workflows.rig.config import CameraConfig, RigConfig
from uncomb.app.workflows.rig.devices import make_camera
from uncomb.app.workflows.rig.rig import Rig
from uncomb.drivers.camera import FoundCamera
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.link import is_emulator
from uncomb.drivers.lights.discovery import LightPort, find_light_ports
from uncomb.drivers.lights.registry import LightSettings
from uncomb.drivers.lights.settings import ManualSettings
from uncomb.drivers.registry import CAMERA_DRIVERS
from uncomb.models.bundle.pitch import find_pitch


@dataclass(frozen=True)
class DiscoveredCamera:
    config: CameraConfig
    model: str
    pitch_px: float | None = None
    """The pitch of the honeycomb that the camera shows, if any."""
    fault: str = ""


@dataclass(frozen=True)
class DiscoveredDevices:
    cameras: tuple[DiscoveredCamera, ...] = ()
    """The cameras: first those that show a honeycomb, and last those that would not open."""
    ports: tuple[LightPort, ...] = ()
    problems: tuple[str, ...] = ()
    """A sentence for each driver that could not be asked."""


def discover_devices(rig: Rig | None) -> DiscoveredDevices:
    """Broadcasts on the network, and takes a frame from each free camera. The running rig runs on."""
    found, problems = find_cameras()
    cameras = [_inspect(camera, rig) for camera in found]
    cameras.sort(key=lambda camera: (bool(camera.fault), camera.pitch_px is None))
    return DiscoveredDevices(tuple(cameras), tuple(find_light_ports()), tuple(problems))


def find_cameras() -> tuple[list[FoundCamera], list[str]]:
    """Returns the cameras that every driver finds, and a sentence for each search that failed."""
    cameras: dict[tuple[str, str], FoundCamera] = {}
    problems = []
    for driver in CAMERA_DRIVERS.values():
        try:
            for found in driver.find():
                if isinstance(found, DeviceError):
                    problems.append(str(found))
                else:
                    # Most producers also list other vendors' cameras.
                    cameras.setdefault((found.model, found.serial), found)
        except DeviceError as error:
            problems.append(str(error))
    return list(cameras.values()), list(dict.fromkeys(problems))


def propose(found: DiscoveredDevices, light: LightSettings | None = None) -> RigConfig | None:
    """Returns a rig of the first two working cameras as FB and GT, or None. A real `light` is kept."""
    working = [camera for camera in found.cameras if not camera.fault]
    # An emulator never stands in for a real rig's missing camera.
    chosen = [camera.config for camera in [c for c in working if not is_emulator(c.model)] or working]
    if light is None or light.driver == "simulated":
        light = ManualSettings()
    return RigConfig(fb_camera=chosen[0], gt_camera=(*chosen, None)[1], light=light) if chosen else None


def assign(config: RigConfig, role: str, camera: CameraConfig | None) -> RigConfig:
    """Gives a role to a camera. One that has the other role changes places, with its settings."""
    cameras: dict[str, CameraConfig | None] = {"fb_camera": config.fb_camera, "gt_camera": config.gt_camera}
    other = "gt_camera" if role == "fb_camera" else "fb_camera"
    if camera and (held := cameras[other]) and held.is_same_device(camera):
        camera, cameras[other] = held, cameras[role]
    cameras[role] = camera
    if cameras["fb_camera"] is None:
        raise DeviceError("That is the FB camera, which a rig must have: choose another FB camera first.")
    assigned = config.model_copy(update=cameras)
    if assigned.source != "simulated" and assigned.has_simulated_stage:
        assigned = assigned.model_copy(update={"stage": None})
    if assigned.source != "simulated" and assigned.light.driver == "simulated":
        return assigned.model_copy(update={"light": ManualSettings()})
    return assigned


def honeycomb_pitches(rig: Rig) -> dict[str, float | None]:
    """Returns the honeycomb's pitch in each camera's newest frame, by role."""
    frames = {role: camera.newest() for role, camera in rig.cameras.items()}
    return {role: find_pitch(frame.image) if frame else None for role, frame in frames.items()}


def _inspect(found: FoundCamera, rig: Rig | None) -> DiscoveredCamera:
    producer = Path(found.producer) if found.producer else None
    config = CameraConfig.model_validate(
        {"driver": found.driver, "serial": found.serial, "producer": producer}
    )
    for role, running in rig.config.cameras.items() if rig else ():
        if rig and running.is_same_device(config):
            return DiscoveredCamera(config, found.model, honeycomb_pitches(rig)[role])
    camera = CameraThread(found.model, make_camera("", config), config.settings)
    camera.start()
    try:
        return DiscoveredCamera(config, found.model, find_pitch(camera.fresh_frame().image))
    except DeviceError as error:
        return DiscoveredCamera(config, found.model, fault=str(error))
    finally:
        camera.close()
