"""The dispatcher's signals: SIGTERM and Ctrl-C begin a shutdown that always ends."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from ...conf import setting
from .. import forks
from ..shared_memory import NEVER

#: After `SHUTDOWN_GRACE_SECONDS`, workers get this long to record their outcomes.
RECORDING_SECONDS = 5


class _OutOfTime(BaseException):
    """The shutdown's last deadline passed while this process was stuck in a call."""


class Shutdown:
    def __init__(self, on_deadline: Callable[[float], None]) -> None:
        """`on_deadline` is called from the signal handler."""
        self.grace_ends = NEVER
        self._on_deadline = on_deadline

    @property
    def has_begun(self) -> bool:
        return self.grace_ends != NEVER

    def is_overdue(self) -> bool:
        return time.monotonic() > self.grace_ends + RECORDING_SECONDS

    @contextmanager
    def handling_signals(self) -> Iterator[int]:
        """Yields a descriptor that becomes readable when a signal arrives."""
        arrived, notify = map(forks.private, os.pipe())
        os.set_blocking(arrived, False)
        os.set_blocking(notify, False)
        handlers = {
            signal.SIGTERM: self._begin,
            signal.SIGINT: self._begin,
            signal.SIGCHLD: lambda number, frame: None,
        }
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        before[signal.SIGALRM] = signal.getsignal(signal.SIGALRM)
        wakeup_before = signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        try:
            with suppress(_OutOfTime):
                yield arrived
        finally:
            if self.has_begun:
                signal.alarm(0)
            signal.set_wakeup_fd(wakeup_before)
            for number, handler in before.items():
                signal.signal(number, handler)
            forks.close(arrived)
            forks.close(notify)

    def _begin(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        grace = setting("SHUTDOWN_GRACE_SECONDS")
        if not self.has_begun:
            self.grace_ends = now + grace
        elif number == signal.SIGINT and now > self.grace_ends - grace + 0.5:
            # A second Ctrl-C ends the jobs now. One within half a second is a wrapper's copy of the first.
            self.grace_ends = min(self.grace_ends, now)
        self._on_deadline(self.grace_ends)
        signal.signal(signal.SIGALRM, _run_out_of_time)
        signal.alarm(int(max(self.grace_ends - now, 0)) + RECORDING_SECONDS + 2)


def _run_out_of_time(number: int, frame: FrameType | None) -> None:
    # The clean-up that follows may hang as well.
    signal.alarm(3)
    raise _OutOfTime
