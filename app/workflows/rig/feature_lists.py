"""Saves what each camera says about its features, from which a stand-in for it can be built."""

import json
from contextlib import closing
from pathlib import Path

from uncomb.app.workflows.rig.config import CameraConfig, RigConfig
from uncomb.app.workflows.rig.devices import make_camera
from uncomb.drivers.errors import DeviceError
from uncomb.drivers.genicam.camera import GenicamCamera
from uncomb.models.atomic import atomic_path

_VERSION = 1


def save_feature_lists(config: RigConfig, path: Path) -> None:
    """Writes the cameras' features as JSON, as they are before any setting. The rig must not be open."""
    cameras = {role: _describe(role, camera) for role, camera in config.cameras.items()}
    with atomic_path(path) as partial:
        partial.write_text(json.dumps({"version": _VERSION, **cameras}, indent=1), encoding="utf-8")


def _describe(role: str, config: CameraConfig) -> dict[str, object]:
    camera = make_camera(role, config) if config.source == "live" else None
    if not isinstance(camera, GenicamCamera):
        return {"driver": config.driver, "error": "This driver has no GenICam features."}
    try:
        with closing(camera):
            camera.open()
            return {"driver": config.driver, **camera.describe()}
    except DeviceError as error:
        return {"driver": config.driver, "error": str(error)}
