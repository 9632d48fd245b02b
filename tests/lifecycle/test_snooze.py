"""`raise Snooze(...)`."""

from datetime import timedelta

import pytest

from django_jobqueue import Snooze, enqueue
from django_jobqueue.models import JobQueueNotification
from tests.support.driver import START, fail, fresh, logged, state
from tests.support.testapp.models import Note
from tests.support.testapp.objects import rules

DAY = timedelta(days=1)


def snooze(job):
    raise Snooze("Waiting for approval.", after=DAY)


def test_it_is_neither_failure_nor_success(queue):
    entry = queue.add(notify_on_success=True, unique_key="k", concurrency_key="c")
    dependent = queue.add(run_after=entry)
    behind = queue.add(concurrency_key="c")
    queue.run(snooze)
    entry = fresh(entry)
    assert (*state(entry), entry.error_message, entry.succeeded_at) == ("on_hold_inactive", 0, "", None)
    assert entry.why_not_starting().endswith("or until it is woken. Waiting for approval.")
    run = entry.last_run
    assert (run.status, run.snoozed, run.error_message) == ("success", True, "")
    assert not JobQueueNotification.objects.exists()
    assert queue.add(unique_key="k") == entry
    queue.wait(hours=23)
    assert queue.drain() == [behind]
    queue.wait(hours=1)
    assert queue.drain() == [entry, dependent]
    assert (logged(entry, "snoozed"), fresh(entry).snooze_message) == ([True, False], None)


@pytest.mark.parametrize(
    "resume", [lambda queue, entry: queue.wait(days=1), lambda queue, entry: entry.wake()]
)
def test_it_resumes_the_same_occurrence_and_attempt(queue, resume):
    fields = {"recurring": True, "minutes_between_runs": 60, "start_within": timedelta(minutes=1)}
    entry = queue.add(max_attempts=3, **fields)
    queue.run(fail)
    queue.run(snooze)
    queue.wait(hours=2)
    resume(queue, entry)
    run = queue.claim()
    assert (run.info.attempt, run.info.scheduled_for) == (2, START)
    assert run.entry.error_message == "RuntimeError: No paper."
    queue.complete(run)
    assert state(entry) == ("ready", 0) and queue.drain() == []


def test_resuming_ignores_start_within_and_prerequisites(queue):
    needed = queue.add()
    entry = queue.add(run_after=needed, start_within=timedelta(minutes=1))
    queue.run()
    queue.run(snooze)
    needed.set_status_to_ready()
    needed.set_on_hold()
    queue.wait(days=2)
    assert queue.drain() == [entry]


def test_a_recurring_prerequisite_that_snoozes_satisfies_nobody(queue):
    needed = queue.add(recurring=True, minutes_between_runs=60)
    queue.run()
    queue.wait(hours=1)
    queue.run(snooze)
    queue.add(run_after=needed)
    assert queue.drain() == []


def test_a_wake_during_the_run_is_not_lost(queue):
    entry = queue.add()
    run = queue.claim()
    entry.wake()
    queue.complete(run, snooze)
    assert queue.drain() == [entry]
    assert state(entry) == ("finished", 0)


def test_a_requested_hold_wins(queue):
    entry = queue.add()
    run = queue.claim()
    entry.set_on_hold()
    queue.complete(run, snooze)
    queue.wait(days=2)
    assert (state(entry), queue.drain()) == (("on_hold", 0), [])


def test_expiring_while_snoozed_is_a_final_failure_with_one_alert(queue, saves):
    entry = queue.add(expiration=START + 6.5 * DAY, max_attempts=3)
    for _day in range(9):
        queue.drain(snooze)
        queue.wait(days=1)
    entry = fresh(entry)
    assert (*state(entry), entry.expired, entry.log_entries.count()) == ("error", 3, False, 7)
    assert entry.error_message == "It expired while it was snoozed. Waiting for approval."
    assert sum(save.is_final_failure() for save in saves) == 1
    assert [each.kind for each in JobQueueNotification.objects.all()] == ["final_failure"]


def test_an_atomic_jobs_writes_are_rolled_back(queue):
    entry = enqueue(rules.scripted_atomic)
    queue.run(lambda job: (Note.objects.create(text="undone"), snooze(job)))
    assert (state(entry), Note.objects.count()) == (("on_hold_inactive", 0), 0)


def test_without_a_time_it_lasts_the_inactivity_timeout(queue):
    def snooze_for_a_while(job):
        raise Snooze

    entry = queue.add(inactivity_timeout_minutes=7)
    queue.run(snooze_for_a_while)
    assert fresh(entry).earliest_start == START + timedelta(minutes=7)


def test_a_negative_time_is_refused():
    with pytest.raises(ValueError, match=r"Snooze\(after"):
        Snooze(after=-1)
