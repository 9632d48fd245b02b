"""What the `active` flag of a file says about an entry."""

from ..models import JobQueueEntry, Status
from ..models.choices import Origin


def is_active(entry: JobQueueEntry) -> bool:
    """Whether it would run again by itself."""
    returns_to_hold = entry.origin == Origin.RUN_NOW_FROM_HOLD
    if entry.status == Status.ERROR:
        return entry.recurring and not (entry.stop_on_final_failure or returns_to_hold)
    held = entry.hold_requested or entry.cancel_requested or (returns_to_hold and entry.recurring)
    return entry.status not in (Status.ON_HOLD, Status.FINISHED) and not held
