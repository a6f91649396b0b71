"""The soak's captures: what the window said of each, checked against what is on the disk."""

import sys
from collections import Counter
from collections.abc import Callable, Generator
from pathlib import Path

from uncomb.app.bench.suites.window.user import ScriptedUser, Steps, pause
from uncomb.app.storage.clip.reader import open_clip
from uncomb.app.storage.clip.records import MOSAIC, is_clip
from uncomb.app.storage.images import read_image
from uncomb.app.workflows.cases.controller import RunningRecording
from uncomb.models.errors import UncombError


class CaptureAudit:
    """Makes captures, notes those that the window confirms, and counts in `tally` any that are lost."""

    def __init__(self, user: ScriptedUser, tally: Counter[str]) -> None:
        self._user, self._tally = user, tally
        self._confirmed: dict[Path, int] = {}
        """The least number of frames that each confirmed capture must hold."""
        self._recording: RunningRecording | None = None
        self._sent = 0
        self._stop_counting: Callable[[], None] = lambda: None

    def save(self, kind: str, ask: Steps) -> Generator[None, None, str]:
        """Asks for a snapshot, the last seconds or a mosaic, and returns the window's refusal, if any."""
        user = self._user
        self._withdraw("was not saved")
        before = self._folders(kind)
        yield from ask
        # The word fades after a moment, and another job may outlast it.
        heard = False
        for _ in user.settle():
            heard |= "saved" in user.live.captures.news
            yield
        if refusal := self._withdraw("was not saved"):
            return refusal
        yield from user.wait_for(f"word of the {kind}", lambda: heard or "saved" in user.live.captures.news)
        if not (made := self._folders(kind) - before):
            self._tally["lost"] += 1
            tell(f"A {kind} was confirmed, but it has no folder.")
        self._confirmed |= dict.fromkeys(made, 1)
        return ""

    def start_recording(self) -> Steps:
        user = self._user
        # A second press within a moment would count as the pedal's bounce.
        yield from pause(0.35)
        yield from user.press("F8")
        self._recording = recording = user.window.session.recording
        assert recording, f"It did not start recording: {user.notices}"
        self._sent, self._stop_counting = 0, user.rig.fb.listen(self._count)
        yield from pause(0.35)
        yield from user.wait_for("a recorded frame", lambda: recording.progress().frames)

    def end_recording(self, cause: str = "") -> Steps:
        """Ends any recording. Given a cause, it has to stop by itself, and the window has to name that."""
        user, recording = self._user, self._recording
        if not recording:
            return
        if cause:
            yield from user.wait_for(f"word that the {cause}", lambda: self._says("Recording stopped", cause))
        self._stop_counting()
        # The last that was counted may still have been on its way to the recording.
        sent = self._sent - 1
        if user.window.session.recording:
            yield from user.press("F8")
        yield from user.wait_for("the recording's end", lambda: not user.live.captures.unfinished_work())
        done, notice = recording.progress(), self._withdraw("Recording stopped")
        if done.fault and not cause:
            self._tally["stopped"] += 1
            tell(f"A recording stopped by itself: {done.fault}")
        if done.folder and "Nothing was saved" not in notice:
            self._confirmed[done.folder] = done.frames if done.fault else max(sent, 1)
        self._recording = None

    def read_back(self) -> None:
        """Reads every frame of every capture, which takes too long for the GUI thread."""
        confirmed, self._confirmed = self._confirmed, {}
        for folder in {*confirmed, *filter(is_clip, self._folders())}:
            try:
                frames = _read_whole(folder)
                if frames < confirmed.get(folder, 0):
                    raise UncombError(f"{folder.name} has {frames} of {confirmed[folder]} frames.")
            except (UncombError, OSError) as error:
                self._tally["lost" if folder in confirmed else "litter"] += 1
                tell(str(error))
            else:
                self._tally.update(captures=folder in confirmed, frames=frames * (folder in confirmed))

    def _count(self, _: object) -> None:
        self._sent += 1

    def _folders(self, kind: str = "") -> set[Path]:
        return set(self._user.window.session.cases_folder.glob(f"*/*-{kind}*"))

    def _says(self, *words: str) -> list[str]:
        shown = self._user.window.notices.shown
        return [key for key, notice in shown.items() if all(word in notice.text for word in words)]

    def _withdraw(self, words: str) -> str:
        """Dismisses the notices that say this, and gives their text."""
        notices, keys = self._user.window.notices, self._says(words)
        text = " ".join(notices.shown[key].text for key in keys)
        for key in keys:
            notices.withdraw(key)
        return text


def tell(text: str) -> None:
    sys.stderr.write(f"soak: {text}\n")


def _read_whole(folder: Path) -> int:
    clip = open_clip(folder)
    for index in range(len(clip)):
        clip.frame(index)
    clip.seen()
    if clip.header.kind == "mosaic":
        read_image(folder / MOSAIC)
    return len(clip)
