"""The days and hours in which an entry may start."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from .days import DayTest, days_from
from .zones import DAY, TICK, first_day_reaching, instant

GRACE = timedelta(minutes=1)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Span(NamedTuple):
    """Both ends are inside it."""

    start: datetime
    end: datetime


@dataclass(frozen=True)
class Window:
    zone: ZoneInfo
    #: None means every day.
    opens_on: DayTest | None = None
    opens: time = time.min
    closes: time | None = None
    #: Without `closes`: stay open until the same time on the next day, not just until midnight.
    round_the_clock: bool = False

    def span_from(self, at: datetime) -> Span | None:
        """The rest of the window that `at` lies in, or else all of the next one."""
        if self.opens_on is None and self.closes is None and (self.round_the_clock or self.opens == time.min):
            return Span(at, END_OF_TIME)
        for day in days_from(first_day_reaching(at, self.zone)):
            if self.opens_on is None or self.opens_on(day):
                start = instant(day, self.opens, self.zone)
                end = max(start, self._end(day))  # a gap can swallow the whole window
                if at <= end:
                    return Span(max(start, at), end)
        return None

    def next_start(self, at: datetime) -> datetime | None:
        span = self.span_from(at)
        return span.start if span else None

    def may_start(self, due: datetime, now: datetime) -> bool:
        if self.next_start(now) == now:
            return True
        span = self.span_from(due)
        return span is not None and span.start == due <= now and now - span.end <= GRACE

    def _end(self, day: date) -> datetime:
        try:
            if self.closes is not None:
                return instant(day + DAY if self.closes < self.opens else day, self.closes, self.zone)
            return instant(day + DAY, self.opens if self.round_the_clock else time.min, self.zone) - TICK
        except OverflowError:
            return END_OF_TIME
