"""What is due besides claims, read in one statement; and the work that follows from it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.db.models import QuerySet

from .. import clock, db
from ..conf import setting
from ..lifecycle import lanes, maintenance
from . import connections

logger = logging.getLogger("django_jobqueue")

_BATCH = 500


class Due(NamedTuple):
    #: When the next entry resumes or expires.
    transition_at: datetime | None
    delivery_at: datetime | None
    has_lapsed_leases: bool
    #: The database is another environment's.
    is_foreign: bool


def read_due() -> Due:
    connection = db.connection()

    def first(column: str, condition: str, table: str = lanes.ENTRIES) -> str:
        # PostgreSQL can hold '-infinity', which Python cannot.
        time = f"MIN({column})"
        if connection.vendor == "postgresql":
            time = f"CASE WHEN {time} < '1970-01-02' THEN '1970-01-02' ELSE {time} END"
        return f"(SELECT {time} FROM {table} WHERE {condition} AND {column} <= %s)"

    times = [
        first("deliver_at", "deliver_at IS NOT NULL", "django_jobqueue_jobqueuenotification"),
        first("earliest_start", "status = 'error' AND recurring = TRUE"),
        first("earliest_start", "status = 'on_hold_inactive' AND recurring = TRUE"),
        first("earliest_start", "status = 'on_hold_inactive' AND recurring = FALSE"),
        first("expiration", "status = 'ready'"),
        first("expiration", "status = 'on_hold_inactive'"),
    ]
    sql = f"""SELECT
        EXISTS (SELECT 1 FROM {lanes.LOG}
            WHERE open_for IS NOT NULL AND lease_until < {db.EPOCH_SQL[connection.vendor]}),
        EXISTS (SELECT 1 FROM django_jobqueue_jobqueuestate WHERE environment NOT IN ('', %s)),
        {", ".join(times)}"""
    horizon = db.time_parameter(clock.now() + lanes.HORIZON)
    with connection.cursor() as cursor:
        cursor.execute(sql, [setting("ENVIRONMENT") or "", *[horizon] * len(times)])
        lapsed, foreign, delivery, *transitions = cursor.fetchone()
    return Due(
        transition_at=min((db.time_from_sql(at) for at in transitions if at is not None), default=None),
        delivery_at=None if delivery is None else db.time_from_sql(delivery),
        has_lapsed_leases=bool(lapsed),
        is_foreign=bool(foreign),
    )


def _each(transition: Callable[[Any], None], keys: Iterable[Any]) -> None:
    """One transaction per row, so that one bad row holds up no other."""
    for key in keys:
        try:
            connections.transact(partial(transition, key))
        except Exception as error:
            if connections.is_transient(error):
                raise
            logger.exception("The %s of %s failed.", transition.__name__, key)


def _keys(rows: QuerySet[Any]) -> list[Any]:
    return list(rows.values_list("pk", flat=True)[:_BATCH])


def make_timed_transitions() -> None:
    for transition, due in (
        (maintenance.expire, maintenance.due_to_expire),
        (maintenance.resume, maintenance.due_to_resume),
    ):
        rows = due(clock.now())
        done: list[Any] = []
        # A batch that comes back unchanged is locked by someone, and left for the next time.
        while (batch := _keys(rows)) and set(batch) != set(done):
            _each(transition, done := batch)


def recover(log_ids: Iterable[int]) -> None:
    _each(maintenance.recover, log_ids)


def refuse_unknown_objects() -> None:
    _each(maintenance.refuse_unknown, _keys(maintenance.unknown_for_too_long(clock.now())))


def recover_entries_without_a_run() -> None:
    _each(maintenance.recover_without_a_run, _keys(maintenance.without_a_run()))
