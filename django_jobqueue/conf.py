"""The `JOBQUEUE` setting: one table of keys, read lazily so that `override_settings` applies."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

if TYPE_CHECKING:
    from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

#: An instance of the project's user model. `None` means that code is acting.
Actor: TypeAlias = "AbstractBaseUser | AnonymousUser | None"


class Option(NamedTuple):
    default: Any
    expected: str
    accepts: Callable[[Any], bool]


def _number(default: float | None, least: float, most: float, *, whole: bool = False) -> Option:
    kinds = (int,) if whole else (int, float)
    expected = f"a {'whole ' if whole else ''}number from {least} to {most}"
    return Option(default, expected, lambda value: type(value) in kinds and least <= value <= most)


def _or_none(option: Option) -> Option:
    return Option(
        option.default, f"{option.expected}, or None", lambda value: value is None or option.accepts(value)
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_address(value: Any) -> bool:
    try:
        validate_email(value)
    except (ValidationError, TypeError):
        return False
    return True


def _is_url(value: object) -> bool:
    return isinstance(value, str) and "://" in value


def _list_of(what: str, accepts: Callable[[Any], bool] = _is_text) -> Option:
    return Option(
        (), f"a list of {what}", lambda value: isinstance(value, list | tuple) and all(map(accepts, value))
    )


#: The keys of one route in `ALERT_ROUTES`.
ROUTE_OPTIONS = {
    "emails": _list_of("email addresses", _is_address),
    "urls": _list_of("Apprise URLs", _is_url),
}

_YEAR = 365 * 86400
LONGEST_LEASE = 86400
MOST_KEEP_DAYS = 36500

OPTIONS: dict[str, Option] = {
    "WORKERS": _number(min(max(os.cpu_count() or 2, 2), 8), 0, 256, whole=True),
    "POLL_SECONDS": _number(1, 0.01, 3600),
    "LEASE_SECONDS": _number(60, 3, LONGEST_LEASE),
    "SHUTDOWN_GRACE_SECONDS": _number(25, 0, _YEAR),
    "RECEIVER_TIMEOUT_SECONDS": _or_none(
        Option(
            30,
            "a number above 0, up to a year",
            lambda value: type(value) in (int, float) and 0 < value <= _YEAR,
        )
    ),
    "MAX_JOB_MEMORY_MB": _or_none(_number(512, 1, 10**7)),
    "MAX_JOBS_PER_PROCESS": _or_none(_number(None, 1, 10**9, whole=True)),
    "COMMANDS": _list_of("management command names"),
    "MIDDLEWARE": _list_of("dotted paths"),
    "ENQUEUE_HOOKS": _list_of("dotted paths"),
    "KEEP_DAYS": _or_none(_number(90, 0, MOST_KEEP_DAYS, whole=True)),
    "KEEP_FAILED_DAYS": _or_none(_number(None, 0, MOST_KEEP_DAYS, whole=True)),
    "ALERT_EMAILS": ROUTE_OPTIONS["emails"],
    "ALERT_URLS": ROUTE_OPTIONS["urls"],
    "ALERT_ROUTES": Option({}, "a dict of category codes and routes", lambda value: isinstance(value, dict)),
    "SITE_URL": _or_none(Option(None, "an address such as https://erp.example.com", _is_url)),
    "LATE_AFTER_SECONDS": _or_none(_number(900, 1, _YEAR)),
    "MONITOR_TOKEN": _or_none(Option(None, "a text", _is_text)),
    "ENVIRONMENT": _or_none(
        Option(None, "a name of at most 100 characters", lambda value: _is_text(value) and len(value) <= 100)
    ),
}


def setting(key: str) -> Any:
    return (getattr(settings, "JOBQUEUE", None) or {}).get(key, OPTIONS[key].default)
