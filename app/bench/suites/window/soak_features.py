"""The parts of a day's use that the soak checks by their results, while no fault is active."""

import random
import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from uncomb.app.bench.suites.window.soak_captures import CaptureAudit
from uncomb.app.bench.suites.window.user import ScriptedUser, Steps
from uncomb.app.storage.case_contents import EXPORTS
from uncomb.app.storage.dataset import open_dataset
from uncomb.app.storage.dataset.check import find_problems
from uncomb.app.storage.home import home_folder
from uncomb.app.workflows.rig.probe_watcher import ProbeState
from uncomb.drivers.simulated.probe import ProbeSettings
from uncomb.models.restoration.restored import Provenance

if TYPE_CHECKING:
    from uncomb.app.ui.workspaces.collect.page import CollectPage
    from uncomb.app.ui.workspaces.review.page import ReviewPage

FEATURE_COUNTS = {
    "fusion": "fusion switched on and off, and seen in the picture",
    "replug": "probes plugged in again, and found at their angle",
    "no flat": "unknown probes self-calibrated, and the known one recognised after",
    "still": "best stills of a patient's clip, in clinical mode",
    "export": "stills exported to DICOM, with the patient's details",
    "deidentify": "cases de-identified, with none of those details",
    "scan": "scans by the stage, whose regions all verify",
}
"""What each key of the tally counts."""
_PATIENT = {"family_name": "Soakworth", "given_name": "Marigold", "id": "SOAK-PATIENT"}
_CLIP_FRAMES = 16
_TURNS_DEG = (20, 170)
"""The least and the most by which a probe is turned, so that it is never near its calibration's angle."""
_SCAN_FIELDS = 2
"""The simulated slide has no two bare squares side by side, so at least one of these gives a region."""


