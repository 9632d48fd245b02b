"""Values as people and spreadsheets spell them. Each function raises `BadValue` rather than guess."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

from django.utils.translation import gettext as _

from ... import formatting
from ..rows import BadValue, shown
from .text import without_xml_escapes

Choice = TypeVar("Choice")

_YES = {"true", "yes", "y", "1", "1.0", "x", "on", "ja", "wahr", "oui", "vrai", "sí", "si", "verdadero"}
_NO = {"false", "no", "n", "0", "0.0", "off", "nein", "falsch", "non", "faux", "nee", "nej", "falso"}
_TIME = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)? ?(?:([ap])\.?m\.?)?")


class CellError(str):
    """A workbook's #REF! or #N/A, as opposed to a text that reads so."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def plain(value: Any) -> str:
    """Without full-width digits, no-break spaces and letter case."""
    spelled = shown(value) if isinstance(value, list | dict) else str(value)
    return unicodedata.normalize("NFKC", spelled).strip().lower()


def name_key(name: Any) -> str:
    """Makes "Run on Mondays", "run_on_mondays" and "runOnMondays" the same."""
    return re.sub(r"[\W_]+", "", plain(without_xml_escapes(name) if isinstance(name, str) else name))


def text(value: Any) -> str:
    if isinstance(value, CellError):
        raise BadValue(_("The cell holds the spreadsheet error %s.") % value)
    if value is None or isinstance(value, str):
        return value or ""
    is_nan_or_infinite = isinstance(value, float) and not math.isfinite(value)
    if is_nan_or_infinite or isinstance(value, bool | date | time | timedelta | list | dict):
        raise BadValue(_("“%s” is not text. In a spreadsheet, format the cell as text.") % shown(value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def object_id(value: Any) -> str:
    name = text(value).strip()
    if not name:
        raise BadValue(_("The object to run is missing."))
    is_number = re.fullmatch(r"\d[\d.,' ]*(e\+?\d+)?", plain(name))
    return str(whole_number(name)) if is_number and not (name.isascii() and name.isdigit()) else name


def boolean(value: Any) -> bool:
    if plain(value) in _YES | _NO:
        return plain(value) in _YES
    raise BadValue(_("“%s” is neither Yes nor No.") % shown("" if value is None else value))


def whole_number(value: Any) -> int:
    spelled = plain(value).replace("\u2212", "-")
    if isinstance(value, str) and re.fullmatch(r"-?[1-9]\d{0,2}[.,]000", spelled):
        raise BadValue(_("“%s” can be read in two ways. Write it without a separator.") % value)
    # In a whole number, 1.440 and 1,440 can only be thousands.
    grouped = re.fullmatch(r"(-?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3}){0,4})(?:(?!\2)[.,]0+)?", spelled)
    if grouped and isinstance(value, str):
        return int(grouped[1].replace(grouped[2], ""))
    if re.fullmatch(r"[-+]?\d{1,18}([.,]\d{1,18})?(e[-+]?\d\d?)?", spelled):
        number = Decimal(spelled.replace(",", "."))
        if number == int(number):
            return int(number)
    raise BadValue(_("“%s” is not a whole number.") % shown("" if value is None else value))


def choice(options: Mapping[str, Choice], value: Any) -> Choice:
    for name, chosen in options.items():
        if name_key(name) == name_key(value):
            return chosen
    names = ", ".join({name_key(name): name for name in options if not name.isdigit()}.values())
    raise BadValue(_("“%(value)s” is not one of: %(names)s.") % {"value": shown(value or ""), "names": names})


def identifier(value: Any) -> UUID:
    try:
        return UUID(plain(value))
    except ValueError:
        raise BadValue(_("“%s” is not a UUID.") % shown(value)) from None


def time_of_day(value: Any) -> time:
    if isinstance(value, time):
        return value
    if isinstance(value, datetime) and value.year <= 1904:
        return value.time()
    spelled = re.sub(r"^(0001-01-01|1899-12-3[01])[t ]", "", plain(value))
    if re.fullmatch(r"0(\.0)?|0[.,]\d{3,}", spelled) or (isinstance(value, float) and 0 <= value < 1):
        value = timedelta(seconds=round(float(spelled.replace(",", ".")) * 86400))
    if isinstance(value, timedelta) and not value.days:
        return (datetime.min + value).time()
    if (match := _TIME.fullmatch(spelled)) and (match[2] or match[5]):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[5] and 1 <= hour <= 12:
            hour = hour % 12 + (12 if match[5] == "p" else 0)
        elif match[5]:
            hour = 24
        if hour < 24 and minute < 60 and second < 60:
            return time(hour, minute, second, int((match[4] or "").ljust(6, "0")[:6]))
    raise BadValue(_("“%s” is not a time of day. Write it as 18:30:00.") % shown(value))


def duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, time):
        return datetime.combine(date.min, value) - datetime.min
    try:
        if (parsed := formatting.parse_duration(plain(value), in_form=False)) is not None:
            return parsed
    except (OverflowError, ValueError):
        pass
    message = _("“%s” is not a duration with a clear unit. Write it as 01:30:00, PT1H30M or 90 minutes.")
    raise BadValue(message % shown(value))


def items(value: Any) -> list[Any]:
    """A JSON list, or a cell that lists things."""
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return [item for item in re.split(r"""[\s,;\[\]"]+""", value) if item]
    return [] if value is None else [value]


def load_json(source: str) -> Any:
    """Raises ValueError. The standard parser would let the later of two equal keys win silently."""

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(_("the key “%s” comes twice in one object") % shown(key))
            found[key] = value
        return found

    try:
        return json.loads(source, object_pairs_hook=without_duplicates)
    except RecursionError:
        raise ValueError(_("it is nested too deeply")) from None


def json_of_type(expected: type, value: Any) -> Any:
    """A JSON list or object, itself or inside a text."""
    if is_blank(value):
        return expected()
    try:
        parsed = load_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise BadValue(_("This is not valid JSON: %s.") % error) from None
    if not isinstance(parsed, expected):
        raise BadValue(
            _("This must be a JSON list.") if expected is list else _("This must be a JSON object.")
        )
    return parsed
