"""`run_after`: entries that must succeed first."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import BooleanField, Prefetch, Q, prefetch_related_objects
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from .. import db, limits
from ..db import portions
from ..models import JobQueueEntry, Status
from ..models.entry import EntryQuerySet
from ..models.queue_state import JobQueueState

# A recurring prerequisite also goes first with an occurrence that is due no later than the entry's own.
_UNMET = """
    FROM django_jobqueue_jobqueueentry_run_after link
    JOIN django_jobqueue_jobqueueentry needed ON needed.id = link.to_jobqueueentry_id
    WHERE {is_own} AND {entry}.attempts = 0 AND {entry}.snooze_message IS NULL AND (
        needed.succeeded_at IS NULL OR needed.error_message <> '' OR needed.status = 'in_process'
        OR needed.cancelled OR needed.snooze_message IS NOT NULL
        OR (needed.recurring AND needed.succeeded_at <= {entry}.last_cycle_at)
        OR (needed.recurring AND needed.status = 'ready' AND needed.scheduled_for <= {entry}.scheduled_for)
        OR (NOT needed.recurring AND needed.status <> 'finished'))
"""

#: From FROM on: each entry `e` with each prerequisite, `found`, that it waits for.
_WITH_UNMET = f"""
    FROM django_jobqueue_jobqueueentry e
    JOIN django_jobqueue_jobqueueentry_run_after own ON own.from_jobqueueentry_id = e.id
    JOIN django_jobqueue_jobqueueentry found ON found.id = own.to_jobqueueentry_id
    WHERE EXISTS (SELECT 1 {_UNMET.format(entry="e", is_own="link.from_jobqueueentry_id = e.id")}
        AND needed.id = found.id)
