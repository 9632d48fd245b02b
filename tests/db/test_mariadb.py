import pytest
from django.db import connection

from django_jobqueue.models import JobQueueLogEntry
from tests.support.faults import LEASE, SHORT_LEASE, order, state

pytestmark = pytest.mark.only_on("mysql")


def test_text_that_the_tables_cannot_hold_costs_neither_the_lease_nor_the_outcome(server, burst):
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {JobQueueLogEntry._meta.db_table} MODIFY output LONGTEXT CHARSET latin1")
    entry = order("talk", {"text": "\N{PARTY POPPER}", "linger": LEASE * 1.5})
    burst(jobqueue=SHORT_LEASE)
    assert state(entry) == ("finished", 0, [""])
    assert "could not be stored" in entry.last_run.output
