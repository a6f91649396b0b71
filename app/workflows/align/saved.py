"""What a rig keeps of its alignment: the nominal scale and the last sign-off."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from weakref import WeakSet

from pydantic import Field

from uncomb.app.workflows.rig import Rig, geometry_key
from uncomb.models.registration.geometry import Registration
from uncomb.models.registration.registrar import NOMINAL_SCALES, check_nominal_scale

_signed_while_open: WeakSet[Rig] = WeakSet()


@dataclass(frozen=True)
class _Nominal:
    scale: Annotated[float, Field(ge=NOMINAL_SCALES[0], le=NOMINAL_SCALES[1])]


@dataclass(frozen=True)
class SignOff:
    registration: Registration
    nominal_scale: float
    time: datetime
    signed_by: str
    cameras: tuple[str, ...]
    """Each camera's `geometry_key`."""
    calibration: str
    """The bundle's fingerprint."""
    report: str
    """The file's name in the rig's folder."""
    relative_blur_px2: float | None = None
    """The FB's blur variance less the GT's, in square FB pixels, if it was measured."""
    focus_faults: tuple[str, ...] = ()
    """What was out of focus, in sentences."""

    @property
    def passes(self) -> bool:
        """Whether the rig was both aligned and in focus."""
        return self.registration.misalignment(self.nominal_scale).passes and not self.focus_faults


def nominal_scale(rig: Rig) -> float:
    """Returns FB pixels to one GT pixel, as the rig was designed."""
    kept = rig.store.read("nominal", _Nominal)
    return kept.scale if kept else 1.0


def set_nominal_scale(rig: Rig, scale: float) -> None:
    rig.store.write("nominal", _Nominal(check_nominal_scale(scale)))


def signed_off(rig: Rig) -> SignOff | None:
    """Returns the last sign-off, unless a camera, its geometry or the cores' grid has changed since.

    A simulated bench starts afresh each time, and recordings opened without a rig file share one folder.
    Their sign-off lasts only while they are open.
    """
    if (rig.source == "simulated" or rig.path is None) and rig not in _signed_while_open:
        return None
    kept = rig.store.read("alignment", SignOff)
    return kept if kept and kept.cameras == camera_keys(rig) and rig.shares_grid(kept.calibration) else None


def keep_sign_off(rig: Rig, record: SignOff) -> None:
    rig.store.write("alignment", record)
    _signed_while_open.add(rig)


def camera_keys(rig: Rig) -> tuple[str, ...]:
    return tuple(geometry_key(info) if (info := camera.info) else "" for camera in rig.cameras.values())