class FeatureChecks:
    """Uses each feature as its user would, from Live, and counts it in `tally` if its result is right."""

    def __init__(self, user: ScriptedUser, captures: CaptureAudit, tally: Counter[str]) -> None:
        self._user, self._captures, self._tally = user, captures, tally
        self._random, self._datasets = random.Random(0), 0
        self.activities: list[Callable[[], Steps]] = [
            self._switch_fusion,
            self._replug_probe,
            self._use_unknown_probe,
            self._see_patient,
            self._scan_slide,
        ]

    def put_probe_back(self) -> None:
        """Plugs in the rig's own probe, at the place and angle of its calibration."""
        self._user.simulator.adjust_probe(**dict(ProbeSettings()))

    def _switch_fusion(self) -> Steps:
        user, button = self._user, self._user.live.column.fusion
        # Only a click keeps fusion on where it cannot keep up.
        for _ in range(1 + button.isChecked()):
            yield from user.click("Fusion")
        yield from self._snapshot_of("a fused picture", lambda made: made.frames_contributing > 1)
        yield from user.click("Fusion")
        yield from self._snapshot_of("a single frame's picture", lambda made: made.fuse == 1)
        self._tally["fusion"] += 1

    def _replug_probe(self) -> Steps:
        user, turn_deg = self._user, self._random.randint(*_TURNS_DEG)

        def is_found(made: Provenance) -> bool:
            return not made.self_calibrated and abs(abs(made.replugged_deg or 0) - turn_deg) <= 1

        yield from user.in_thread(lambda: user.simulator.replug(seed=turn_deg, angle_deg=turn_deg))
        yield from self._snapshot_of(f"a picture of a probe turned by {turn_deg} degrees", is_found)
        yield from self._return_to_own_probe()
        self._tally["replug"] += 1

    def _use_unknown_probe(self) -> Steps:
        user, seed = self._user, self._random.randrange(1000)
        yield from user.in_thread(lambda: user.simulator.replug(seed, number=1))
        yield from self._snapshot_of("a self-calibrated picture", lambda made: made.self_calibrated)
        yield from user.wait_for(
            "word of an unknown probe", lambda: user.rig.probe_status.state is ProbeState.UNKNOWN
        )
        yield from self._return_to_own_probe()
        self._tally["no flat"] += 1

    def _return_to_own_probe(self) -> Steps:
        rig = self._user.rig

        def is_own(made: Provenance) -> bool:
            return bool(rig.bundle and made.calibration == rig.bundle.fingerprint and not made.replugged_deg)

        yield from self._user.in_thread(self.put_probe_back)
        yield from self._snapshot_of("a picture by the rig's own calibration", is_own)

    def _snapshot_of(self, what: str, is_wanted: Callable[[Provenance], bool]) -> Steps:
        """Waits for such a picture by the chosen method, and saves it for the audit to read back."""
        user, live = self._user, self._user.live
        yield from user.wait_for(
            what, lambda: live.shown and user.is_restored() and is_wanted(live.shown.result.provenance)
        )
        yield from self._captures.save("snapshot", user.press("F7"))

    def _see_patient(self) -> Steps:
        user, captures, session = self._user, self._captures, self._user.window.session
        yield from captures.end_recording()
        yield from user.menu("Clinical mode")
        yield from user.click("Next patient", "New case…", within=user.window.banner)
        yield from user.wait_for("the form for a case", user.live.case_form.isVisible)
        for name, text in _PATIENT.items():
            user.live.case_form.fields[name].setText(text)
        yield from user.click("Start case")
        yield from user.wait_for(
            "the patient's name", lambda: _PATIENT["given_name"] in user.window.banner.name.text()
        )
        yield from captures.start_recording()
        yield from user.wait_for(
            "a short clip", lambda: session.recording and session.recording.progress().frames >= _CLIP_FRAMES
        )
        yield from captures.end_recording()
        assert session.case
        yield from self._review_case(session.case.folder / EXPORTS)
        yield from user.menu("Clinical mode")

    def _review_case(self, exports: Path) -> Steps:
        user = self._user
        yield from user.visit("review")
        page = cast("ReviewPage", user.page)
        yield from user.wait_for("the patient's clip", lambda: page.picture and page.browser.case)
        page.transport.slider.setValue(page.transport.slider.maximum() // 2)
        yield from user.click("Best still")
        yield from user.wait_for(
            "a best still", lambda: page.pane.request and page.pane.request.treatment.best_still
        )
        assert page.picture
        assert page.picture.restored.provenance.frames_contributing > 1, "A best still drew on one frame."
        self._tally["still"] += 1

        yield from user.click("Share")
        page.exports.format.buttons["dicom"].click()
        yield from user.click("Export frame")
        yield from user.wait_for("the still's export", lambda: not page.exports.is_busy)
        named = list(exports.glob("*.dcm"))
        assert _details_in(named) == set(_PATIENT), f"An export lacks the patient's details. {user.notices}"
        self._tally["export"] += 1

        yield from user.click("De-identified")
        yield from user.wait_for("the case's export", lambda: not page.sharing.is_busy)
        assert list(exports.glob("*/*.dcm")), f"No case was de-identified. {user.notices}"
        assert not _details_in(list(exports.glob("*/*"))), "A de-identified case names its patient."
        self._tally["deidentify"] += 1

    def _scan_slide(self) -> Steps:
        user, stage = self._user, self._user.rig.stage
        assert stage
        yield from self._captures.end_recording()
        yield from user.visit("collect")
        page, self._datasets = cast("CollectPage", user.page), self._datasets + 1
        # Two names take turns, since the page holds one open and lists each new name among the recent.
        folder = home_folder() / f"dataset-{self._datasets % 2}"
        yield from user.in_thread(partial(shutil.rmtree, folder, ignore_errors=True))
        page.open_dataset(folder)
        for text in ("Start", "Lock"):
            yield from user.settle()
            yield from user.click(text)
        page.scan_bar.columns.show_value(_SCAN_FIELDS)
        page.scan_bar.rows.show_value(1)
        yield from user.settle()
        yield from user.click("Scan")
        yield from user.settle()
        outcome = page.steps.outcome.text()

        def verify() -> None:
            dataset = open_dataset(folder)
            scan = dataset.scan()
            assert scan, f"The scan did not start. {outcome}"
            assert 0 < len(dataset.regions) == _SCAN_FIELDS - scan.empty, f"The scan fell short. {outcome}"
            assert not (problems := find_problems(dataset)), " ".join(problems)
            # The next round starts from the same place, with tissue in view.
            stage.move_to(scan.grid.corner, stage.stops).result()

        yield from user.in_thread(verify)
        self._tally["scan"] += 1


def _details_in(files: list[Path]) -> set[str]:
    """Returns the names of the patient's fields whose text is anywhere in these files or their names."""
    contents = [file.name.encode() + file.read_bytes() for file in files]
    return {name for name, text in _PATIENT.items() if any(text.encode() in each for each in contents)}
