"""Times, durations and lists of names as people read and type them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import dateparse, formats, timezone
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from . import clock

_MOST_NAMES = 5
_SPELLINGS = {
    "weeks": "w week weeks",
    "days": "d day days",
    "hours": "h hr hrs hour hours",
    "minutes": "m min mins minute minutes",
    "seconds": "s sec secs second seconds",
    "milliseconds": "ms millisecond milliseconds",
}
_CLOCK = r"(?:(\d+)(?:\.| | days?,? ))?(\d+:\d\d:\d\d(?:[.,]\d+)?)"
_AMOUNT = r"(\d+(?:[.,]\d+)?)\s*([^\W\d]+)\.?[\s,]*"
_LONGEST_TEXT = 100


def timestamp(moment: datetime | None, *, zone: bool = False) -> str:
    """The same in every language, for terminals and mails. In the active time zone."""
    if moment is None:
        return ""
    local = timezone.localtime(clock.aware(moment))
    return f"{local:%Y-%m-%d %H:%M:%S %Z}" if zone else f"{local:%Y-%m-%d %H:%M:%S}"


def zoned_timestamp(moment: datetime) -> str:
    return timestamp(moment, zone=True)


def local_time(moment: datetime, *, seconds: bool = False) -> str:
    """As the console writes every time: in the active language and time zone."""
    local = timezone.localtime(clock.aware(moment))
    this_year = local.year == timezone.localtime(clock.now()).year
    # Translators: Django date formats, for a day of this year and of another year.
    day = formats.date_format(local, _("D j M") if this_year else _("D j M Y"))
    return f"{day}, {local.time().isoformat('seconds' if seconds else 'minutes')} {local.tzname()}"


def _unit_names() -> dict[str, str]:
    return {
        "days": pgettext("days, in a typed duration", "d"),
        "hours": pgettext("hours, in a typed duration", "h"),
        "minutes": pgettext("minutes, in a typed duration", "min"),
        "seconds": pgettext("seconds, in a typed duration", "s"),
    }


def _in_units(duration: timedelta) -> list[str]:
    """From days down to seconds. A unit that does not occur is blank."""
    parts = []
    for unit, name in _unit_names().items():
        if unit == "seconds":
            amount = f"{duration.total_seconds():f}".rstrip("0").rstrip(".")
        else:
            whole, duration = divmod(duration, timedelta(**{unit: 1}))
            amount = str(whole)
        parts.append("" if amount == "0" else f"{amount} {name}")
    return parts


def exact_duration(duration: timedelta) -> str:
    """Such as "1 h 30 min", which `parse_duration` reads back."""
    return " ".join(filter(None, _in_units(duration))) or f"0 {_unit_names()['seconds']}"


def rough_duration(duration: timedelta) -> str:
    """In its two largest units."""
    seconds = abs(duration.total_seconds())
    if seconds < 0.9995:
        return _("%s ms") % round(seconds * 1000)
    if seconds < 10 and round(seconds, 1) % 1:
        return f"{formats.number_format(round(seconds, 1))} {_unit_names()['seconds']}"
    parts = _in_units(timedelta(seconds=round(seconds)))
    first = next(index for index, part in enumerate(parts) if part)
    return " ".join(filter(None, parts[first : first + 2]))


def parse_duration(text: str, *, in_form: bool) -> timedelta | None:
    """Reads "1 h 30 min", "01:30:00" and "PT1H30M". `None` for the rest, such as "30" or "1:30".

    A form takes the viewer's own units and fractions. A file must mean the same to everyone, and its
    "1,500 s" could go either way; it may write days as .NET does, "1.05:00:00". Raises `OverflowError`.
    """
    text = text.strip().lower()
    if len(text) > _LONGEST_TEXT:
        return None
    if (match := re.fullmatch(_CLOCK, text)) and not (in_form and re.match(r"\d+\.", text)):
        return timedelta(days=int(match[1] or 0)) + (dateparse.parse_duration(match[2]) or timedelta())
    if re.fullmatch(r"p.*\d.*", text):
        return dateparse.parse_duration(text.upper())
    if re.sub(_AMOUNT, "", text):
        return None
    units = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
    if in_form:
        units |= {name.lower().rstrip("."): unit for unit, name in _unit_names().items()}
    amounts: dict[str, float] = defaultdict(float)
    for number, word in re.findall(_AMOUNT, text):
        if word not in units or (not in_form and (units[word] in amounts or not number.isdigit())):
            return None
        amounts[units[word]] += float(number.replace(",", "."))
    return timedelta(**amounts) if amounts else None


def some_of(names: Sequence[str]) -> str:
    more = [_("%d more") % (len(names) - _MOST_NAMES)] if len(names) > _MOST_NAMES else []
    return ", ".join([*names[:_MOST_NAMES], *more])
