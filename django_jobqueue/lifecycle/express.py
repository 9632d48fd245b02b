"""On PostgreSQL: a success and the next claim in one statement.

The rules stay in `finish` and `claim`; only the writing differs. Whatever is out of the ordinary
is left to them, untouched.
"""

from __future__ import annotations

import json
from contextlib import nullcontext, suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from .. import clock, db
from ..conf import setting
from ..db import transactions
from ..db.base import Values
from ..db.json_columns import JsonbEncoder
from ..models import tracking
from ..models.choices import MissedRuns, ObjectType
from ..models.entry import WEEKDAY_FIELDS, JobQueueEntry
from . import finish, lanes, missed_runs, planning, receivers, status
from .claim import Run, RunInfo
from .finish import Outcome

#: An entry with these values is called free: no rule of time applies, so it may start whenever it is due.
_FREE: Values = {
    **dict.fromkeys(WEEKDAY_FIELDS, True),
    **dict.fromkeys(("starting_time", "ending_time", "expiration", "calendar_id")),
    "recurring": False,
    "time_zone": "",
    "origin": "schedule",
}
_FREE_SQL = " AND ".join(
    f"{name} IS NULL" if value is None else f"{name} = {value!r}" for name, value in _FREE.items()
)


class Position(NamedTuple):
    """Where in a lane the next claim looks."""

    lane: lanes.Lane
    #: Later entries would overtake another lane's.
    until: datetime | None
    #: The entry claimed last. Starting there skips the index entries of the rows claimed before it.
    after: tuple[datetime, UUID] | None = None
    #: Claim only a free entry. Python need not check that one, so there is nothing to roll back.
    only_free: bool = True
    #: Whether the claim before came with a success too.
    streak: bool = False


class Claim(NamedTuple):
    run: Run
    #: The row's `xmin`, which any write to the entry changes.
    version: str
    started_at: datetime
    position: Position


class _NotOrdinary(Exception):
    """Rolls back a claim that the general rules must decide."""


def _has_own_listeners(entry: JobQueueEntry) -> bool:
    """Whether the package's own receivers write something when this entry succeeds."""
    return entry.notify_on_success or entry.failed_finally or entry.object_type == ObjectType.TASK


def finish_and_claim(
    claimant: lanes.Claimant, ended: tuple[Claim, Outcome] | None, position: Position | None
) -> tuple[JobQueueEntry | None, Claim | None]:
    """Record the success and claim at the position, in one transaction. Returns what it did of each."""
    backend = db.backend()
    alone = not receivers.project_listens()
    if alone and ended and position and position.streak:
        backend.pin_plans()
    if (
        alone
        and (position is None or position.only_free)
        and not (ended and _has_own_listeners(ended[0].run.entry))
        and not backend.has_other_isolation()
    ):
        return _write(claimant, ended, position, alone)
    if not alone:
        backend.unpin_plans()
    try:
        with receivers.applying(receivers.ReceiverPolicy()), backend.write_transaction():
            if alone or not (ended and position):
                return _write(claimant, ended, position, alone)
            # What a receiver does about the success may change what starts next,
            # and its after-commit work must not keep a claimed job waiting.
            finished, _ = _write(claimant, ended, None)
            if finished and not transactions.has_commit_callbacks():
                undo = nullcontext() if position.only_free else backend.write_transaction()
                with suppress(_NotOrdinary), undo:
                    return finished, _write(claimant, None, position)[1]
            return finished, None
    except _NotOrdinary:
        return finish_and_claim(claimant, ended, None) if ended else (None, None)


def _write(
    claimant: lanes.Claimant,
    ended: tuple[Claim, Outcome] | None,
    position: Position | None,
    alone: bool = False,
) -> tuple[JobQueueEntry | None, Claim | None]:
    now = clock.now()
    lease = float(setting("LEASE_SECONDS"))
    parameters: list[Any] = []
    finished = None
    changes: Values = {}
    closing: Values = {}
    claim_sql = ""
    if ended:
        claim, outcome = ended
        finished = tracking.snapshot(claim.run.entry)
        finish.succeed(finished, outcome, claim.started_at, now)
        changes = tracking.changes(finished)
        closing = finish.closing_columns(outcome, now)
        closing["result"] = None if outcome.result is None else json.dumps(outcome.result, cls=JsonbEncoder)
        log_id = claim.run.info.log_id
        parameters += [*_varying(changes), finished.pk, claim.version, log_id, *_varying(closing), log_id]
    if position:
        claim_sql, claim_parameters = _claim_sql(claimant, position, now, lease, after_success=bool(ended))
        parameters += claim_parameters
    parameters.append(f"{transactions.idle_limit_seconds()}s")
    sql = _statement(
        _assignments(changes), _assignments(closing), claim_sql, bool(position and position.only_free)
    )
    ((_, recorded, log_id, version, *values),) = db.backend().fetch(sql, parameters, alone=alone)

    claimed = _claimed(values, now) if log_id else None
    if finished and recorded:
        status.written(finished, changes)
    if claimed is None or position is None:
        return finished if recorded else None, None
    claimed.status = "in_process"
    status.written(claimed, {"status": claimed.status})
    info = RunInfo(log_id, claimed.attempts + 1, claimed.scheduled_for, claimed.user_id, claimed.owner_name)
    last = (tracking.stored(claimed)["earliest_start"], claimed.pk)
    position = Position(position.lane, position.until, last, _is_free(claimed), streak=bool(ended))
    return finished, Claim(Run(claimed, info), version, clock.stored(now), position)


