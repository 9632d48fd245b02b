"""Reports in real job processes."""

import tracemalloc

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueReport
from django_jobqueue.reports import tables
from tests.reports.readers import csv_rows
from tests.support import evidence
from tests.support.testapp.models import Note
from tests.support.testapp.objects import outbox
from tests.support.waiting import wait_for, wait_for_status


def test_memory_does_not_grow_with_the_rows(burst):
    entries = [
        enqueue(outbox.long_report, parameters={"rows": 25_001}, report_output_type=output)
        for output in ("csv", "xlsx")
    ]
    burst()
    for entry in entries:
        assert entry.last_run.result["rows"] == 25_001
        used = [note["bytes"] for note in evidence.notes("memory", entry)]
        # The text of these 20,000 rows alone is 4 MB.
        assert used[-1] - used[1] < 2_000_000


def test_a_queryset_is_never_loaded_whole(db):
    Note.objects.bulk_create(Note(text=f"{number:x<200}") for number in range(30_000))
    tracemalloc.start()
    try:
        count = sum(1 for _ in tables.as_table(Note.objects)[1])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 30_000
    assert peak < 30_000 * 200 / 2


def test_a_killed_run_leaves_no_row_and_no_file(runner, settings, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    storage = {"BACKEND": f"{outbox.__name__}.StuckStorage", "OPTIONS": {"location": tmp_path / "private"}}
    entries = [enqueue(outbox.stuck, report_output_type="xlsx"), enqueue(outbox.bank_file)]
    runner(overrides={"STORAGES": {**settings.STORAGES, "jobqueue": storage}}, env={"TMPDIR": str(scratch)})
    wait_for(lambda: evidence.notes("stuck") and evidence.notes("uploading"))

    def leftovers():
        return [*scratch.glob("jobqueue-report-*"), *tmp_path.glob("private/reports/*")]

    assert len(leftovers()) == 2
    for entry in entries:
        entry.stop()
    for entry in entries:
        wait_for_status(entry, "on_hold")
    assert not JobQueueReport.objects.exists()
    wait_for(lambda: not leftovers())


def test_run_once_puts_the_report_in_the_actors_inbox_only(transactional_db, make_user):
    ann, bob = make_user("ann"), make_user("bob", "operate_jobqueueentry")
    entry = JobQueueEntry.objects.create(
        object_type="report",
        object_id="outbox.balances",
        parameters={"until": "2026-03-31"},
        report_output_type="csv",
        email_to="ann@example.com",
        user=ann,
    )
    log = entry.run_once(bob)
    assert csv_rows(log) == [["Customer", "Until", "Balance"], ["Müller", "2026-03-31", "12.50"]]
    assert log.report.user == bob
    assert not log.notifications.exists()
    assert "The report is not mailed" in log.output
