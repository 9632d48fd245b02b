import time


def wait_for(condition, seconds=30, what=None):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise AssertionError(f"Waited {seconds} s for {what or condition}.")
        # Asking takes CPU time from the processes that a long wait is for.
        time.sleep(min(max(waited / 30, 0.02), 0.1))
    return value


def wait_for_status(entry, status, seconds=30):
    def reached():
        entry.refresh_from_db()
        return entry.status == status

    wait_for(reached, seconds, f"{entry} to be {status}")
    return entry
