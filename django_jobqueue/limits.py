"""How much a row may hold, and how text and JSON are made to fit."""

import json
import math
import re
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.utils.translation import gettext as _

PARAMETER_STRING = 10_000
JSON_BYTES = 1_000_000
JSON_DEPTH = 50
ERROR_MESSAGE = 2_048
CALL_STACK = 64_000
OUTPUT = 256_000
PROGRESS_MESSAGE = 250

#: An entry's JSON columns. Code that reads many entries leaves them out.
BULKY_ENTRY_FIELDS = ("parameters", "declaration", "context")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def storable(text: str) -> str:
    """With a replacement character for each one that a database or a file would refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def cut_marker(count: int, unit: str = "characters") -> str:
    return f" [... {count:,} {unit} cut ...] "


def bounded(text: str, limit: int) -> str:
    """Text that every database takes, at most `limit` long. A cut keeps the head and the tail."""
    if len(text) > limit:
        kept = (limit - len(cut_marker(len(text)))) // 2
        text = text[:kept] + cut_marker(len(text) - 2 * kept) + text[-kept:]
    return storable(text)


def json_problem(value: Any, depth: int = 0) -> str:
    """Why the value cannot be stored as JSON; blank if it can."""
    if isinstance(value, str):
        return "" if is_storable(value) else _("it holds a NUL or an unpaired surrogate character")
    if value is None or isinstance(value, int):
        return "" if not value or value.bit_length() < 1024 else _("it holds a number that is too large")
    if isinstance(value, float):
        return "" if math.isfinite(value) else _("it holds NaN or infinity")
    if not isinstance(value, dict | list | tuple):
        return _("it holds a value of type %s") % type(value).__name__
    if depth >= JSON_DEPTH:
        return _("it is nested deeper than %d levels") % JSON_DEPTH
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str | int):
                return _("it has a key that is not text")
        value = [*value, *value.values()]
    for item in value:
        if problem := json_problem(item, depth + 1):
            return problem
    return ""


def json_size(value: Any) -> int:
    return len(_ENCODER.encode(value).encode())


def _with_text(value: Any, depth: int = 0) -> Any:
    """Decimals, dates, times and UUIDs as text, also where they are keys."""
    if depth > JSON_DEPTH:
        raise RecursionError  # at once, because a value that contains itself has no end
    if isinstance(value, dict):
        return {
            key if isinstance(key, tuple) else _with_text(key): _with_text(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_with_text(item, depth + 1) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID) else value


def storable_result(value: Any) -> tuple[Any, str]:
    """A job's return value as plain JSON data, and a note if it could not be kept whole."""
    if value is None:
        return None, ""
    if problem := json_problem(value):
        with suppress(RecursionError):
            value = _with_text(value)
            problem = json_problem(value)
    if problem:
        return None, f"The return value was dropped because it is not JSON: {problem}."
    text = json.dumps(value, ensure_ascii=False)
    if len(text.encode()) > JSON_BYTES:
        # Escapes and multi-byte characters take up to six bytes each.
        return bounded(text, JSON_BYTES // 6), "The return value was cut because it is larger than 1 MB."
    return json.loads(text), ""
