"""Whether the queue is doing its work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from .. import formatting, trouble
from ..conf import setting
from ..models import JobQueueRunner, JobQueueState, Status
from . import counts, unknown_objects

#: How long a dispatcher that fell silent is reported.
_DEAD_REPORTED_SECONDS = 3600

THRESHOLDS = {
    "min_dispatchers": "Unhealthy with fewer live dispatchers. Default 1.",
    "max_overdue": "Unhealthy when an entry is overdue by more seconds. Default LATE_AFTER_SECONDS.",
    "max_failed": "Unhealthy with more entries failed for good. By default they only warn.",
    "max_undelivered": "Unhealthy with more undelivered notifications. By default they only warn.",
    "max_owner_gone": "Unhealthy with more entries whose owner is gone. By default they only warn.",
}


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    min_dispatchers: int = 1
    max_overdue: float | None = field(default_factory=lambda: setting("LATE_AFTER_SECONDS"))
    max_failed: int | None = None
    max_undelivered: int | None = None
    max_owner_gone: int | None = None

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> Thresholds:
        return cls(**{name: values[name] for name in THRESHOLDS if values.get(name) is not None})


class Finding(NamedTuple):
    code: str
    message: str


@dataclass(kw_only=True)
class Health:
    paused: bool
    dispatchers: list[JobQueueRunner]
    dead_dispatchers: list[JobQueueRunner]
    oldest_overdue: counts.Overdue | None
    failed_for_good: int
    undelivered_notifications: int
    owner_gone: int
    problems: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    @property
    def healthy(self) -> bool:
        return not self.problems

    @property
    def status(self) -> str:
        return "unhealthy" if self.problems else "warning" if self.warnings else "ok"


def check(thresholds: Thresholds | None = None) -> Health:
    thresholds = thresholds or Thresholds()
    state = JobQueueState.current()
    unstopped = [dispatcher for dispatcher in JobQueueRunner.recent() if not dispatcher.stopped_at]
    live = [dispatcher for dispatcher in unstopped if dispatcher.is_alive()]
    silent = [dispatcher for dispatcher in unstopped if dispatcher not in live]
    health = Health(
        paused=state.paused,
        dispatchers=live,
        dead_dispatchers=[each for each in silent if 0 < each.silent_seconds < _DEAD_REPORTED_SECONDS],
        oldest_overdue=counts.oldest_overdue(state),
        # An Error that will be retried is never committed.
        failed_for_good=counts.entries(Status.ERROR),
        undelivered_notifications=counts.undelivered_notifications(),
        owner_gone=counts.entries_whose_owner_is_gone(),
    )
    if mismatch := state.environment_mismatch():
        health.problems.append(Finding("environment", mismatch))
    _check_dispatching(health, thresholds)
    _check_counts(health, thresholds)
    for unknown in unknown_objects.find(most=counts.MOST, dispatchers=live):
        health.warnings.append(Finding("unknown_object", unknown.message))
    return health


def _check_dispatching(health: Health, thresholds: Thresholds) -> None:
    if (live := len(health.dispatchers)) < thresholds.min_dispatchers:
        message = _("No dispatcher is running. Start one with: manage.py run_jobqueue")
        if live:
            values = {"live": live, "wanted": thresholds.min_dispatchers}
            message = _("Only %(live)d of %(wanted)d dispatchers are running.") % values
        health.problems.append(Finding("no_dispatcher", message))
    for dispatcher in health.dispatchers:
        for code, message in dispatcher.present_troubles.items():
            findings = health.problems if code in trouble.STOPS_WORK else health.warnings
            findings.append(Finding(code, f"{dispatcher}: {message}"))
    for dead in health.dead_dispatchers:
        message = _("The dispatcher %(name)s has been silent for %(time)s.")
        facts = {"name": dead, "time": formatting.rough_duration(timedelta(seconds=dead.silent_seconds))}
        health.warnings.append(Finding("dead_dispatcher", message % facts))
    late = health.oldest_overdue
    limit = thresholds.max_overdue
    if health.paused:
        health.warnings.append(Finding("paused", _("The whole queue is paused.")))
    if late and limit is not None and late.seconds > limit:
        facts = {
            "entry": late.description,
            "id": late.id,
            "time": formatting.rough_duration(timedelta(seconds=late.seconds)),
        }
        finding = Finding("overdue", _("“%(entry)s” (%(id)s) is overdue by %(time)s.") % facts)
        (health.warnings if health.paused else health.problems).append(finding)


def _check_counts(health: Health, thresholds: Thresholds) -> None:
    def add_finding(code: str, count: int, limit: int | None, message: str) -> None:
        if count:
            too_many = limit is not None and (count > limit or count == counts.MOST)
            (health.problems if too_many else health.warnings).append(Finding(code, message % count))

    count = health.failed_for_good
    message = ngettext("%d entry has failed for good.", "%d entries have failed for good.", count)
    add_finding("failed_for_good", count, thresholds.max_failed, message)
    count = health.undelivered_notifications
    message = ngettext("%d notification is undelivered.", "%d notifications are undelivered.", count)
    add_finding("undelivered_notifications", count, thresholds.max_undelivered, message)
    count = health.owner_gone
    message = ngettext(
        "%d entry has a deleted or inactive owner.", "%d entries have a deleted or inactive owner.", count
    )
    add_finding("owner_gone", count, thresholds.max_owner_gone, message)
