"""Measurements that the engineer asks of a running rig. Each blocks, so it belongs in a job."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from uncomb.app.workflows.align.focus import Focus
from uncomb.app.workflows.align.inspection import inspect_pair, write_alignment_report
from uncomb.app.workflows.align.resolution import TargetResult, measure_target
from uncomb.app.workflows.align.saved import SignOff, camera_keys, keep_sign_off, nominal_scale
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.session import Session
from uncomb.models.errors import UncombError
from uncomb.models.registration.refusal import CannotMeasureError
from uncomb.models.registration.registrar import Registrar
from uncomb.models.registration.usaf.locate import Pointer

NAME_NEEDED = "A sign-off says who signed it: type your name under Signed by."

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
    session: Session,
    signed_by: str,
    pointer: Pointer | None = None,
    *,
    best_focus: Focus | None = None,
    even_if_failing: bool = False,
) -> tuple[SignOff, Path]:
    """Measures afresh, writes the report, and only then keeps the registration with the rig.

    Args:
        session: The session whose rig is signed off.
        signed_by: The name of the person who signs.
        pointer: An element of the USAF target, if it is not found by itself.
        best_focus: The best that each focus meter has seen, which a pass must come near.
        even_if_failing: Whether a rig that is misaligned or out of focus is recorded as such, or refused.
    """
    rig, signed_by = _open_rig(session), " ".join(signed_by.split())
    if not signed_by:
        raise UncombError(NAME_NEEDED)
    bundle, scale, cameras = rig.bundle, nominal_scale(rig), camera_keys(rig)
    if bundle is None:
        raise UncombError("A registration belongs to a calibrated bundle: calibrate first.")
    with rig.light.in_use():
        pairs = [rig.fresh_pair() for _ in range(_PAIRS)]
    last, registrar = pairs.pop(), Registrar(bundle, scale)
    inspection = inspect_pair(last.fb.image, last.gt.image, registrar, session.method, pointer, best_focus)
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
    if inspection.focus_faults and not even_if_failing:
        raise UncombError(f"{' '.join(inspection.focus_faults)} Focus, and sign off again.")

    now = datetime.now().astimezone()
    path = rig.store.folder / f"alignment-{now:%Y-%m-%d-%H%M%S-%f}.html"
    source = "" if rig.source == "live" else f" ({rig.source.upper()})"
    subtitle = f"{rig.name}{source}, {now:%Y-%m-%d %H:%M %Z}, signed off by {signed_by}"
    facts = [
        (camera.name, f"{info.model} {info.serial}")
        for camera in rig.cameras.values()
        if (info := camera.info)
    ]
    facts.append(("Calibration", f"{bundle.cores:,} cores, {bundle.fingerprint}"))
    write_alignment_report(path, inspection, subtitle, facts)
    focus = inspection.relative_blur_px2, inspection.focus_faults
    record = SignOff(registration, scale, now, signed_by, cameras, bundle.fingerprint, path.name, *focus)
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
