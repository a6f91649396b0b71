"""Every frame of the FB camera with the conditions it was taken in, and a memory of the last seconds."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from uncomb.app.storage.clip.records import Conditions, FrameRecord, Kind, View
from uncomb.app.storage.clip.writer import ClipOrigin, is_same_format
from uncomb.app.workflows.rig import Rig
from uncomb.app.workflows.rig.feed import Feed
from uncomb.app.workflows.session import Session
from uncomb.drivers.camera import Frame
from uncomb.drivers.lights.status import LightStatus
from uncomb.models import Bundle
from uncomb.models.restoration.pinned import PinnedMethod
from uncomb.models.restoration.registry import FALLBACK_METHOD

_MEMORY_BYTES = 1500 * 10**6
"""Ten seconds at 150 MB/s, and little enough to hold twice in a computer with 8 GB."""


class RingBuffer(Feed[FrameRecord]):
    """Describes and passes on the frames of one rig and one case, and keeps the newest in memory."""

    def __init__(
        self,
        session: Session,
        rig: Rig,
        method_in_use: Callable[[], tuple[PinnedMethod, int] | None],
        recent_s: float = 0,
        bundle_of: Callable[[Rig], Bundle | None] = lambda rig: rig.bundle,
    ) -> None:
        """Keeps `recent_s` seconds. `method_in_use` gives Live's method, if any, and its fused frames.

        `bundle_of` gives the calibration that the rig's frames are shown with, which may be from the frames.
        """
        super().__init__(lambda record: record.frame.image.nbytes)
        self.rig, self.cleared_s = rig, session.cleared_s
        self._session, self._method_in_use, self._recent_s = session, method_in_use, recent_s
        self._bundle_of = bundle_of
        self._recent: deque[FrameRecord] = deque()
        self.held: list[FrameRecord] = []
        """The last seconds up to a frozen frame."""
        self._lock = threading.Lock()
        self._channel = rig.light.status.channel
        self._forget = rig.fb.listen(self._add, on_error=self.report_loss)

    def origin(self, kind: Kind, case: str | None) -> ClipOrigin:
        info = self.rig.fb.info
        camera = f"{info.model} {info.serial}" if info else ""
        if info and self.rig.source == "replay":
            # A replay's serial is its file's name, which may be a patient's.
            camera = info.model
        return ClipOrigin(kind, self.rig.source, camera, case, bool(info and info.lossy))

    def recent(self) -> list[FrameRecord]:
        with self._lock:
            return list(self._recent)

    def hold(self, frame: Frame | None) -> None:
        self.held = [each for each in self.recent() if frame and each.frame.arrived_s <= frame.arrived_s]

    def describe(
        self, frame: Frame, bundle: Bundle | None, method: PinnedMethod, fuse: int, light: LightStatus
    ) -> FrameRecord:
        conditions = Conditions(
            frame.settings,
            None if light.manual else light.percent * light.on,
            bundle.fingerprint if bundle else None,
            self._session.um_per_px,
            View(method.name, method.digest, fuse),
            _fusion_version() if fuse > 1 else None,
            light.channel,
        )
        return FrameRecord(frame, conditions, bundle, method.model)

    def close(self) -> None:
        self._forget()
        self.hold(None)
        with self._lock:
            self._recent.clear()

    def _add(self, frame: Frame) -> None:
        if self._session.cleared_s != self.cleared_s or not self._session.admits(frame):
            return
        method, fuse = self._method_in_use() or (PinnedMethod(FALLBACK_METHOD), 1)
        light = self.rig.light.status
        # A frame that was under way when the channel changed was lit by the old one, if at all.
        if frame.generation >= self.rig.fb.generation:
            self._channel = light.channel
        elif light.channel != self._channel:
            light = replace(light, channel=self._channel)
        record = self.describe(frame, self._bundle_of(self.rig), method, fuse, light)
        recent = self._recent
        with self._lock:
            if recent and not is_same_format(recent[-1].frame, frame):
                recent.clear()
            recent.append(record)
            most = max(1, _MEMORY_BYTES // frame.image.nbytes)
            while len(recent) > most or frame.time_s - recent[0].frame.time_s > self._recent_s:
                recent.popleft()
        self.publish(record)


def _fusion_version() -> int:
    # Live has imported it by now, and a recording without fusion does without its kernels.
    from uncomb.models.restoration.fusion import FUSION_VERSION

    return FUSION_VERSION
