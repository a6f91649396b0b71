"""The rig: its file, its running devices, and what is kept with it."""

from uncomb.app.workflows.rig.camera_thread import CameraThread
from uncomb.app.workflows.rig.config import SIMULATED, CameraConfig, RigConfig, SimulatorConfig
from uncomb.app.workflows.rig.feed import BacklogError
from uncomb.app.workflows.rig.geometry import geometry_key
from uncomb.app.workflows.rig.pairing import FramePair
from uncomb.app.workflows.rig.recordings import replay_config
from uncomb.app.workflows.rig.rig import Rig, open_rig
from uncomb.app.workflows.rig.rig_file import (
    RigFileError,
    last_rig,
    read_rig_file,
    remember_rig,
    write_rig_file,
)
from uncomb.app.workflows.rig.status import CameraState, CameraStatus

__all__ = [
    "SIMULATED",
    "BacklogError",
    "CameraConfig",
    "CameraState",
    "CameraStatus",
    "CameraThread",
    "FramePair",
    "Rig",
    "RigConfig",
    "RigFileError",
    "SimulatorConfig",
    "geometry_key",
    "last_rig",
    "open_rig",
    "read_rig_file",
    "remember_rig",
    "replay_config",
    "write_rig_file",
]
