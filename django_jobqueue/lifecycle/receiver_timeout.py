"""`RECEIVER_TIMEOUT_SECONDS`: interrupting a receiver, in the queue's own processes."""

import math
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

from .. import trouble
from ..conf import setting

#: Set in the queue's own processes. Elsewhere SIGALRM is not ours to use.
is_enforced = False

#: For a receiver that catches the interruption.
_AGAIN_SECONDS = 2
#: For a receiver after one that has used up their common time.
_LEAST_SECONDS = 0.2

#: The receiver that is being called, and when its time is up.
_current: tuple[Callable[..., object], float] | None = None


class ReceiverTimeout(Exception):
    pass


class _Interrupt(KeyboardInterrupt):
    """`except Exception` lets it pass, and psycopg cancels its statement as for Ctrl-C."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    if _current:
        raise _Interrupt


def call_limited(receiver: Callable[..., object], call: Callable[[], object], ends_by: float) -> None:
    """Receivers that it calls in turn share its time. `ends_by` is a monotonic time that may shorten that."""
    global _current
    seconds = min(
        setting("RECEIVER_TIMEOUT_SECONDS") or math.inf, max(ends_by - time.monotonic(), _LEAST_SECONDS)
    )
    may_interrupt = is_enforced and threading.current_thread() is threading.main_thread()
    if _current or not may_interrupt or math.isinf(seconds):
        call()
        return
    handler = signal.signal(signal.SIGALRM, _interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)
    try:
        try:
            _current = receiver, time.monotonic() + seconds
            call()
        finally:
            _current = None
    except _Interrupt as interrupt:
        raise ReceiverTimeout(
            f"It took more than {seconds:.1f} s. See RECEIVER_TIMEOUT_SECONDS."
        ) from interrupt
    finally:
        _current = None
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)


def report_if_stuck() -> None:
    """For another thread: C code may ignore the signal."""
    if (current := _current) and time.monotonic() > current[1] + _AGAIN_SECONDS:
        name = getattr(current[0], "__qualname__", current[0])
        trouble.report(trouble.RECEIVER_HANGS, f"The receiver {name} hangs, and cannot be interrupted.")
