"""Rules that start whenever the window is open, and count in elapsed time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from .occurrence import Occurrence
from .rule import Rule
from .window import Span


class OneOff(Rule):
    def first(self, now: datetime) -> Occurrence | None:
        start = self.window.next_start(self._not_before(now))
        if start == now and self.earliest_start:
            # It fell due in the past, and keeps that place in the queue.
            start = self.window.next_start(self.earliest_start)
        return self._occurrence(start)

    def following(self, last: Occurrence, after: datetime) -> None:
        return None


@dataclass(frozen=True)
class Continuous(Rule):
    delay: timedelta

    def first(self, now: datetime) -> Occurrence | None:
        return self._occurrence(self.window.next_start(self._not_before(now)))

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        return self.first(max(last.at, after) + self.delay)


@dataclass(frozen=True)
class Interval(Rule):
    step: timedelta

    def first(self, now: datetime) -> Occurrence | None:
        return self._occurrence(self.window.next_start(self._not_before(now)))

    def following(self, last: Occurrence, after: datetime) -> Occurrence | None:
        floor = self._later_than(last, after)
        for start, end in self._stretches(last.at):
            if floor <= end:
                steps = max(0, -((start - floor) // self.step))  # rounded up
                return self._occurrence(start + steps * self.step)
        return None

    def count_between(self, last: Occurrence, until: datetime) -> int:
        floor, count = self._later_than(last, last.at), 0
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
