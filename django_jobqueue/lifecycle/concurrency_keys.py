"""`concurrency_key`: entries that share one run one at a time, in the order in which they fell due."""

from . import prerequisites


def first_in_line_sql() -> str:
    """SQL that is true if no entry with e's concurrency key runs or is ahead of it. Takes the time."""
    return f"""(
        NOT EXISTS (SELECT 1 FROM django_jobqueue_jobqueuelogentry WHERE key_slot = e.concurrency_key)
        AND NOT EXISTS (
            SELECT 1 FROM django_jobqueue_jobqueueentry ahead
            WHERE ahead.concurrency_key = e.concurrency_key AND ahead.concurrency_key <> ''
            AND ahead.status = 'ready' AND ahead.scheduled_for <= e.scheduled_for
            AND (ahead.scheduled_for < e.scheduled_for OR ahead.id < e.id)
            AND (ahead.earliest_start <= %s OR ahead.attempts > 0)
            AND {prerequisites.met_sql("ahead")}))"""
