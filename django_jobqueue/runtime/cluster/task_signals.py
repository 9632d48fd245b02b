"""Keeping the tickets of our own cluster from the project's django-q2 receivers.

Those expect the project's tasks: enqueued in a request, stamped at `pre_enqueue`, and saved. django-q2
lets a receiver's exception end the process. Only the cluster's own processes are ever muted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.dispatch import Signal
from django_q.signals import post_execute, post_execute_in_worker, pre_execute

_set_aside: dict[Signal, list[Any]] = {}


def mute() -> None:
    # Django has no public way to list a signal's receivers.
    for signal in (pre_execute, post_execute_in_worker, post_execute):
        _set_aside[signal] = signal.receivers
        signal.receivers = []


@contextmanager
def unmuted() -> Iterator[None]:
    """For the project's code, and the job processes forked meanwhile: they may run tasks with `sync`."""
    for signal, receivers in _set_aside.items():
        signal.receivers = receivers
    try:
        yield
    finally:
        mute()