"""
_PORTION = 500

#: By entry, the prerequisites that the searches for circles have read inside `remembering_links`.
_known_links: ContextVar[dict[UUID, list[UUID]] | None] = ContextVar("django_jobqueue.links", default=None)


def first_unmet_sql(entry: str) -> str:
    """SQL for the ID of one entry that the aliased entry waits for, or NULL. A retry waits for none,
    nor does an entry after a snooze.
    """
    is_own = f"link.from_jobqueueentry_id = {entry}.id"
    order = ""
    if db.backend().orders_by_fixed_columns:
        # Given `=`, a plan that was made while there were few links may read all of them for each entry.
        is_own = f"link.from_jobqueueentry_id BETWEEN {entry}.id AND {entry}.id"
        order = "ORDER BY link.from_jobqueueentry_id, link.to_jobqueueentry_id"
    return f"(SELECT needed.id {_UNMET.format(entry=entry, is_own=is_own)} {order} LIMIT 1)"


def met_sql(entry: str) -> str:
    return f"({first_unmet_sql(entry)} IS NULL)"


def only_met(entries: EntryQuerySet) -> EntryQuerySet:
    return entries.filter(RawSQL(met_sql(JobQueueEntry._meta.db_table), [], BooleanField()))


def unmet(entry: JobQueueEntry) -> list[JobQueueEntry]:
    """With what names them loaded, and the other fields deferred."""
    connection = db.connection()
    sql = f"""
        SELECT found.id, found.object_type, found.object_id, found.description, found.status,
            found.expired, COALESCE(found.cancelled, FALSE) AS cancelled
        {_WITH_UNMET} AND e.id = %s
        ORDER BY found.id
    """
    return list(db.rows(JobQueueEntry).raw(sql, [entry._meta.pk.get_db_prep_value(entry.pk, connection)]))


def are_all_stranded(entry_ids: Sequence[UUID], known: dict[UUID, bool]) -> bool:
    """Whether each of these Ready entries waits, also through others, for one that has ended without success.

    `known` remembers the answers.
    """
    for portion in portions.of_count(entry_ids, _PORTION):
        _find_stranded(set(portion) - known.keys(), known)
        if not all(known[entry_id] for entry_id in portion):
            return False
    return True


def _find_stranded(entry_ids: set[UUID], known: dict[UUID, bool]) -> None:
    dependents: dict[UUID, list[UUID]] = {}
    stranded = []
    while entry_ids:
        known.update(dict.fromkeys(entry_ids, False))
        further = set()
        for waiting, needed, has_ended, is_ready in _unmet_links(list(entry_ids)):
            if has_ended or known.get(needed):
                stranded.append(waiting)
            elif is_ready:
                dependents.setdefault(needed, []).append(waiting)
                further.add(needed)
        entry_ids = further - known.keys()
    while stranded:
        entry_id = stranded.pop()
        known[entry_id] = True
        stranded += dependents.pop(entry_id, ())


def _unmet_links(entry_ids: list[UUID]) -> Iterator[tuple[UUID, UUID, bool, bool]]:
    """The waiting entry, the needed one, whether that has ended for good, and whether it is Ready."""
    for portion in portions.of_count(entry_ids, _PORTION):
        among, keys = db.backend().among_sql(portion)
        sql = f"""
            SELECT e.id, found.id, found.status, found.recurring AND found.earliest_start IS NOT NULL
            {_WITH_UNMET} AND e.id {among}
        """
        for waiting, needed, status, starts_afresh in db.backend().fetch(sql, keys):
            has_ended = status == Status.FINISHED or (status == Status.ERROR and not starts_afresh)
            yield db.uuid_from_sql(waiting), db.uuid_from_sql(needed), has_ended, status == Status.READY


def prefetch(entries: Sequence[JobQueueEntry]) -> None:
    """So that `schedule_in_words` names them."""
    needed = db.rows(JobQueueEntry).defer(*limits.BULKY_ENTRY_FIELDS)
    prefetch_related_objects(entries, Prefetch("run_after", needed))


def count_from_last_run(entry: JobQueueEntry) -> None:
    """For the fresh cycle after a final failure. A Restart is the same cycle, and does not wait again."""
    if run := entry.last_run:
        entry.last_cycle_at = run.started_at


def resolve(given: object) -> list[UUID]:
    """The IDs for one or several entries, each given as an instance, an ID or the key of a declared one."""
    if given is None:
        return []
    ids = set()
    keys = set()
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        try:
            ids.add(UUID(str(item.pk if isinstance(item, JobQueueEntry) else item)))
        except ValueError:
            keys.add(limits.bounded(str(item), 250))
    rows = db.rows(JobQueueEntry).filter(Q(pk__in=ids) | Q(key__in=keys))
    found = dict(rows.values_list("pk", "key"))
    if missing := (ids - found.keys()) or (keys - set(found.values())):
        raise ValidationError({"run_after": _("The entry “%s” does not exist.") % missing.pop()})
    return sorted(found)


def take_turn_to_link() -> None:
    """Two transactions that each add half of a circle would both find none. This lets one go first.

    A transaction that may add a link calls this before it locks an entry, so that all lock in one order.
    """
    JobQueueState.lock()


@contextmanager
def remembering_links() -> Iterator[None]:
    """For a transaction that links many entries: each stored link is read once, not once per new link."""
    token = _known_links.set({})
    try:
        yield
    finally:
        _known_links.reset(token)


def refuse_circles(links: Collection[tuple[UUID, UUID]]) -> None:
    """For new (waiting, needed) pairs that all have the same entry on one side."""
    if not links:
        return
    take_turn_to_link()
    waiting = {entry_id for entry_id, _needed in links}
    frontier = {needed for _entry_id, needed in links}
    _forget_links_of(waiting)
    # No chain leads back to an entry that nothing waits for, such as a new one.
    is_awaited = db.rows(JobQueueEntry.run_after.through).filter(to_jobqueueentry__in=waiting).exists()
    seen: set[UUID] = set()
    while frontier:
        if not waiting.isdisjoint(frontier):
            raise ValidationError({"run_after": _("The entries would wait for each other in a circle.")})
        seen |= frontier
        frontier = _needed_by(frontier) - seen if is_awaited else set()


def _needed_by(entry_ids: set[UUID]) -> set[UUID]:
    known = _known_links.get()
    if known is None:
        known = {}
    if unread := [entry_id for entry_id in entry_ids if entry_id not in known]:
        links = db.rows(JobQueueEntry.run_after.through).filter(from_jobqueueentry__in=unread)
        known.update({entry_id: [] for entry_id in unread})
        for entry_id, needed in links.values_list("from_jobqueueentry", "to_jobqueueentry"):
            known[entry_id].append(needed)
    return {needed for entry_id in entry_ids for needed in known[entry_id]}


def _forget_links_of(entry_ids: Iterable[UUID]) -> None:
    if known := _known_links.get():
        for entry_id in entry_ids:
            known.pop(entry_id, None)


def links_of(entry_id: UUID, others: Collection[UUID] | None, *, reverse: bool) -> list[tuple[UUID, UUID]]:
    """The stored (waiting, needed) pairs of the entry with those others, or with any, before they go."""
    columns = ("from_jobqueueentry", "to_jobqueueentry")
    own, other = reversed(columns) if reverse else columns
    links = db.rows(JobQueueEntry.run_after.through).filter(**{own: entry_id})
    if others is not None:
        links = links.filter(**{f"{other}__in": others})
    found = list(links.values_list(*columns))
    _forget_links_of(waiting for waiting, _needed in found)
    return found
