import time


def wait_until(condition, timeout_s=30):
    """Returns the condition's first true value. The limit is generous, for a loaded machine."""
    deadline = time.perf_counter() + timeout_s
    while not (value := condition()):
        assert time.perf_counter() < deadline, f"Still false after {timeout_s} s"
        time.sleep(0.005)
    return value
