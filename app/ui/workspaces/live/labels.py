"""What the picture says about itself."""

from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.rig_state import DISAGREES, source_badge, why_no_frames, why_no_rig
from uncomb.app.workflows.live.engine import LiveSnapshot
from uncomb.app.workflows.live.recipes import method_title
from uncomb.app.workflows.live.restorers import Outcome
from uncomb.app.workflows.session import Session

_LOW_SIGNAL = 0.06
_SATURATED = 0.001


def badges(
    snapshot: LiveSnapshot, session: Session, frozen: bool, stale: bool, clinical: bool
) -> list[Badge]:
    source, restoration = snapshot.rig.source, snapshot.restoration
    if frozen or stale:
        state = "FROZEN" if frozen else "NOT CURRENT"
        result = [Badge(state if source == "live" else f"{state} · {source}", Tone.WARNING)]
    else:
        result = [source_badge(source)]
    match restoration.outcome:
        case Outcome.PREPARING:
            result.append(Badge(f"Preparing {method_title(session.method)}…", Tone.NEUTRAL))
        case Outcome.FELL_BACK:
            result.append(Badge(f"Fell back to {restoration.method}", Tone.WARNING))
        case Outcome.MISMATCH:
            result.append(
                Badge("Probe moved or changed" if clinical else "Calibration does not fit", Tone.WARNING)
            )
        case Outcome.UNCALIBRATED:
            result.append(Badge("Not calibrated", Tone.WARNING))
    light = session.light.status if session.light else None
    if snapshot.saturated_share > _SATURATED:
        result.append(Badge("Too bright" if clinical else "Saturated", Tone.WARNING))
    elif snapshot.raw.brightness.peak < _LOW_SIGNAL:
        is_off = light is not None and not (light.on or light.manual or frozen)
        low = "Too dark" if clinical else "Low signal"
        result.append(Badge("The light is off" if is_off else low, Tone.WARNING))
    if restoration.disagrees:
        result.append(DISAGREES)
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
    """Why there is no current picture, as a title and its detail. Both are empty if there is one."""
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
