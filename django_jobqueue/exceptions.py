from __future__ import annotations

import shlex
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.translation import gettext as _

if TYPE_CHECKING:
    from .models import JobQueueEntry, JobQueueLogEntry


class InvalidTransition(Exception):
    """The action does not fit the entry's present state."""


class EditConflict(InvalidTransition):
    """Someone else changed the same fields in the meantime."""

    def __init__(self, message: str, fields: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.fields = fields


#: What an action or a save raises to say no. Anything else is a fault.
REFUSALS = (InvalidTransition, ValidationError, PermissionDenied)


class JobFailed(Exception):
    """From `get_result()`: the entry ended without a result."""

    def __init__(self, message: str, entry: JobQueueEntry, log_entry: JobQueueLogEntry | None = None) -> None:
        super().__init__(message)
        self.entry = entry
        self.log_entry = log_entry

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.entry, self.log_entry)


class StopRequested(BaseException):
    """A stop, timeout or shutdown was asked for. Not an `Exception`, so that jobs do not swallow it."""


class GiveUp(Exception):
    """Raised by a job: this failure is final, whatever attempts are left."""


class Retry(Exception):
    """Raised by a job: an ordinary failure that picks its own delay, in seconds or as a `timedelta`."""

    def __init__(self, message: str = "", *, after: float | timedelta | None = None) -> None:
        self.after = _as_wait(after, "Retry")
        wait = "" if self.after is None else f" after {self.after.total_seconds():g} s"
        super().__init__(message or f"The job asked for a retry{wait}.")


class Snooze(Exception):
    """Raised by a job: neither failure nor success. It runs again after that time, or on `wake()`."""

    def __init__(self, message: str = "", *, after: float | timedelta | None = None) -> None:
        self.after = _as_wait(after, "Snooze")
        super().__init__(message)


def _as_wait(after: float | timedelta | None, name: str) -> timedelta | None:
    if after is not None and not isinstance(after, timedelta):
        after = timedelta(seconds=after)
    if after is not None and after < timedelta():
        raise ValueError(f"{name}(after=...) must not be negative.")
    return after


#: As in pyproject.toml. The package is on no index, so pip could not look an extra up by its name.
EXTRAS = {
    "calendars": ["holidays>=0.60"],
    "alerts": ["apprise>=1.9.4"],
    "openapi": ["drf-spectacular>=0.28"],
    "metrics": ["prometheus-client>=0.20"],
    "xlsx": ["openpyxl>=3.1", "XlsxWriter>=3.3.7", "defusedxml>=0.7"],
    "pdf": ["fpdf2>=2.9", "uharfbuzz>=0.40"],
}


def missing_extra(name: str) -> str:
    """The message for a feature whose optional dependencies are not installed."""
    command = shlex.join(["pip", "install", *EXTRAS[name]])
    return _("This needs the %(extra)s extra: %(command)s") % {"extra": name, "command": command}


def import_extra(module: str, extra: str, error: type[Exception]) -> Any:
    try:
        return import_module(module)
    except ImportError as cause:
        raise error(missing_extra(extra)) from cause
