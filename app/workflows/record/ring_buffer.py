"""Every frame of the FB camera with the conditions it was taken in, and a memory of the last seconds."""

import threading
from collections import deque
from collections.abc import Callable

from uncomb.app.storage.clip.records import Conditions, FrameRecord, Kind
from uncomb.app.storage.clip.writer import ClipOrigin, is_same_format
from uncomb.app.workflows.live.recipes import PinnedMethod
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.rig.feed import Feed
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus
from uncomb.models import Bundle

_MEMORY_BYTES = 1500 * 10**6


class RingBuffer(Feed[FrameRecord]):
    """For one rig and one case. `recipe` tells what is on the screen, on the camera's thread."""

    def __init__(
        self, session: Session, rig: Rig, recipe: Callable[[], PinnedMethod], recent_s: float = 0
    ) -> None:
        super().__init__(lambda frame_record: frame_record.frame.image.nbytes)
        self.rig, self.cleared_s = rig, session.cleared_s
        self._session, self._recipe, self._recent_s = session, recipe, recent_s
        self._recent: deque[FrameRecord] = deque()
        self.held: list[FrameRecord] = []
        """The last seconds up to a frozen frame."""
        self._lock = threading.Lock()
        self._forget = rig.fb.listen(self._add)

    def origin(self, kind: Kind, case: str | None) -> ClipOrigin:
        info = self.rig.fb.info
        return ClipOrigin(kind, self.rig.source, f"{info.model} {info.serial}" if info else "", case)

    def recent(self) -> list[FrameRecord]:
        with self._lock:
            return list(self._recent)

    def hold(self, frame: Frame | None) -> None:
        self.held = [each for each in self.recent() if frame and each.frame.arrived_s <= frame.arrived_s]

    def describe(
        self, frame: Frame, bundle: Bundle | None, recipe: PinnedMethod, light: LightStatus
    ) -> FrameRecord:
        conditions = Conditions(
            frame.settings,
            None if light.manual else light.percent * light.on,
            bundle.fingerprint if bundle else None,
            self._session.um_per_px,
            recipe.view,
        )
        return FrameRecord(frame, conditions, bundle, recipe.model)

    def close(self) -> None:
        self._forget()
        self.hold(None)
        with self._lock:
            self._recent.clear()

    def _add(self, frame: Frame) -> None:
        if self._session.cleared_s != self.cleared_s or not self._session.admits(frame):
            return
        frame_record, recent = (
            self.describe(frame, self.rig.bundle, self._recipe(), self.rig.light.status),
            self._recent,
        )
        with self._lock:
            if recent and not is_same_format(recent[-1].frame, frame):
                recent.clear()
            recent.append(frame_record)
            most = max(1, _MEMORY_BYTES // frame.image.nbytes)
            while len(recent) > most or frame.time_s - recent[0].frame.time_s > self._recent_s:
                recent.popleft()
        self.publish(frame_record)