def _claimed(values: list[Any], now: datetime) -> JobQueueEntry:
    """The entry as it was before the claim, if `claim.start_next` would simply have started it."""
    columns: Values = dict(zip(tracking.column_names(JobQueueEntry), values, strict=True), status="ready")
    for name in tracking.JSON_COLUMNS:
        if columns[name] is not None:
            columns[name] = json.loads(columns[name])
    entry = tracking.from_row(JobQueueEntry, columns, db.alias())
    if _is_free(entry):
        return entry
    schedule = planning.usable_schedule(entry)
    if (
        schedule is None
        or planning.is_past_expiration(entry, now)
        or not schedule.may_start(clock.aware(columns["earliest_start"]), now)
        or missed_runs.count_missed(entry, schedule, now)
        or planning.is_forced(entry)
    ):
        raise _NotOrdinary
    return entry


def _is_free(entry: JobQueueEntry) -> bool:
    return _FREE.items() <= tracking.stored(entry).items()


def _claim_sql(
    claimant: lanes.Claimant, position: Position, now: datetime, lease: float, *, after_success: bool
) -> tuple[str, list[Any]]:
    lane = position.lane
    conditions, parameters = lanes.lane_sql(lane)
    conditions += " AND e.status = 'ready' AND e.earliest_start <= %s"
    parameters.append(clock.stored(min(now, position.until or now)))
    if position.after:
        conditions += f" AND (e.earliest_start, e.id) > (%s, %s) AND {lanes.highest_priority_sql('')} <= %s"
        parameters += [*position.after, lane.highest_priority]
    else:
        conditions += " AND e.earliest_start >= %s"
        parameters.append(clock.stored(lane.head))
    if after_success:
        conditions += " AND EXISTS (SELECT 1 FROM closed)"
    parameters += [
        claimant.objects_as_array,
        lease,
        clock.stored(now),
        claimant.host,
        claimant.holder,
        claimant.runner_id,
    ]
    return conditions, parameters


def _assignments(columns: Values) -> str:
    """Empty values are written into the statement, because each parameter costs."""

    def spelled(value: object) -> str:
        if value is None:
            return "NULL"
        return "''" if value == "" else "%s"

    return ", ".join(f'"{name}" = {spelled(value)}' for name, value in columns.items())


def _varying(columns: Values) -> list[Any]:
    return [value for value in columns.values() if value is not None and value != ""]


@lru_cache(maxsize=256)
def _statement(entry_columns: str, log_columns: str, claim_conditions: str, only_free: bool) -> str:
    steps = []
    if entry_columns:
        steps.append(f"""
            finished AS (
                UPDATE {lanes.ENTRIES} SET {entry_columns}
                WHERE id = %s AND xmin = %s::xid
                AND EXISTS (SELECT 1 FROM {lanes.LOG} WHERE id = %s AND status = 'in_process')
                RETURNING id),
            closed AS (
                UPDATE {lanes.LOG} SET {log_columns}
                WHERE id = %s AND EXISTS (SELECT 1 FROM finished) RETURNING id)""")
    recorded = "EXISTS (SELECT 1 FROM closed)" if entry_columns else "FALSE"
    head = f"SELECT set_config('idle_in_transaction_session_timeout', %s, TRUE), {recorded}"
    if not claim_conditions:
        return f"WITH {steps[0]} {head}, NULL, NULL"
    selected = ", ".join(
        f'e."{name}"::text' if name in tracking.JSON_COLUMNS else f'e."{name}"'
        for name in tracking.column_names(JobQueueEntry)
    )
    steps.append(f"""
        claimed AS (
            UPDATE {lanes.ENTRIES} e SET status = 'in_process'
            WHERE id = (
                SELECT e.id FROM {lanes.ENTRIES} e WHERE {claim_conditions}
                {lanes.lane_order_sql()} FOR NO KEY UPDATE OF e SKIP LOCKED)
            AND concurrency_key = '' AND start_within IS NULL AND missed_runs = '{MissedRuns.ONCE}'
            AND {_FREE_SQL if only_free else "TRUE"} AND NOT wake_requested AND {lanes.KNOWN_BY_ARRAY}
            AND NOT EXISTS (SELECT 1 FROM {lanes.PREREQUISITES} WHERE from_jobqueueentry_id = e.id)
            AND NOT EXISTS (SELECT 1 FROM {lanes.LOG} WHERE open_for = e.id)
            RETURNING e.xmin::text AS version, e.*),
        opened AS (
            INSERT INTO {lanes.LOG} ({", ".join(f'"{name}"' for name in _new_log())})
            SELECT {", ".join(_new_log().values())} FROM claimed e RETURNING id)""")
    return f"""WITH {", ".join(steps)} {head}, opened.id, e.version, {selected}
        FROM (SELECT 1) one LEFT JOIN opened ON TRUE LEFT JOIN claimed e ON TRUE"""


def _new_log() -> dict[str, str]:
    """`claim.new_log`, column by column."""
    copied = ("scheduled_for", "object_type", "object_id", "description", "parameter_string", "parameters")
    return {
        "lease_until": f"{db.backend().epoch_sql} + %s::float",
        "started_at": "%s::timestamptz",
        "host": "%s::text",
        "holder": "%s::text",
        "runner_id": "%s::uuid",
        **{name: f"e.{name}" for name in (*copied, "user_id", "owner_name")},
        "entry_id": "e.id",
        "open_for": "e.id",
        "attempt": "e.attempts + 1",
        "due_at": "e.earliest_start",
        "category_code": "COALESCE(e.category_id, '')",
        "status": "'in_process'",
        "trigger": "'schedule'",
        "missed_occurrences": "0",
        "stop_requested": "FALSE",
        **dict.fromkeys(("cause", "error_message", "call_stack", "output", "progress_message"), "''"),
    }
