"""The alert for an entry whose prerequisite was cancelled: one for each time that it is left waiting."""

from datetime import timedelta

import pytest

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueNotification
from django_jobqueue.monitoring import retention
from django_jobqueue.notifications import alert_late_runs, late_runs
from django_jobqueue.testing import run_due
from tests.support.row_counts import drop_dead_rows, rows_read
from tests.support.rows import ago, make_entry, make_run

pytestmark = pytest.mark.django_db

NOOP = ("codeunit", "noop")


def alerts():
    return JobQueueNotification.objects.filter(kind="late").count()


@pytest.mark.parametrize("most_listed", [500, 0], ids=["few Ready entries", "many"])
def test_a_second_cancel_is_reported_too(monkeypatch, most_listed):
    monkeypatch.setattr(late_runs, "_MOST_LISTED", most_listed, raising=False)
    needed = make_entry()
    enqueue(NOOP, run_after=needed)
    needed.cancel()
    run_due(60)
    assert alerts() == 1
    needed.set_status_to_ready()
    needed.set_on_hold()
    run_due(60)
    needed.cancel()
    run_due(60)
    run_due(60)
    assert alerts() == 2


def test_an_entry_that_is_already_left_waiting_is_not_reported_again():
    first = make_entry()
    second = make_entry()
    enqueue(NOOP, run_after=[first, second])
    for needed in (first, second):
        needed.cancel()
        run_due(60)
    assert alerts() == 1


def test_the_alert_is_pruned_only_when_the_entry_waits_no_more():
    needed = make_entry()
    waiting = enqueue(NOOP, run_after=needed)
    needed.cancel()
    run_due(timedelta(days=2))
    assert retention.prune(days=1)["notifications"] == 0
    run_due()
    assert alerts() == 1
    waiting.set_on_hold()
    assert retention.prune(days=1)["notifications"] == 1


def test_pruning_does_not_repeat_the_alert_of_a_late_start_or_a_long_run():
    make_entry(status="ready", earliest_start=ago(hours=1), last_ready_state=ago(hours=1))
    running = make_entry(status="in_process", expected_duration=timedelta(minutes=1))
    make_run(running, ago(hours=1), status="in_process")
    alert_late_runs()
    assert alerts() == 2
    assert retention.prune(days=0)["notifications"] == 0


def test_the_links_of_entries_that_are_not_ready_are_not_read():
    drop_dead_rows()
    old = JobQueueEntry.objects.bulk_create(JobQueueEntry(object_id="noop") for _ in range(120))
    link = JobQueueEntry.run_after.through
    link.objects.bulk_create(
        link(from_jobqueueentry=one, to_jobqueueentry=other) for one in old[:60] for other in old[60:]
    )
    needed = make_entry()
    waiting = enqueue(NOOP, run_after=needed)
    needed.cancel()
    work = {}
    with rows_read(work, "search"):
        assert late_runs._stranded() == [waiting]
    assert work["search"] < link.objects.count() / 2
