"""Tells the user, once, why the picture is not what they chose, and offers the remedy."""

import time
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from uncomb.app.ui.page import Context
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.files import FLATS, ask_file
from uncomb.app.workflows.live.engine import LiveEngine, LiveSnapshot
from uncomb.app.workflows.live.loader import Outcome

_KEY, _KEPT_KEY = "live", "live/kept"
_SELF_CALIBRATED = "This picture is calibrated from itself, and sharpens as the probe moves."
_PLAINLY = {
    Outcome.MISMATCH: "The probe has moved or been changed, so this picture is only smoothed.",
    Outcome.UNCALIBRATED: "This probe is not calibrated, so this picture is only smoothed.",
}
_SETTLE_S = 0.5
"""How long a state must last to raise a notice, so that one odd frame is only labelled on the picture."""


def keep_calibration(context: Context, engine: LiveEngine) -> None:
    """Gives the rig the self-calibration that the newest picture was made with."""
    if (snapshot := engine.newest()) and snapshot.can_keep_calibration and snapshot.bundle:
        context.jobs.run(
            partial(snapshot.rig.use_bundle, snapshot.bundle, origin="scene"),
            lambda _: context.notices.post("The calibration is kept.", Tone.GOOD, key=_KEPT_KEY),
            key=_KEPT_KEY,
        )


class Advice:
    def __init__(self, context: Context, engine: LiveEngine, page: QWidget) -> None:
        self._context, self._engine, self._page = context, engine, page
        self.clinical = False
        self._seen: object = None
        self._told: object = None
        self._since_s = 0.0

    def follow(self, snapshot: LiveSnapshot | None) -> None:
        method = self._context.session.method
        state = snapshot and (
            snapshot.rig,
            snapshot.rig.bundle,
            method,
            snapshot.outcome,
            snapshot.can_keep_calibration,
            self.clinical,
        )
        if state != self._seen:
            self._seen, self._since_s = state, time.perf_counter()
        if state != self._told and (snapshot is None or time.perf_counter() - self._since_s > _SETTLE_S):
            self._told = state
            self._context.notices.withdraw(_KEY)
            if snapshot:
                self._tell(snapshot)

    def _tell(self, snapshot: LiveSnapshot) -> None:
        context = self._context
        post = partial(context.notices.post, tone=Tone.WARNING, key=_KEY)
        is_recording = snapshot.rig.source == "replay" and snapshot.rig.path is None
        if snapshot.outcome is Outcome.FELL_BACK:
            text = f"This is {snapshot.result.provenance.method}. {snapshot.cause}"
            post(text, action=("Try again", partial(self._try_again, context.session.method)))
        elif snapshot.outcome is Outcome.RESTORED and snapshot.can_keep_calibration:
            why = "The calibration did not fit. " if snapshot.rig.bundle else ""
            keep = "Keep it", partial(keep_calibration, context, self._engine)
            action = ("Choose the flat…", self._ask_flat) if is_recording else keep
            post(why + _SELF_CALIBRATED, tone=Tone.NEUTRAL, action=action)
        elif snapshot.outcome in (Outcome.MISMATCH, Outcome.UNCALIBRATED):
            if is_recording:
                post(snapshot.cause, action=("Choose the flat…", self._ask_flat))
            else:
                offer = "Recalibrate…" if snapshot.rig.bundle else "Calibrate…"
                text = _PLAINLY[snapshot.outcome] if self.clinical else snapshot.cause
                post(text, action=(offer, context.calibrate))

    def _try_again(self, method: str) -> None:
        self._told = self._seen = None
        self._engine.use_method(method)

    def _ask_flat(self) -> None:
        ask_file(self._page, "Choose the recording's flat", FLATS, self._replay_with)

    def _replay_with(self, flat: Path) -> None:
        """Opens the recording again, so that a flat among its frames is left out of the playback."""
        session = self._context.session
        if session.rig and (recording := session.rig.config.fb_camera.path):
            self._context.change_rig(partial(session.open_recording, recording, flat))
