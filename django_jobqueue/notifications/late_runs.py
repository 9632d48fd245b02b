"""The late-run alert: starts that are overdue or will never come, and runs that take too long."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery

from .. import clock, db, limits
from ..conf import setting
from ..db import transactions
from ..lifecycle import lanes, prerequisites, rate_limits
from ..models import (
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueState,
    Status,
    Trigger,
)
from ..models.entry import EntryQuerySet
from . import outbox, recipients, wording

Kind = JobQueueNotification.Kind

#: With more late entries than this, one backlog alert covers the rest.
MOST_NAMED = 20
_QUIET_AFTER_BACKLOG = timedelta(hours=1)
#: With more Ready entries than this, all `run_after` links are searched instead of only theirs.
_MOST_LISTED = 500


def alert_late_runs() -> None:
    """Write the alerts that are owed. Any number of processes may call this at once."""
    state = JobQueueState.current()
    if state.environment_mismatch():
        return
    if not (_long_runs() or _late_starts(state)[0] or _stranded()):
        return
    with transactions.write():
        # One process at a time gets this lock, and then looks again.
        state = JobQueueState.lock()
        for run, is_silent in _long_runs():
            if run.open_for and (entry := _entry(run.open_for)):
                message = wording.long_run(entry, run, is_silent=is_silent)
                outbox.post(Kind.LATE, message, recipients.of_alert(entry), entry=entry, log_entry=run)
        for entry in _stranded():
            outbox.post(Kind.LATE, wording.stranded(entry), recipients.of_alert(entry), entry=entry)
        late, due_before = _late_starts(state)
        for entry in filter(None, map(_entry, late[:MOST_NAMED])):
            occurrence = entry.scheduled_for if entry.status == Status.READY else None
            to = recipients.of_alert(entry)
            late_for = occurrence or entry.earliest_start
            outbox.post(Kind.LATE, wording.late_start(entry), to, entry=entry, late_for=late_for)
        if len(late) > MOST_NAMED:
            to = recipients.of_routes([None, *_routes_with_late_starts(state)])
            outbox.post(Kind.BACKLOG, wording.backlog(MOST_NAMED), to, late_for=due_before)


def prevents_repeat() -> Q:
    """The late alerts whose cause lasts. Without its row, such an alert would be sent again."""
    still_ready = db.rows(JobQueueEntry).filter(
        pk=OuterRef("entry"), status=Status.READY, last_ready_state__lte=OuterRef("created_at")
    )
    still_running = JobQueueLogEntry.objects.open().filter(pk=OuterRef("log_entry"))
    return Q(Exists(still_ready) | Exists(still_running), kind=Kind.LATE)


def _routes_with_late_starts(state: JobQueueState) -> list[str]:
    """The backlog alert is all that they hear of entries which it leaves unnamed."""
    return [code for code in recipients.routed_categories() if _late_starts(state, code)[0]]


def _alerts(kind: Kind) -> QuerySet[JobQueueNotification]:
    return db.rows(JobQueueNotification).filter(kind=kind)


def _long_runs() -> list[tuple[JobQueueLogEntry, bool]]:
    """Open runs past their expected duration, or abandoned by a worker with no dispatcher left to notice."""
    runs = JobQueueLogEntry.objects.open().filter(stop_requested=False).exclude(trigger=Trigger.RUN_ONCE)
    runs = runs.exclude(Exists(_alerts(Kind.LATE).filter(log_entry=OuterRef("pk"))))
    timed: Any = runs.only("open_for", "started_at", "attempt", "host").annotate(
        expected=F("entry__expected_duration"), silence=db.DatabaseClock() - F("lease_until")
    )
    late_after = setting("LATE_AFTER_SECONDS")
    now = clock.now()
    found = []
    for run in timed:
        is_silent = bool(late_after and (run.silence or 0) > late_after)
        if is_silent or (run.expected and now - clock.aware(run.started_at) > run.expected):
            found.append((run, is_silent))
    return found


def _stranded() -> list[JobQueueEntry]:
    """Some Ready entries that wait for a cancelled or expired one, and have had no alert since it ended."""
    entries = db.rows(JobQueueEntry)
    links: Any = db.rows(JobQueueEntry.run_after.through)
    # Most links are history, and usually few entries are Ready.
    ready = list(
        entries.filter(status=Status.READY).order_by().values_list("pk", flat=True)[: _MOST_LISTED + 1]
    )
    if len(ready) <= _MOST_LISTED:
        links = links.filter(from_jobqueueentry__in=ready)
    ended = entries.filter(Q(cancelled=True) | Q(expired=True), pk=OuterRef("to_jobqueueentry"))
    waiting = entries.filter(pk=OuterRef("from_jobqueueentry"))
    # As values and not as joins, so that the search starts from the links, and costs nothing without any.
    links = links.alias(needed=Subquery(ended.values("status")), own=Subquery(waiting.values("status")))
    links = links.filter(needed=Status.FINISHED, own=Status.READY).annotate(is_reported=_link_is_reported())
    pairs = list(links.values_list("from_jobqueueentry", "is_reported"))
    # An entry that still waits for the prerequisite of its last alert needs no alert for a further one.
    owed = {key for key, _is_reported in pairs} - {key for key, is_reported in pairs if is_reported}
    found = (
        entry
        for entry in filter(None, map(_entry, sorted(owed)))
        if any(other.cancelled or other.expired for other in prerequisites.unmet(entry))
    )
    return list(islice(found, MOST_NAMED))


def _link_is_reported() -> Exists:
    """Whether the waiting entry has had its alert, since it became Ready and since the needed one ended."""
    # An end that another machine dated in the future would otherwise repeat the alert until then.
    ended_later = db.rows(JobQueueEntry).filter(
        pk=OuterRef(OuterRef("to_jobqueueentry")),
        finished_at__gt=OuterRef("created_at"),
        finished_at__lte=clock.stored_now(),
    )
    # This is the only late alert with neither an occurrence nor a run.
    alerts = _alerts(Kind.LATE).filter(entry=OuterRef("from_jobqueueentry"), late_for=None, log_entry=None)
    return Exists(alerts.filter(~Exists(ended_later), created_at__gte=F("entry__last_ready_state")))


def _late_starts(state: JobQueueState, category: str | None = None) -> tuple[list[UUID], datetime | None]:
    """The IDs of at most `MOST_NAMED + 1` entries that are owed an alert, and the cut-off time used."""
    now = clock.now()
    if setting("LATE_AFTER_SECONDS") is None or state.paused:
        return [], None
    cutoff = clock.stored(now - timedelta(seconds=setting("LATE_AFTER_SECONDS")))
    if state.resumed_at and state.resumed_at > cutoff:
        return [], None
    overdue = JobQueueEntry.objects.primary().filter(earliest_start__lte=cutoff)
    if category is not None:
        overdue = overdue.filter(category=category)
    if backlog := _alerts(Kind.BACKLOG).order_by("created_at").last():
        if now - clock.aware(backlog.created_at) < _QUIET_AFTER_BACKLOG:
            return [], None
        overdue = overdue.filter(earliest_start__gt=backlog.late_for)
    keys = (key for group in _groups(overdue, cutoff) for key in _first_ids(group))
    return list(islice(keys, MOST_NAMED + 1)), cutoff


def _first_ids(group: QuerySet[JobQueueEntry]) -> list[UUID]:
    # PostgreSQL expects few entries to pass these filters, and left to itself would sort a whole lane.
    query = group.values_list("pk")[: MOST_NAMED + 1].query
    rows = db.backend().fetch_once(*query.get_compiler(group.db).as_sql())
    return [db.uuid_from_sql(key) for (key,) in rows]


def _groups(overdue: EntryQuerySet, cutoff: datetime) -> Iterator[QuerySet[JobQueueEntry]]:
    """The overdue entries in index ranges, which pass over held categories and all that is not due."""
    same_time = Q(late_for=OuterRef("earliest_start"))
    alerts = _alerts(Kind.LATE).filter(entry=OuterRef("pk"))
    held = db.rows(JobQueueCategory).filter(Q(on_hold=True) | Q(released_at__gt=cutoff))
    overdue = prerequisites.only_met(overdue).not_running()

    ready = overdue.filter(status=Status.READY).exclude(last_ready_state__gt=cutoff)
    ready = ready.exclude(Exists(alerts.filter(same_time | Q(late_for=OuterRef("scheduled_for")))))
    exempt = set(held.values_list("code", flat=True))
    exempt |= {code for code, opening in rate_limits.openings().items() if opening > clock.aware(cutoff)}
    for head in lanes.due_heads(clock.aware(cutoff)):
        if head.category not in exempt:
            yield lanes.in_lane(ready, head.priority, head.category)

    # Only a dispatcher makes these Ready, so without one they would never count as late.
    resting = overdue.filter(recurring=True).exclude(Exists(alerts.filter(same_time)))
    for status in (Status.ERROR, Status.ON_HOLD_INACTIVE):
        yield resting.filter(status=status).exclude(category__in=held)


def _entry(entry_id: UUID) -> JobQueueEntry | None:
    # An alert needs no parameters, which may be large or unreadable.
    return db.rows(JobQueueEntry).defer(*limits.BULKY_ENTRY_FIELDS).filter(pk=entry_id).first()
