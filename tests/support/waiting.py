"""Polls for a condition, with a timeout."""

import time

TIMEOUT_S = 30


def wait_until(condition, description="a condition", timeout_s=TIMEOUT_S):
    """Returns the first true result of `condition`, or raises TimeoutError after `timeout_s`."""
    deadline, interval_s = time.monotonic() + timeout_s, 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {description}")
        time.sleep(interval_s)
        interval_s = min(interval_s * 1.5, 0.1)
    return result
