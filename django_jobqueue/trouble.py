"""What keeps one of the queue's own processes from its work. It is logged, and health shows it."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

logger = logging.getLogger("django_jobqueue")

CANNOT_START = "cannot_start"
DATABASE = "database_trouble"
RECEIVER_HANGS = "receiver_hangs"
SLOW_LOOK = "slow_look"
CLOCK = "clock"

#: With the others, jobs still run.
STOPS_WORK = frozenset({CANNOT_START, DATABASE, RECEIVER_HANGS})

LASTS_SECONDS = 10.0
_LOG_AGAIN_SECONDS = 60


class Trouble(NamedTuple):
    code: str
    message: str
    #: It counts for this long. Whoever still has it by then reports it again.
    seconds: float


#: Passes this process's reports on to its dispatcher's row.
listener: Callable[[Trouble], None] | None = None

_logged_at: dict[str, float] = {}


def report(code: str, message: str, *, next_try_in: float = 0) -> None:
    message = " ".join(message.split())[:500]
    now = time.monotonic()
    if now - _logged_at.get(code, -_LOG_AGAIN_SECONDS) >= _LOG_AGAIN_SECONDS:
        _logged_at[code] = now
        logger.warning("%s", message)
    if listener:
        listener(Trouble(code, message, next_try_in + LASTS_SECONDS))
