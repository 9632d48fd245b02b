"""The order of entries that share a `concurrency_key`, as SQL about an entry that is aliased `e`."""

from .. import db
from ..models import JobQueueEntry, JobQueueLogEntry
from . import prerequisites


def first_in_line_sql(*, except_run: str = "") -> str:
    """True if no entry with the key runs or goes first. Takes what `except_run` takes, and the time."""
    other = f"AND id <> {except_run}" if except_run else ""
    running = f"SELECT 1 FROM {JobQueueLogEntry._meta.db_table} WHERE key_slot = e.concurrency_key {other}"
    return f"(NOT EXISTS ({running}) AND {ahead_in_line_sql()} IS NULL)"


def ahead_in_line_sql() -> str:
    """The ID of a waiting entry with the key that goes first, or NULL. Takes the time."""
    # The nearest: from the line's start, each entry would pass over all those that do not go first.
    order = "ORDER BY ahead.scheduled_for DESC, ahead.id DESC" if db.backend().seeks_outer_ranges else ""
    return f"""(SELECT ahead.id FROM {JobQueueEntry._meta.db_table} ahead
        WHERE ahead.concurrency_key = e.concurrency_key AND ahead.concurrency_key <> '' AND {goes_first_sql()}
        {order} LIMIT 1)"""


def goes_first_sql() -> str:
    """True if the entry aliased `ahead` goes first once `e` is due, given the same key. Takes the time."""
    # Without the `||`, SQLite seeks only by the time, and reads all entries that share it.
    own_id = "e.id || ''" if db.backend().has_one_writer else "e.id"
    return f"""(ahead.status = 'ready' AND (ahead.scheduled_for, ahead.id) < (e.scheduled_for, {own_id})
        AND (ahead.earliest_start <= %s OR ahead.earliest_start <= e.earliest_start OR ahead.attempts > 0)
        AND {prerequisites.met_sql("ahead")})"""
