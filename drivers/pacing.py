"""A schedule of evenly spaced moments, for whatever makes frames in software."""

import time

# Lateness up to this is made up, so the mean rate is exact. Beyond it the schedule slips.
_CATCH_UP_S = 0.1


class Pacer:
    def __init__(self) -> None:
        self.due_s = time.perf_counter()

    def wait(self, timeout_s: float) -> bool:
        """Sleeps until the next moment, for at most `timeout_s`. Returns whether it has come."""
        early_s = self.due_s - time.perf_counter()
        if early_s > 0 and timeout_s > 0:
            time.sleep(min(early_s, timeout_s))
        return early_s <= timeout_s

    def advance(self, period_s: float) -> None:
        self.due_s = max(self.due_s + period_s, time.perf_counter() - _CATCH_UP_S)
