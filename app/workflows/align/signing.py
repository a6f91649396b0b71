"""Measurements that the engineer asks of a running rig. Each blocks, so it belongs in a job."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from uncomb.app.workflows.align.inspection import inspect_pair, write_alignment_report
from uncomb.app.workflows.align.resolution import TargetResult, measure_target
from uncomb.app.workflows.align.saved import SignOff, camera_keys, keep_sign_off, nominal_scale
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.session import Session
from uncomb.models.errors import UncombError
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.relative_blur import relative_blur_px2
from uncomb.models.registration.usaf.locate import Pointer

_PAIRS = 4  # Enough to see the rig shake.
_STEADY_PX = 0.3  # A small part of the pass limit.


def measure_resolution(session: Session, pointer: Pointer | None = None) -> TargetResult:
    """Measures the target. Sets the session's scale too, given a calibration and certain groups."""
    rig = _open_rig(session)
    bundle, registered = rig.bundle, None
    registrar = Registrar(bundle, nominal_scale(rig))
    with rig.light.in_use():
        pair = rig.fresh_pair() if rig.gt else None
        fb = pair.fb.image if pair else rig.fb.fresh_frame().image
    if pair:
        with suppress(CannotMeasureError):
            registered = pair.gt.image, registrar.register(fb, pair.gt.image)
    result = measure_target(fb, registrar.decomb, session.method, pointer, registered)
    _keep_scale(session, rig, result if bundle is rig.bundle else None)
    return result


def sign_off(
    session: Session, signed_by: str = "", pointer: Pointer | None = None, *, even_if_failing: bool = False
) -> tuple[SignOff, Path]:
    """Measures afresh, writes the report, and only then keeps the registration with the rig."""
    rig = _open_rig(session)
    bundle, scale, cameras = rig.bundle, nominal_scale(rig), camera_keys(rig)
    if bundle is None:
        raise UncombError("A registration belongs to a calibrated bundle: calibrate first.")
    with rig.light.in_use():
        pairs = [rig.fresh_pair() for _ in range(_PAIRS)]
    last, registrar = pairs.pop(), Registrar(bundle, scale)
    inspection = inspect_pair(last.fb.image, last.gt.image, registrar, session.method, pointer)
    registration = inspection.registration
    others = [registrar.register(pair.fb.image, pair.gt.image, registration) for pair in pairs]
    jitter_px = float(np.max([each.distance_px(registration) for each in others]))
    if jitter_px > _STEADY_PX + 3 * registration.uncertainty_px:
        raise UncombError(
            f"The pictures moved by {jitter_px:.1f} px meanwhile: let the rig settle and sign off again."
        )
    misalignment = registration.misalignment(scale)
    if not (misalignment.passes or even_if_failing):
        raise UncombError(
            f"The misalignment is now {misalignment.worst_px:.2f} px: adjust, and sign off again."
        )

    now = datetime.now().astimezone()
    path = rig.store.folder / f"alignment-{now:%Y-%m-%d-%H%M%S-%f}.html"
    source = "" if rig.source == "live" else f" ({rig.source.upper()})"
    signature = f", signed off by {signed_by.strip()}" if signed_by.strip() else ""
    facts = [
        (camera.name, f"{info.model} {info.serial}")
        for camera in rig.cameras.values()
        if (info := camera.info)
    ]
    facts.append(("Calibration", f"{bundle.cores:,} cores, {bundle.fingerprint}"))
    write_alignment_report(path, inspection, f"{rig.name}{source}, {now:%Y-%m-%d %H:%M %Z}{signature}", facts)
    blur = relative_blur_px2(inspection.view, inspection.gt, registration)
    record = SignOff(
        registration, scale, now, signed_by.strip(), cameras, bundle.fingerprint, path.name, blur
    )
    keep_sign_off(rig, record)
    _keep_scale(session, rig, inspection.target)
    return record, path


def _open_rig(session: Session) -> Rig:
    if session.rig is None:
        raise UncombError("No rig is open: open one from the File menu.")
    return session.rig


def _keep_scale(session: Session, rig: Rig, result: TargetResult | None) -> None:
    if result and result.named and rig.bundle and session.rig is rig:
        session.set_scale(result.um_per_px)
