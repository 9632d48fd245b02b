"""The few types that a cell can have, and the error for what is no table."""

import json
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any, TypeAlias

from django.utils.duration import duration_string

from .. import limits

Cell: TypeAlias = str | bool | int | float | Decimal | date | datetime | time | timedelta | None

_PLAIN = frozenset({type(None), bool, int, float, Decimal, date, timedelta})


def plain(value: Any, zone: tzinfo | None) -> Cell:
    """Times are given in `zone`, without an offset: spreadsheets know none."""
    if type(value) in _PLAIN:
        return value  # type: ignore[no-any-return]
    if isinstance(value, Enum):
        return plain(getattr(value, "label", value.value), zone)
    if not isinstance(value, str):
        if isinstance(value, datetime):
            return _in_zone(value, zone) if value.tzinfo else value
        if isinstance(value, time):
            return value.replace(tzinfo=None)
        if isinstance(value, date | timedelta | Decimal):
            return value
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False, default=str)
        elif isinstance(value, bytes | memoryview):
            value = bytes(value).decode(errors="backslashreplace")
    return limits.storable(str(value))


def _in_zone(moment: datetime, zone: tzinfo | None) -> Cell:
    try:
        return moment.astimezone(zone).replace(tzinfo=None)
    except OverflowError:
        # `datetime.max`, as "never", lies after the year 9999 in a zone further east.
        return str(moment)


def as_text(cell: Cell) -> str:
    """The spelling that is the same in every country."""
    if cell is None:
        return ""
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return duration_string(cell) if isinstance(cell, timedelta) and cell.days >= 0 else str(cell)


def is_number(cell: Cell) -> bool:
    return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)


class ReportError(Exception):
    """What the report returned cannot be made into its file."""
