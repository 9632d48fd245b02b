"""`retry_backoff`: the wait before a retry doubles with each failure."""

from __future__ import annotations

import random
from datetime import timedelta

from ..models.entry import JobQueueEntry

#: Unless the Rerun Delay itself is longer.
CAP = timedelta(hours=1)
JITTER = 0.2


def delay(entry: JobQueueEntry) -> timedelta:
    """The wait after the entry's latest failure, which `attempts` already counts."""
    if not entry.retry_backoff:
        return timedelta(seconds=entry.rerun_delay)
    base = max(entry.rerun_delay, 1)
    doubled = base * 2 ** min(entry.attempts - 1, 30)
    cap = max(CAP.total_seconds(), base)
    # The jitter goes up from the doubled delay, and down from the cap.
    least = max(min(doubled, cap * (1 - JITTER)), base)
    return timedelta(seconds=random.uniform(least, min(doubled * (1 + JITTER), cap)))
