"""Who hears the signals of `django.tasks`. Django itself always connects a receiver that logs."""

import logging
from typing import Any

from django.conf import settings
from django.dispatch import Signal
from django.utils.log import RequireDebugTrue

from .framework import signals

#: They read only a result's ID, task and status.
_LOG_RECEIVERS = (signals.log_task_started, signals.log_task_finished)


def project_listens(signal: Signal, sender: type) -> bool:
    plain, asynchronous = signal._live_receivers(sender)
    return bool(asynchronous) or any(receiver not in _LOG_RECEIVERS for receiver in plain)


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
