"""Points in time. Whether 01/02/2027 is in January is decided once for a whole file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.utils.translation import gettext as _

from ...scheduling.zones import find_zone, proper_name
from ..rows import BadValue, TransferError, as_flag, shown
from . import values

DATE_ORDERS = ("dmy", "mdy")

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
    "november", "december",
)  # fmt: skip
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_NAMED = (
    re.compile(r"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})"),
    re.compile(r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})"),
)
_OFFSET = re.compile(r" ?(z|utc|gmt|(?:utc|gmt)?([-+]\d\d(?::?\d\d)?))$")


def zone_name(value: Any) -> str:
    """The zone's own spelling of "europe/berlin". An unknown name is left for validation to refuse."""
    return proper_name(values.text(value).strip())


@dataclass
class Dates:
    #: Of the times that name none. Blank leaves it to the entry, and then to the project.
    time_zone: str = ""
    order: str = ""
    #: What messages call the place for `order`.
    order_option: str = as_flag("date_order")

    def __post_init__(self) -> None:
        self._order_was_given = bool(self.order)
        self.time_zone = zone_name(self.time_zone)
        if self.time_zone and find_zone(self.time_zone) is None:
            message = _("“%s” is not a known time zone. Use an IANA name such as Europe/Berlin.")
            raise TransferError(message % shown(self.time_zone))

    def zone(self, entry_zone: str = "") -> tzinfo:
        return find_zone(self.time_zone or entry_zone or settings.TIME_ZONE) or ZoneInfo(settings.TIME_ZONE)

    def learn_order(self, cells: Iterable[Any]) -> None:
        """One date such as 31/01/2027 settles the others, unless another contradicts it."""
        orders = set()
        for cell in cells:
            if (match := _YEAR_LAST.match(values.plain(cell))) and match[2] != ".":
                if int(match[1]) > 12:
                    orders.add("dmy")
                elif int(match[3]) > 12:
                    orders.add("mdy")
        if len(orders) == 1 and not self.order:
            self.order = orders.pop()

    def moment(self, value: Any, entry_zone: str = "") -> datetime | None:
        """In UTC. The first day of the year 1 is how .NET says "none"."""
        if values.is_blank(value):
            return None
        try:
            moment = self._as_written(value)
            if moment.year == 1:
                return None
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=self.zone(entry_zone))
                if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                    message = _("The clocks change at “%s”. Add its offset, such as +01:00.")
                    raise BadValue(message % shown(value))
            return moment.astimezone(UTC)
        except (ValueError, OverflowError):
            raise _not_a_date(value) from None

    def day(self, value: Any) -> date:
        try:
            return self._as_written(value).date()
        except (ValueError, OverflowError):
            raise _not_a_date(value) from None

    def _as_written(self, value: Any) -> datetime:
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime.combine(value, time.min)
        spelled = values.plain(value)
        if re.fullmatch(r"[3-7]\d{4}([.,]\d+)?", spelled):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(spelled.replace(",", ".")) * 86400))
        day, rest = self._split(re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "", spelled))
        rest = rest.lstrip("t, ")
        zone = None
        if ":" in rest[:3] and (offset := _OFFSET.search(rest)):
            rest = rest[: offset.start()]
            zone = time.fromisoformat(f"00:00{offset[2] or 'Z'}").tzinfo
        with suppress(BadValue):
            return datetime.combine(day, values.time_of_day(rest) if rest else time.min, zone)
        raise ValueError

    def _split(self, spelled: str) -> tuple[date, str]:
        if match := _YEAR_FIRST.match(spelled):
            return date(*map(int, match.groups())), spelled[match.end() :]
        if match := _YEAR_LAST.match(spelled):
            return self._year_last(match), spelled[match.end() :]
        for match in filter(None, (pattern.match(spelled) for pattern in _NAMED)):
            for number, month in enumerate(_MONTHS, 1):
                if month.startswith(match["month"]):
                    return date(int(match["year"]), number, int(match["day"])), spelled[match.end() :]
        raise ValueError

    def _year_last(self, match: re.Match[str]) -> date:
        first = int(match[1])
        second = int(match[3])
        year = int(match[4])
        dotted = match[2] == "."
        short_year = len(match[4]) == 2
        order = "dmy" if dotted and not self._order_was_given else self.order
        unclear = not order and first != second and max(first, second) <= 12
        if unclear or (short_year and not dotted and not self._order_was_given):
            message = _(
                "“%(value)s” can be read as more than one date. Write it as YYYY-MM-DD, "
                "or say with %(option)s whether the day or the month comes first."
            )
            raise BadValue(message % {"value": match[0], "option": self.order_option})
        day, month = (first, second) if order == "dmy" or (not order and first > 12) else (second, first)
        return date(year + 2000 if short_year else year, month, day)


def _not_a_date(value: Any) -> BadValue:
    return BadValue(_("“%s” is not a date. Write it as 2027-01-31 18:30.") % shown(value))
