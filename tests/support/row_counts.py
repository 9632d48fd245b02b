"""How many rows the database reads for a piece of work."""

from contextlib import contextmanager

from django.db import connection, transaction

from django_jobqueue.models import JobQueueEntry


def drop_dead_rows():
    """Call it first in a test. PostgreSQL would also count the rows that earlier tests rolled back."""
    if connection.vendor == "postgresql":
        connection.cursor().execute(f"TRUNCATE {JobQueueEntry._meta.db_table} CASCADE")


@contextmanager
def rows_read(into, name):
    if connection.vendor == "sqlite":
        steps = []
        # Passing over a row takes at least three steps of its virtual machine.
        connection.connection.set_progress_handler(lambda: steps.append(1), 300)
        yield
        connection.connection.set_progress_handler(None, 0)
        into[name] = len(steps) * 100
        return

    def total():
        with connection.cursor() as cursor:
            if connection.vendor == "mysql":
                cursor.execute("SHOW SESSION STATUS LIKE 'Handler_read%'")
                return sum(int(value) for _, value in cursor.fetchall())
            cursor.execute(
                "SELECT SUM(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
                "WHERE relname LIKE '%jobqueue%'"
            )
            return int(cursor.fetchone()[0])

    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # What parallel workers read is not counted for this transaction.
            cursor.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        before = total()
        yield
        into[name] = total() - before
