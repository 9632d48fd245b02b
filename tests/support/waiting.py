import time


def wait_for(condition, seconds=30, what=None):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {seconds} s for {what or condition}.")
        time.sleep(0.02)
    return value


def wait_for_status(entry, status, seconds=30):
    def reached():
        entry.refresh_from_db()
        return entry.status == status

    wait_for(reached, seconds, f"{entry} to be {status}")
    return entry
