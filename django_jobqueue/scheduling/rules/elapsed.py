"""Rules that start whenever the window is open, and count in elapsed time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ..occurrence import Occurrence
from ..window import Span
from ..zones import instant, wall_clock
from .base import Rule


class OneOff(Rule):
    def first(self, now: datetime) -> Occurrence | None:
        start = self.window.next_start(self._not_before(now))
        if start == now and self.earliest_start:
            # It fell due in the past, and keeps that place in the queue.
            start = self.window.next_start(self.earliest_start)
        return self._occurrence(start)

    def following(self, last: Occurrence, after: datetime) -> None:
        return None


class Repeating(Rule):
    def first(self, now: datetime) -> Occurrence | None:
        wanted = self._not_before(now)
        return self._instead_of(wanted, self.window.next_start(wanted))

    def carry_over(self, planned: Occurrence, now: datetime) -> Occurrence | None:
        local = planned.ruled_out
        wanted = instant(local.date(), local.time(), self.window.zone) if local else planned.at
        return self.first(max(wanted, now))

    def _instead_of(self, wanted: datetime, at: datetime | None) -> Occurrence | None:
        found = self._occurrence(at)
        if found and found.at > wanted:
            return replace(found, ruled_out=wall_clock(wanted, self.window.zone))
        return found


@dataclass(frozen=True)
class Continuous(Repeating):
    delay: timedelta

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        return self.first(max(last.at, after) + self.delay)


@dataclass(frozen=True)
class Interval(Repeating):
    step: timedelta

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        floor = self._later_than(last, after)
        for start, end in self._stretches(last.at):
            if floor <= start:
                return self._instead_of(self._on_grid(last.at, floor), start)
            if floor <= end:
                return self._occurrence(self._on_grid(start, floor))
        return None

    def _on_grid(self, start: datetime, floor: datetime) -> datetime:
        return start - (start - floor) // self.step * self.step  # rounded up

    def count_between(self, last: Occurrence, until: datetime) -> int:
        floor = self._later_than(last, last.at)
        count = 0
        for start, end in self._stretches(last.at):
            if start > until:
                break
            too_early = max(0, -((start - floor) // self.step))
            count += max(0, (min(end, until) - start) // self.step + 1 - too_early)
        return count

    def _stretches(self, last: datetime) -> Iterator[Span]:
        """The first and last occurrence of each window, so that an outage costs a step per day."""
        try:
            while span := self.window.span_from(last + self.step):
                last = span.end - (span.end - span.start) % self.step
                yield Span(span.start, last)
        except OverflowError:
            return
