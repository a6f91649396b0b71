"""What the picture says about itself."""

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge, warning_badges
from uncomb.app.ui.widgets.rig_state import UNENHANCED, source_badge, why_no_frames, why_no_rig
from uncomb.app.workflows.live.engine import LiveSnapshot
from uncomb.app.workflows.live.loader import Outcome
from uncomb.app.workflows.session import Session
from uncomb.models.restoration.registry import method_name
from uncomb.models.restoration.restored import WarningKind

_LOW_SIGNAL = 0.06
"""The share of the white level below which a field's peak leaves only about 15 grey levels of 8 bits."""


def badges(
    snapshot: LiveSnapshot, session: Session, frozen: bool, stale: bool, clinical: bool
) -> list[Badge]:
    """Returns the badges of a live picture: its source or state, any stand-in, and its warnings."""
    source, warnings = snapshot.rig.source, snapshot.result.warnings
    if frozen or stale:
        state = "FROZEN" if frozen else "NOT CURRENT"
        result = [Badge(state if source == "live" else f"{state} · {source}", Tone.WARNING)]
    else:
        result = [source_badge(source)]
    match snapshot.outcome:
        case Outcome.PREPARING:
            result.append(Badge(f"Preparing {method_name(session.method)}…", Tone.NEUTRAL))
        case Outcome.FELL_BACK:
            result.append(Badge(f"Fell back to {snapshot.result.provenance.method}", Tone.WARNING))
    if snapshot.method.caution:
        result.append(Badge("Model not recommended", Tone.WARNING))
    # Live knows more than the picture does: what to press, and why no calibration fits.
    wording = {WarningKind.DIFFERS: f"{WarningKind.DIFFERS.label}: press {UNENHANCED}"}
    if snapshot.bundle is None:
        wording[WarningKind.UNFIT] = "Not calibrated"
    elif clinical:
        wording[WarningKind.UNFIT] = "Probe moved or changed"
    for warning, badge in zip(warnings, warning_badges(warnings), strict=True):
        result.append(Badge(wording.get(warning.kind, badge.text), badge.tone))
    if snapshot.raw.brightness.peak < _LOW_SIGNAL:
        light = session.light.status if session.light else None
        is_off = light is not None and not (light.on or light.manual or frozen)
        low = "Too dark" if clinical else "Low signal"
        result.append(Badge("The light is off" if is_off else low, Tone.WARNING))
    return result


def capture_badges(session: Session, news: str) -> list[Badge]:
    result = []
    if session.recording:
        progress = session.recording.progress()
        result.append(Badge(progress.clock("REC"), Tone.WARNING))
        if progress.behind_s > 1:
            result.append(Badge("The disk is falling behind", Tone.WARNING))
        if progress.lost:
            result.append(Badge(f"Frames lost by the camera: {progress.lost:,}", Tone.WARNING))
    return [*result, Badge(news, Tone.GOOD)] if news else result


def obstacle(snapshot: LiveSnapshot | None, session: Session, fault: str) -> tuple[str, str]:
    """Returns why there is no current picture, as a title and its detail, both empty if there is one."""
    rig = session.rig
    if rig is None:
        return why_no_rig(session)
    title, detail = why_no_frames(rig.fb)
    age = f"\nThis picture is {snapshot.age_s():.0f} s old." if snapshot and snapshot.age_s() >= 1 else ""
    if title:
        return title, (detail + age).strip()
    if fault:
        return "The picture cannot be shown", fault
    if snapshot is None:
        return "Waiting for the first frame…", ""
    return ("No new picture", age.strip()) if snapshot.is_stale() else ("", "")
