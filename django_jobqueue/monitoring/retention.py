"""Deleting what is older than `KEEP_DAYS` or its category's `keep_days`, in short transactions."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import IntegrityError
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from .. import clock, db
from ..conf import MOST_KEEP_DAYS, setting
from ..db import portions, sqlite, transactions
from ..lifecycle import deleting
from ..models import (
    JobQueueBatch,
    JobQueueCategory,
    JobQueueEntry,
    JobQueueEvent,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueReport,
    LogStatus,
    Status,
    Trigger,
)
from ..models.choices import UNFINISHED
from ..notifications import late_runs

logger = logging.getLogger("django_jobqueue")

PORTION = 500
#: Well under the time after which the dispatcher kills maintenance as hung. The next round goes on.
ROUND_SECONDS = 300
_EVENTS_PER_SEARCH = 100_000


class Policy(NamedTuple):
    cutoff: datetime
    #: `None` stands for every row that is in none of the `exceptions`.
    category: str | None
    exceptions: tuple[str, ...] = ()

    def covers(self, column: str) -> Q:
        return ~Q((f"{column}__in", self.exceptions)) if self.category is None else Q((column, self.category))


class _Search(NamedTuple):
    kind: str
    rows: QuerySet[Any]
    #: The column whose index has the oldest rows first, if there is one.
    age: str | None


def prune(
    *, days: int | None = None, dry_run: bool = False, seconds: float | None = ROUND_SECONDS
) -> dict[str, int]:
    """Returns how many rows of each kind went. `days` stands in for `KEEP_DAYS`."""
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    gone = dict.fromkeys([*_KINDS, "batches"], 0)
    for kind, rows, age in _searches(setting("KEEP_DAYS") if days is None else days, dry_run):
        for keys in _portions(rows, age) if age else _portions_by_key(rows):
            if time.monotonic() > deadline:
                return gone
            gone[kind] += len(_deletable(rows, keys)) if dry_run else _delete(rows, keys)
    return gone


def _searches(days: int | None, dry_run: bool) -> list[_Search]:
    """In the order in which their rows are deleted."""
    failed_days = setting("KEEP_FAILED_DAYS")
    policies = _policies(days)
    searches = [
        _Search(kind, old_rows(policy), age)
        for kind, (old_rows, age) in _KINDS.items()
        for policy in policies
    ]
    if failed_days is not None:
        searches.append(_Search("entries", _long_failed_entries(_cutoff(failed_days)), "created_at"))

    # Members stay as long as their batch does, and it goes after the last of them.
    batches = _old_batches(days, failed_days)
    may_go = Q(batch=None) | Q(batch_callback__isnull=False) | Exists(batches.filter(pk=OuterRef("batch")))
    searches = [
        each._replace(rows=each.rows.filter(may_go)) if each.kind == "entries" else each for each in searches
    ]
    if not dry_run:
        batches = batches.filter(~Exists(JobQueueEntry.objects.members_of(OuterRef("pk"))))
    return [*searches, _Search("batches", batches, "completed_at")]


def _cutoff(days: int) -> datetime:
    return clock.stored(clock.now() - timedelta(days=days))


def _policies(default_days: int | None) -> list[Policy]:
    own = db.rows(JobQueueCategory).values_list("code", "keep_days").exclude(keep_days=None)
    policies = [Policy(_cutoff(min(days or 0, MOST_KEEP_DAYS)), code) for code, days in own]
    if default_days is not None:
        policies.append(Policy(_cutoff(default_days), None, tuple(str(each.category) for each in policies)))
    return policies


def _undelivered(link: str) -> Exists:
    waiting = db.rows(JobQueueNotification).filter(deliver_at__isnull=False)
    return Exists(waiting.filter(**{link: OuterRef("pk")}))


def _old_reports(policy: Policy) -> QuerySet[Any]:
    reports = db.rows(JobQueueReport).alias(code=Coalesce("log_entry__category_code", Value("")))
    # A report's row is written before its file, while the run is still open.
    reports = reports.exclude(log_entry__status=LogStatus.IN_PROCESS)
    return reports.filter(policy.covers("code"), ~_undelivered("report"), created_at__lt=policy.cutoff)


def _old_notifications(policy: Policy) -> QuerySet[Any]:
    code = Coalesce("log_entry__category_code", "entry__category__code", Value(""))
    notifications = db.rows(JobQueueNotification).alias(code=code)
    return notifications.filter(
        policy.covers("code"), ~late_runs.prevents_repeat(), deliver_at=None, created_at__lt=policy.cutoff
    )


def _old_log_entries(policy: Policy) -> QuerySet[Any]:
    runs = db.rows(JobQueueLogEntry)
    in_error = db.rows(JobQueueEntry).filter(pk=OuterRef("entry"), status=Status.ERROR)
    # A Run Once after the failure does not explain the Error.
    later = runs.filter(entry=OuterRef("entry"), pk__gt=OuterRef("pk")).exclude(trigger=Trigger.RUN_ONCE)
    return runs.filter(
        policy.covers("category_code"),
        ~Exists(in_error) | Exists(later),
        ~_undelivered("log_entry"),
        started_at__lt=policy.cutoff,
        ended_at__lt=policy.cutoff,
    )


def _unneeded_one_offs() -> QuerySet[Any]:
    links = db.rows(JobQueueEntry.run_after.through).filter(to_jobqueueentry=OuterRef("pk"))
    return db.rows(JobQueueEntry).filter(
        ~Exists(links.exclude(from_jobqueueentry__status=Status.FINISHED)),
        ~Exists(JobQueueLogEntry.objects.open_for(OuterRef("pk"))),
        # A declared one-off would be made anew, and run again. SQLite would take IS NULL for selective.
        Exact(Coalesce("key", Value("")), ""),
        recurring=False,
    )


def _old_entries(policy: Policy) -> QuerySet[Any]:
    return _unneeded_one_offs().filter(
        policy.covers("category"), status=Status.FINISHED, finished_at__lt=policy.cutoff
    )


def _long_failed_entries(cutoff: datetime) -> QuerySet[Any]:
    """No column says since when an entry is in Error, so everything that can date it must be old."""
    runs = db.rows(JobQueueLogEntry).filter(entry=OuterRef("pk"), ended_at__gte=cutoff)
    alerts = db.rows(JobQueueNotification).filter(
        entry=OuterRef("pk"), kind=JobQueueNotification.Kind.FINAL_FAILURE, created_at__gte=cutoff
    )
    return _unneeded_one_offs().filter(
        ~Exists(runs),
        ~Exists(alerts),
        ~Q(last_ready_state__gte=cutoff),
        ~Q(expiration__range=(cutoff, clock.stored_now())),
        status=Status.ERROR,
        created_at__lt=cutoff,
    )


def _old_batches(days: int | None, failed_days: int | None) -> QuerySet[Any]:
    """A callback that has not succeeded may still need its batch."""
    batches = db.rows(JobQueueBatch)
    if days is None:
        return batches.none()
    entries = db.rows(JobQueueEntry).filter(batch=OuterRef("pk"))
    has_no_error = ~Exists(entries.filter(status=Status.ERROR))
    return batches.filter(
        has_no_error if failed_days is None else has_no_error | Q(completed_at__lt=_cutoff(failed_days)),
        ~Exists(entries.filter(status__in=UNFINISHED)),
        completed_at__lt=_cutoff(days),
    )


def _old_events(policy: Policy) -> QuerySet[Any]:
    """The other actions are the audit trail, and stay as long as their entry."""
    actions = (JobQueueEvent.Action.WAKE, JobQueueEvent.Action.SKIP)
    events = db.rows(JobQueueEvent).filter(action__in=actions, created_at__lt=policy.cutoff)
    return events.filter(policy.covers("entry__category"))


#: In this order, because reports and notifications find their category through the log row.
#: Beside each is the `age` of its `_Search`.
_KINDS: dict[str, tuple[Callable[[Policy], QuerySet[Any]], str | None]] = {
    "reports": (_old_reports, "created_at"),
    "notifications": (_old_notifications, "created_at"),
    "log_entries": (_old_log_entries, "started_at"),
    "events": (_old_events, None),
    "entries": (_old_entries, "finished_at"),
}


def _portions(rows: QuerySet[Any], age: str) -> Iterator[list[Any]]:
    """Along the index on `age`, so that rows which must stay are passed only once."""
    size = PORTION // 5 if rows.model is JobQueueEntry else PORTION
    ahead = rows
    while portion := list(ahead.order_by(age, "pk").values_list(age, "pk")[:size]):
        yield [key for _, key in portion]
        if len(portion) < size:
            return
        moment, key = portion[-1]
        ahead = rows.filter(Q((f"{age}__gt", moment)) | Q(pk__gt=key), **{f"{age}__gte": moment})


def _portions_by_key(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """A search may read the whole table, so each finds the keys for many portions."""
    # The sum keeps the database from walking the primary key where another index would find the rows.
    keys = rows.order_by(F("pk") + 0).values_list("pk", flat=True)
    ahead = keys
    while found := list(ahead[:_EVENTS_PER_SEARCH]):
        yield from portions.of_count(found, PORTION)
        if len(found) < _EVENTS_PER_SEARCH:
            return
        ahead = keys.filter(pk__gt=found[-1])


def _deletable(rows: QuerySet[Any], keys: list[Any]) -> list[Any]:
    rows = rows.filter(pk__in=keys)
    if rows.model is not JobQueueEntry:
        return list(rows.values_list("pk", flat=True))
    facts = rows.values_list("pk", "held_key", "finished_at", "unique_for")
    now = clock.now()
    return [
        key
        for key, held, finished, lasts in facts
        if not held or (finished and clock.aware(finished) + lasts <= now)
    ]


def _delete(rows: QuerySet[Any], keys: list[Any]) -> int:
    model = rows.model
    try:
        with transactions.write():
            # Checked again under the lock: someone may have restarted an entry since.
            locked = db.locked_rows(model, skip_locked=True).filter(pk__in=keys)
            count = deleting.delete(model, _deletable(rows, [*locked.values_list("pk", flat=True)]))
    except IntegrityError as error:
        # The project protects a row with a foreign key. That must not keep its neighbours.
        if len(keys) == 1:
            logger.info("The old %s %s is still in use: %s", model._meta.verbose_name, keys[0], error.args[0])
            return 0
        return _delete(rows, keys[: len(keys) // 2]) + _delete(rows, keys[len(keys) // 2 :])
    if db.backend().has_one_writer and len(keys) >= PORTION // 5:
        time.sleep(sqlite.PAUSE_SECONDS)
    return count
