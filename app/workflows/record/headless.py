"""Recording with no window."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from uncomb.app.storage.clip.progress import RecordingProgress
from uncomb.app.storage.clip.writer import require_vacant
from uncomb.app.workflows.record.recording import Recording
from uncomb.app.workflows.record.ring_buffer import RingBuffer
from uncomb.app.workflows.rig import SIMULATED, Rig, read_rig_file
from uncomb.app.workflows.session import Session
from uncomb.models.errors import UncombError
from uncomb.models.restoration.pinned import pin_method

_LIGHT_TIMEOUT_S = 15
"""Longer than any controller takes to answer or to fail."""


@contextmanager
def open_for_recording(
    rig_file: Path | None, folder: Path, light_percent: float | None
) -> Iterator[tuple[Session, Rig]]:
    """Yields a session and its rig, lit and streaming. The GT camera is left alone."""
    require_vacant(folder)
    config = read_rig_file(rig_file) if rig_file else SIMULATED
    with closing(Session()) as session:
        session.open(config.without_gt(), rig_file)
        assert session.rig
        _set_light(session.rig.wait_ready(), light_percent)
        session.rig.fb.fresh_frame()
        session.rig.wait_for_probe()
        yield session, session.rig


def record_clip(
    session: Session, rig: Rig, folder: Path, seconds: float, on_second: Callable[[], object]
) -> RecordingProgress:
    """Records `seconds` into `folder`, with the session's method. Ctrl+C stops and keeps the clip."""
    method, told = pin_method(session.method), 0
    with closing(RingBuffer(session, rig, lambda: (method, 1))) as ring_buffer:
        recording = Recording(ring_buffer, lambda: folder, seconds=seconds)
        try:
            with suppress(KeyboardInterrupt):
                while not recording.wait(0.1):
                    if recording.progress().seconds + 0.5 > told + 1:
                        told += 1
                        on_second()
        finally:
            recording.stop()
            recording.wait()
    return recording.progress()


def _set_light(rig: Rig, percent: float | None) -> None:
    status = rig.light.status
    if percent is None:
        if not (status.manual or status.on):
            raise UncombError(
                "The light starts off: give --light PERCENT, or --light 0 to record in the dark."
            )
    elif status.manual:
        raise UncombError("This rig's light is set by hand: set it at its controller and leave out --light.")
    elif not 0 <= percent <= status.max_percent:
        raise UncombError(f"This light is capped at {status.max_percent:g}%: give --light from 0 to that.")
    else:
        rig.light.set(percent).result(_LIGHT_TIMEOUT_S)
