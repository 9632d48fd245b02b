"""A run's files beside SQLite outlive a flush or a restore, after which log IDs are given out again."""

import pytest

from django_jobqueue.db import run_notes
from django_jobqueue.job import Progress
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, JobQueueNotification
from tests.support.driver import fail, fresh

pytestmark = pytest.mark.only_on("sqlite")


@pytest.fixture(autouse=True)
def _notes_for_the_next_run(queue):
    queue.add()
    next_id = queue.run().last_run.pk + 1
    assert run_notes.request_stop(next_id, cancel=True)
    assert run_notes.write_output(next_id, "Another job's output")
    run_notes.write_progress(next_id, Progress(1, 2, "Another job's progress"))


def assert_unaffected(run):
    log = JobQueueLogEntry.objects.get(pk=run.info.log_id)
    assert (log.output, log.progress_message, run_notes.stop_requested(log.pk)) == ("", "", False)


def assert_failed_with_an_alert(entry):
    assert (fresh(entry).status, fresh(entry).cancelled) == ("error", False)
    assert JobQueueNotification.objects.get().entry_id == entry.pk


@pytest.mark.parametrize("limit", [None, 1])
def test_a_claimed_run_inherits_none(queue, limit):
    entry = queue.add(category=JobQueueCategory.objects.create(code="MAIL", max_concurrency=limit))
    assert_unaffected(run := queue.claim())
    queue.complete(run, fail)
    assert_failed_with_an_alert(entry)


def test_run_once_inherits_none(queue):
    assert_unaffected(claim.start_foreground(queue.add().pk, None, lanes.Claimant()))


def test_a_refused_run_inherits_none(queue):
    entry = queue.add()
    JobQueueEntry.objects.filter(pk=entry.pk).update(recurring=True, cron="never")
    assert queue.claim() is None
    assert_failed_with_an_alert(entry)
