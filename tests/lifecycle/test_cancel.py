"""`entry.cancel()`."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied

from django_jobqueue import InvalidTransition, JobFailed, Snooze
from django_jobqueue.lifecycle import actions
from django_jobqueue.lifecycle.finish import RELEASED, Outcome
from django_jobqueue.models import JobQueueEntry, JobQueueNotification
from tests.support.driver import fail, fresh, logged
from tests.support.faults import order, started
from tests.support.waiting import wait_for_status

HOURLY = {"recurring": True, "minutes_between_runs": 60}


def snooze(job):
    raise Snooze(after=60)


def is_cancelled(entry):
    entry = fresh(entry)
    return (entry.status, entry.cancelled, entry.cancel_requested) == ("finished", True, False)


@pytest.mark.parametrize("fields", [{}, HOURLY], ids=["one-off", "recurring"])
@pytest.mark.parametrize(
    "reach",
    [
        lambda queue, entry: None,
        lambda queue, entry: entry.set_on_hold(),
        lambda queue, entry: queue.run(fail),
        lambda queue, entry: queue.run(snooze),
    ],
    ids=["ready", "on hold", "error", "snoozed"],
)
def test_it_finishes_frees_its_key_and_never_starts(queue, saves, make_user, reach, fields):
    entry = queue.add(unique_key="k", unique_for=timedelta(days=9), **fields)
    reach(queue, entry)
    alerts = JobQueueNotification.objects.count()
    entry.cancel(make_user("ann", "operate_jobqueueentry"))
    assert is_cancelled(entry) and entry.cancelled and saves[-1].cancelled
    assert entry.events.values_list("action", "user_name").last() == ("cancel", "ann")
    assert entry.why_not_starting() == "It was cancelled."
    assert JobQueueNotification.objects.count() == alerts
    queue.wait(days=2)
    assert queue.drain() == []
    assert queue.add(unique_key="k") != entry


def test_it_needs_the_right_to_operate(queue, make_user):
    with pytest.raises(PermissionDenied):
        queue.add().cancel(make_user("ann", "change_jobqueueentry"))


def test_on_a_finished_entry_it_does_nothing(queue):
    entry = queue.add()
    queue.run()
    entry.cancel()
    assert (entry.cancelled, entry.events.count()) == (False, 0)


@pytest.mark.parametrize(
    "outcome",
    [
        Outcome(cause="stopped"),
        Outcome(cause="exception", message="No."),
        Outcome(cause="lost"),
        Outcome(cause="shutdown", requeue=True),
        Outcome(cause=RELEASED),
        Outcome(snooze=timedelta(hours=1)),
    ],
    ids=lambda outcome: outcome.cause or "snooze",
)
def test_a_running_entry_is_cancelled_when_its_run_closes(queue, saves, outcome):
    entry = queue.add()
    run = queue.claim()
    entry.cancel()
    assert (entry.status, entry.cancelled, logged(entry, "stop_requested")) == ("in_process", False, [True])
    assert actions.available(entry) == ["stop"]
    entry.set_on_hold()
    entry.wake()
    with pytest.raises(InvalidTransition):
        entry.set_status_to_ready()
    queue.record(run, outcome)
    assert is_cancelled(entry)
    assert [save.status for save in saves] == ["ready", "in_process", "finished"]


@pytest.mark.parametrize(("fields", "cancelled"), [({}, False), (HOURLY, True)])
def test_a_success_that_came_first_stands(queue, fields, cancelled):
    entry = queue.add(**fields)
    run = queue.claim()
    entry.wake()
    entry.cancel()
    queue.complete(run)
    entry = fresh(entry)
    assert (entry.status, entry.cancelled, bool(entry.succeeded_at)) == ("finished", cancelled, True)


def test_it_satisfies_no_dependent_even_after_an_earlier_success(queue):
    needed = queue.add(description="Post")
    queue.run()
    needed.set_status_to_ready()
    waiting = queue.add(run_after=needed)
    needed.cancel()
    assert queue.drain() == []
    assert "“Post” (Cancelled)" in waiting.why_not_starting()
    needed.run_now()
    assert not needed.cancelled
    assert queue.drain() == [needed, waiting]


def test_there_is_no_result(queue):
    entry = queue.add()
    entry.cancel()
    with pytest.raises(JobFailed, match="cancelled"):
        entry.get_result()


def test_null_reads_and_filters_as_the_default(queue):
    entry = queue.add()
    entries = JobQueueEntry.objects
    entries.update(cancelled=None, cancel_requested=None, unique_until=None)
    assert list(entries.values_list("cancelled", "unique_until")) == [(False, "end")]
    assert entries.get(cancelled=False, unique_until="end").cancelled is False
    assert entries.exclude(cancelled=True).exclude(unique_until="start").get() == entry
    assert queue.claim().entry.unique_until == "end"


def test_a_job_that_hangs_is_killed(runner):
    entry = order("wait", max_attempts=3)
    runner()
    started(entry)
    entry.cancel()
    assert is_cancelled(wait_for_status(entry, "finished"))
    assert logged(entry, "cause") == ["stopped"]
