"""The software trigger: cameras' threads meet here, so that they fire together and share a count."""

import sys
import threading
import time

from uncomb.drivers.pacing import Pacer

# On Windows a wait on a lock ends only at the system's next tick, while `time.sleep` is exact.
_TICK_S = 0.016 if sys.platform == "win32" else 0.0


class TriggerClock:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wait_limits_s: dict[str, float] = {}
        self._periods_s: dict[str, float] = {}
        self._pacer = Pacer()
        self._count = 0

    def join(self, role: str, wait_limit_s: float) -> None:
        """Adds a camera. The others wait up to `wait_limit_s` for it, then go on until it joins again."""
        with self._changed:
            self._wait_limits_s[role] = wait_limit_s

    def leave(self, role: str) -> None:
        with self._changed:
            self._wait_limits_s.pop(role, None)
            self._changed.notify_all()

    def next_count(self, role: str, period_s: float, timeout_s: float) -> int | None:
        """Returns when it is time to fire, at the slowest camera's rate; None if that is not yet."""
        deadline_s = time.perf_counter() + timeout_s
        with self._changed:
            count = self._count
            self._periods_s[role] = period_s
            while self._count == count:
                awaited = self._wait_limits_s.keys() - self._periods_s.keys()
                fire_s = self._pacer.due_s + max((self._wait_limits_s[other] for other in awaited), default=0)
                now_s = time.perf_counter()
                if now_s >= fire_s:
                    self._release(awaited)
                elif now_s >= deadline_s:
                    del self._periods_s[role]
                    return None
                elif awaited:
                    self._changed.wait(min(fire_s, deadline_s) - now_s)
                else:
                    self._wait_exactly(min(fire_s, deadline_s) - now_s)
            return count

    def _wait_exactly(self, wait_s: float) -> None:
        """Waits for at most this long, with the lock released. The last tick is slept through."""
        if wait_s > _TICK_S:
            self._changed.wait(wait_s - _TICK_S)
            return
        self._changed.release()
        try:
            time.sleep(wait_s)
        finally:
            self._changed.acquire()

    def _release(self, absent: set[str]) -> None:
        for role in absent:
            del self._wait_limits_s[role]
        if self._count == 0:
            # The time spent connecting is not to be made up.
            self._pacer = Pacer()
        self._pacer.advance(max(self._periods_s.values()))
        self._periods_s.clear()
        self._count += 1
        self._changed.notify_all()
