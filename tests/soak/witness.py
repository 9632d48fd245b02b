"""What the queue committed, as triggers saw it. That needs no receiver, and costs the runners no query."""

from django.db import InterfaceError, OperationalError, connection

from django_jobqueue.models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry
from tests.soak.journal import note
from tests.soak.workload import cycle_name

_TRIGGERS = f"""
CREATE TABLE soak_change (
    id bigserial, change text, job text, attempt integer, cycle timestamptz, error text, status text,
    started_at timestamptz,
    transaction bigint DEFAULT txid_current(), runner text DEFAULT current_setting('application_name'));

CREATE FUNCTION soak_run() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE run record;
BEGIN
    IF TG_OP = 'INSERT' THEN run = NEW; ELSE run = OLD; END IF;
    INSERT INTO soak_change (change, job, attempt, started_at)
        VALUES (TG_ARGV[0], run.description, run.attempt, run.started_at);
    RETURN NULL;
END $$;
CREATE TRIGGER soak_claim AFTER INSERT ON {JobQueueLogEntry._meta.db_table}
    FOR EACH ROW EXECUTE FUNCTION soak_run('claim');
CREATE TRIGGER soak_release AFTER DELETE ON {JobQueueLogEntry._meta.db_table}
    FOR EACH ROW WHEN (OLD.open_for IS NOT NULL) EXECUTE FUNCTION soak_run('release');

CREATE FUNCTION soak_verdict() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO soak_change (change, job, attempt, cycle, error) VALUES (
        CASE WHEN NEW.attempts <= OLD.attempts THEN 'success'
            WHEN NEW.failed_finally AND NEW.attempts >= NEW.max_attempts THEN 'final failure'
            ELSE 'failure' END,
        NEW.description, OLD.attempts + 1,
        CASE WHEN NEW.recurring THEN OLD.scheduled_for END, NEW.error_message);
    RETURN NULL;
END $$;
CREATE TRIGGER soak_verdict AFTER UPDATE ON {JobQueueEntry._meta.db_table}
    FOR EACH ROW WHEN (NEW.attempts > OLD.attempts OR NEW.succeeded_at IS DISTINCT FROM OLD.succeeded_at)
    EXECUTE FUNCTION soak_verdict();

CREATE FUNCTION soak_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO soak_change (change, job, attempt) VALUES (TG_ARGV[0], NEW.description, OLD.attempts + 1);
    RETURN NULL;
END $$;

CREATE FUNCTION soak_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO soak_change (change, job, status) VALUES (TG_ARGV[0], NEW.description, NEW.status);
    RETURN NULL;
END $$;
CREATE TRIGGER soak_callback AFTER INSERT ON {JobQueueEntry._meta.db_table}
    FOR EACH ROW WHEN (NEW.batch_callback IS NOT NULL) EXECUTE FUNCTION soak_status('callback enqueued');
"""

_CHANGES_OF_A_BATCH = {
    "batch stopped": "NEW.completed_at IS NOT NULL AND NEW.completed_at IS DISTINCT FROM OLD.completed_at",
    "batch reopened": "NEW.completed_at IS NULL AND OLD.completed_at IS NOT NULL",
    "batch cancelled": "NEW.cancelled_at IS NOT NULL AND OLD.cancelled_at IS NULL",
}

_CHANGES_OF_AN_ENTRY = {
    "snoozed": "NEW.status = 'on_hold_inactive' AND OLD.status = 'in_process'",
    "cancel requested": "NEW.cancel_requested AND OLD.cancel_requested IS NOT TRUE",
    "cancelled": "NEW.cancelled AND OLD.cancelled IS NOT TRUE",
    "noted": "NEW.blocked_by IS NOT NULL AND OLD.blocked_by IS NULL",
}

_TAKE = """WITH taken AS (DELETE FROM soak_change RETURNING *)
    SELECT change, job, attempt, cycle, error, status, started_at, transaction, runner
    FROM taken ORDER BY id"""


def install():
    with connection.cursor() as cursor:
        cursor.execute(_TRIGGERS)
        for change, condition in _CHANGES_OF_AN_ENTRY.items():
            cursor.execute(f"""CREATE TRIGGER "soak {change}" AFTER UPDATE ON {JobQueueEntry._meta.db_table}
                FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION soak_entry('{change}')""")
        for change, condition in _CHANGES_OF_A_BATCH.items():
            # Deferred, so that its place among the claims is that of its commit.
            cursor.execute(f"""CREATE CONSTRAINT TRIGGER "soak {change}"
                AFTER UPDATE ON {JobQueueBatch._meta.db_table} INITIALLY DEFERRED
                FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION soak_status('{change}')""")


def copy_to_journal():
    """For the thread that causes the faults, so that none comes between the delete and its answer."""
    try:
        with connection.cursor() as cursor:
            cursor.execute(_TAKE)
            rows = cursor.fetchall()
    except (OperationalError, InterfaceError):
        connection.close()
        return
    for change, job, attempt, cycle, error, status, started_at, transaction, runner in rows:
        facts = {"job": job, "attempt": attempt, "transaction": transaction, "runner": runner}
        if change in ("claim", "release"):
            note(change, started_at=started_at.timestamp(), **facts)
        elif change in ("callback enqueued", *_CHANGES_OF_A_BATCH):
            note(change, status=status, **facts)
        elif change in _CHANGES_OF_AN_ENTRY:
            note(change, **facts)
        else:
            note("verdict", verdict=change, cycle=cycle_name(cycle), error=error, **facts)
