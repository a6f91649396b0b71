import os
import time

SLOWDOWN = int(os.environ.get("UNCOMB_TEST_SLOWDOWN", 1))
"""Lengthens the limits on waits where programs start and compile slowly, as under Wine."""


def wait_until(condition, timeout_s=30):
    """Returns the condition's first true value. The limit is generous, for a loaded machine."""
    deadline = time.perf_counter() + SLOWDOWN * timeout_s
    while not (value := condition()):
        assert time.perf_counter() < deadline, f"Still false after {SLOWDOWN * timeout_s} s"
        time.sleep(0.005)
    return value
