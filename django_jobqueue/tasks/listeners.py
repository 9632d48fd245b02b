"""Sending the signals of `django.tasks`, and who receives them.

Django itself always connects a receiver that logs.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.utils.log import RequireDebugTrue

from .framework import from_backport, signals


def send(name: str, sender: type, result: Any) -> None:
    getattr(signals, name).send(sender, task_result=result)
    # Only for the project's receivers, because the backport would log the same line again.
    if _listens_to_backport(name, sender):
        from_backport("signals", name).send(sender, task_result=result)


def send_finished(sender: type, result: Any) -> None:
    with _log_line_kept_from_sentry():
        send("task_finished", sender, result)


@contextmanager
def _log_line_kept_from_sentry() -> Iterator[None]:
    """The queue has reported the failed run, and Django's ERROR line would be a second event."""
    if not (new_scope := getattr(sys.modules.get("sentry_sdk"), "new_scope", None)):
        yield
        return
    with new_scope() as scope:
        loggers = ("django.tasks", "django_tasks")
        scope.add_event_processor(lambda event, hint: None if event.get("logger") in loggers else event)
        yield


def project_listens(name: str, sender: type) -> bool:
    signal = getattr(signals, name)
    log_receiver = getattr(signals, f"log_{name}")
    return _has_others(signal, log_receiver, sender) or _listens_to_backport(name, sender)


def _listens_to_backport(name: str, sender: type) -> bool:
    signal = from_backport("signals", name)
    return signal is not None and _has_others(signal, from_backport("signals", f"log_{name}"), sender)


def _has_others(signal: Any, log_receiver: object, sender: type) -> bool:
    """The receiver that logs reads only a result's ID, task and status."""
    plain, asynchronous = signal._live_receivers(sender)
    return bool(asynchronous) or any(receiver is not log_receiver for receiver in plain)


def success_is_logged() -> bool:
    """Django's default set-up enables the level, and then drops the record unless `DEBUG` is on."""
    logger: logging.Logger | None = signals.logger
    if not signals.logger.isEnabledFor(logging.INFO):
        return False
    # Sentry replaces this method, and needs no handler.
    if signals.logger.filters or logging.Logger.callHandlers.__module__ != "logging":
        return True
    while logger:
        if any(handler.level <= logging.INFO and not _is_off(handler.filters) for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


def _is_off(filters: list[Any]) -> bool:
    return not settings.DEBUG and RequireDebugTrue in map(type, filters)
