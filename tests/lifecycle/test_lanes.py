"""Claims read the same few rows however many entries wait. The database counts them; nothing is timed."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.lifecycle import claim, lanes, maintenance
from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry
from tests.support.row_counts import drop_dead_rows, rows_read
from tests.support.testapp.objects.basic import noop

CROWD = 5000


def test_a_claim_passes_over_no_waiting_entry(transactional_db):
    JobQueueCategory.objects.create(code="FULL", max_concurrency=1)
    JobQueueCategory.objects.create(code="HELD", on_hold=True)
    JobQueueCategory.objects.create(code="ROOMY", max_concurrency=5)
    later, claimant = timezone.now() + timedelta(days=2), lanes.Claimant()
    for fields in (
        {"category": "FULL", "priority": 3},
        {"category": "HELD", "priority": 2},
        {"priority": -1},
    ):
        enqueue_many(noop, [fields] * CROWD)
    enqueue_many(noop, [{"earliest_start": later, "priority": 1}] * CROWD)
    enqueue(noop, category="ROOMY")
    closed = {"status": "success", "ended_at": later, "object_type": "codeunit", "object_id": "noop"}
    closed["category_code"] = "ROOMY"
    JobQueueLogEntry.objects.bulk_create(JobQueueLogEntry(**closed) for _ in range(CROWD))
    if connection.vendor == "postgresql":
        # Also clears out what earlier tests rolled back.
        connection.cursor().execute(f"VACUUM ANALYZE {lanes.ENTRIES}, {lanes.LOG}")

    read = {}
    for category in ("FULL", "ROOMY", None):
        with rows_read(read, f"claim in {category}"):
            run = claim.start_next(claimant, lanes.due_lanes(claimant, timezone.now())[0])
        assert run.entry.category_id == category
    with rows_read(read, "agenda"):
        maintenance.read_due()
    assert max(read.values()) < CROWD / 1.5, read


@pytest.mark.only_on("postgresql")
def test_an_empty_lane_is_not_searched_page_by_page(db):
    drop_dead_rows()
    JobQueueCategory.objects.create(code="HELD", on_hold=True)
    enqueue_many(noop, [{"category": "HELD"}] * CROWD)
    with connection.cursor() as cursor:

        def pages():
            cursor.execute("SELECT pg_stat_get_xact_blocks_fetched('jobqueue_entry_lanes'::regclass)")
            return cursor.fetchone()[0]

        before = pages()
        assert lanes.due_lanes(lanes.Claimant(), timezone.now()) == []
        assert pages() - before < 15
