"""The time, and its two forms: aware for arithmetic, and as the project stores it (`USE_TZ`)."""

from datetime import UTC, datetime, timedelta
from typing import overload

from django.conf import settings
from django.utils import timezone

#: Added to the time. Only `testing` moves it.
offset = timedelta()
#: Under `run_due()`, where rate limits follow this clock instead of the database's.
is_simulated = False


def now() -> datetime:
    return (timezone.now() if settings.USE_TZ else datetime.now(UTC)) + offset


@overload
def aware(value: datetime) -> datetime: ...
@overload
def aware(value: None) -> None: ...
def aware(value: datetime | None) -> datetime | None:
    if value is None or value.tzinfo is UTC:
        return value
    if value.tzinfo is None:
        value = value.replace(tzinfo=timezone.get_default_timezone())
    return value.astimezone(UTC)


@overload
def stored(value: datetime) -> datetime: ...
@overload
def stored(value: None) -> None: ...
def stored(value: datetime | None) -> datetime | None:
    if value is None or settings.USE_TZ:
        return value
    return value.astimezone(timezone.get_default_timezone()).replace(tzinfo=None, fold=0)


def stored_start(value: datetime) -> datetime:
    """Like `stored`, but never read back as an earlier time, which would start a job too soon."""
    if not settings.USE_TZ:
        # A naive time cannot name the second pass of the repeated autumn hour.
        while value.astimezone(timezone.get_default_timezone()).fold:
            value = value.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return stored(value)


def stored_now() -> datetime:
    return stored(now())
