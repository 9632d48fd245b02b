"""A category's `rate_limit`: its spelling, and the time between two starts that follows from it."""

import math
import re
from functools import lru_cache

_PERIODS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
SPELLING = re.compile(rf"\A([1-9][0-9]{{0,8}})/({'|'.join(_PERIODS)})\Z")

#: A start that comes late lets the next ones come earlier, by at most this many seconds in all. Otherwise
#: each claim's own delay would add to the gap, and a backlog would never reach a high rate.
_CATCH_UP = 0.07
#: The starts of one period are spread over this many seconds more: the catching up, and the time to commit.
_STRETCH = 0.08


@lru_cache(maxsize=256)
def gap(rate_limit: str) -> float:
    """In seconds. Nothing starts under a limit that cannot be read, as after a `QuerySet.update()`."""
    match = SPELLING.match(rate_limit)
    return (_PERIODS[match[2]] + _STRETCH) / int(match[1]) if match else math.inf


def seconds_to_wait(rate_limit: str, last_start: float, now: float) -> float:
    """Below 0, for how long a start has been allowed."""
    if last_start > now + _STRETCH and math.isfinite(gap(rate_limit)):
        return 0  # The clock was set back.
    return last_start + gap(rate_limit) - now


def counted_start(rate_limit: str, last_start: float, now: float) -> float:
    """The time from which the gap after a start at `now` is counted."""
    late = -seconds_to_wait(rate_limit, last_start, now)
    was_idle = late > gap(rate_limit) + 3 * _CATCH_UP
    return now if was_idle else now - min(max(late, 0), _CATCH_UP)
