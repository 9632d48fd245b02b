"""`run_after`: entries that must succeed first."""

from __future__ import annotations

from typing import TYPE_CHECKING
from uuid import UUID

from django.apps import apps
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from . import database

if TYPE_CHECKING:
    from .entry import JobQueueEntry

_UNMET = """
    FROM django_jobqueue_jobqueueentry_run_after link
    JOIN django_jobqueue_jobqueueentry needed ON needed.id = link.to_jobqueueentry_id
    WHERE link.from_jobqueueentry_id = {entry}.id AND {entry}.attempts = 0 AND (
        needed.succeeded_at IS NULL OR needed.error_message <> '' OR needed.status = 'in_process'
        OR (needed.recurring AND needed.succeeded_at <= {entry}.last_cycle_at)
        OR (NOT needed.recurring AND needed.status <> 'finished'))
"""


def met_sql(entry: str) -> str:
    """SQL that is true if the aliased entry waits for no other. A retry waits for none."""
    return f"NOT EXISTS (SELECT 1 {_UNMET.format(entry=entry)})"


def unmet(entry: JobQueueEntry) -> list[JobQueueEntry]:
    db = database.connection()
    sql = f"""
        SELECT found.* FROM django_jobqueue_jobqueueentry e
        JOIN django_jobqueue_jobqueueentry_run_after own ON own.from_jobqueueentry_id = e.id
        JOIN django_jobqueue_jobqueueentry found ON found.id = own.to_jobqueueentry_id
        WHERE e.id = %s AND EXISTS (SELECT 1 {_UNMET.format(entry="e")} AND needed.id = found.id)
        ORDER BY found.id
    """
    return list(database.rows(type(entry)).raw(sql, [entry._meta.pk.get_db_prep_value(entry.pk, db)]))


def refuse_circle(entry_id: UUID, prerequisite_id: UUID) -> None:
    model = apps.get_model("django_jobqueue.JobQueueEntry")
    seen, frontier = set(), {prerequisite_id}
    while frontier:
        if entry_id in frontier:
            raise ValidationError({"run_after": _("The entries would wait for each other in a circle.")})
        seen |= frontier
        links = database.rows(model.run_after.through).filter(from_jobqueueentry__in=frontier)
        frontier = set(links.values_list("to_jobqueueentry", flat=True)) - seen
