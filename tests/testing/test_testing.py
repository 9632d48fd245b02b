from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import freezegun
import pytest
import time_machine
from django.contrib.auth.models import Group
from django.db.models.signals import post_save
from django.test import TestCase
from django.utils import timezone

from django_jobqueue import clock, enqueue, enqueue_many
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally
from django_jobqueue.testing import assert_enqueued, entry_change, run_due, running
from tests.support import evidence
from tests.support.testapp.objects.adoption import breeds, idles, talks, writes, writes_atomically
from tests.support.testapp.objects.basic import always_fails, noop

MONDAY = datetime(2030, 1, 7, 8, tzinfo=UTC)


@contextmanager
def connected(signal, receiver):
    signal.connect(receiver, sender=JobQueueEntry)
    try:
        yield
    finally:
        signal.disconnect(receiver, sender=JobQueueEntry)


def test_a_run_keeps_its_output_and_progress_and_commits_once(db, django_capture_on_commit_callbacks):
    entry = enqueue(talks)
    enqueue(noop, earliest_start=timezone.now() + timedelta(hours=1))
    with django_capture_on_commit_callbacks(execute=True):
        (log,) = run_due()
        assert len(evidence.notes("job_committed")) == 1
    assert len(evidence.notes("job_committed")) == 1
    assert (log.entry, log.status, log.output) == (entry, "success", "to stdout\nINFO shop: to the log\n")
    assert (log.progress_done, log.progress_total, log.progress_message) == (3, 4, "nearly")
    assert run_due() == []


def test_advances_add_up_and_reach_the_last_retry(db):
    entry = enqueue(always_fails, max_attempts=5, rerun_delay=60)
    assert [log.attempt for log in run_due(advance=30)] == [1]
    assert [log.attempt for log in run_due(advance=30)] == [2]
    assert not evidence.notes("failed_finally")
    assert [log.attempt for log in run_due(advance=timedelta(minutes=3))] == [3, 4, 5]
    assert len(evidence.notes("failed_finally", entry)) == 1


@pytest.mark.parametrize("turn", [1, 2])
@pytest.mark.parametrize("database", ["db", "transactional_db"])
def test_the_advance_ends_with_the_test(request, database, turn):
    request.addfinalizer(lambda: clock.offset and pytest.fail("The advance outlived its test."))
    request.getfixturevalue(database)
    run_due(advance=timedelta(days=2))
    assert clock.offset == timedelta(days=2)


class InATestCase(TestCase):
    def test_one(self):
        assert not clock.offset
        enqueue(noop, earliest_start=timezone.now() + timedelta(days=3))
        assert len(run_due(advance=timedelta(days=3))) == 1

    test_two = test_one


@pytest.mark.parametrize("freeze", [lambda at: time_machine.travel(at, tick=False), freezegun.freeze_time])
def test_a_mocked_clock_moves_along_so_that_jobs_see_the_time(db, freeze):
    with freeze(MONDAY):
        enqueue(talks, recurring=True, cron="0 9 * * 1,4")
        logs = run_due(advance=timedelta(days=7, hours=1))
        assert [log.result for log in logs] == [f"2030-01-{day:02}T09:00:00+00:00" for day in (7, 10, 14)]
        assert timezone.now() == clock.now() == MONDAY + timedelta(days=7, hours=1)


def test_time_wakes_restarts_and_expires_entries(db):
    with time_machine.travel(MONDAY, tick=False):
        idle = enqueue(idles, recurring=True, minutes_between_runs=1, inactivity_timeout_minutes=30)
        failing = enqueue(always_fails, recurring=True, minutes_between_runs=20)
        ending = enqueue(noop, recurring=True, cron="0 9 * * *", expiration=MONDAY + timedelta(minutes=61))
        run_due(advance=timedelta(minutes=70))
    assert [entry.log_entries.count() for entry in (idle, failing, ending)] == [3, 4, 1]
    ending.refresh_from_db()
    assert ending.expired


@pytest.mark.parametrize(
    ("job", "how", "status", "kept"),
    [
        (writes, "durable", "success", True),
        (writes, "raise", "error", True),
        (writes, "duplicate", "error", False),
        (writes, "sql", "error", None),
        (writes_atomically, "", "success", True),
        (writes_atomically, "raise", "error", False),
        (writes_atomically, "duplicate", "error", False),
    ],
)
def test_a_job_cannot_break_the_tests_transaction(db, job, how, status, kept):
    enqueue(job, parameter_string=how, priority=1)
    enqueue(noop)
    assert [log.status for log in run_due()] == [status, "success"]
    assert kept in (None, Group.objects.exists())


def test_it_works_without_a_transaction(transactional_db):
    enqueue(writes_atomically, parameter_string="raise")
    enqueue(talks)
    assert [log.status for log in run_due()] == ["error", "success"]
    assert not Group.objects.exists()
    assert len(evidence.notes("job_committed")) == 1


@pytest.mark.parametrize("job", [noop, writes_atomically, always_fails])
def test_a_receivers_error_is_raised(db, job):
    def broken(instance, **kwargs):
        if instance.status in ("finished", "error"):
            raise LookupError

    enqueue(job)
    with connected(post_save, broken), pytest.raises(LookupError):
        run_due()


def test_an_after_commit_receivers_error_is_raised(db):
    enqueue(always_fails)
    with connected(job_failed_finally, lambda **kwargs: 1 / 0), pytest.raises(ZeroDivisionError):
        run_due()


def test_ctrl_c_reaches_the_test_runner(db):
    enqueue(writes, parameter_string="interrupt")
    with pytest.raises(KeyboardInterrupt):
        run_due()


def test_a_loop_is_stopped_but_a_backlog_is_not(db, monkeypatch):
    monkeypatch.setattr(running, "MOST_EXTRA_RUNS", 3)
    enqueue_many(noop, [{}] * 6)
    assert len(run_due()) == 6
    enqueue(breeds)
    with pytest.raises(AssertionError, match=r"gave up after 4 runs.*Breeds"):
        run_due()


@pytest.mark.parametrize(("advance", "error"), [(-1, ValueError), ("1h", TypeError), (True, TypeError)])
def test_a_bad_advance_is_refused(advance, error):
    with pytest.raises(error, match="advance must"):
        run_due(advance)


def test_entry_change_needs_no_database():
    before = {"object_id": 70101, "status": "in_process", "attempts": 4, "max_attempts": 5, "category": "A"}
    last = entry_change(before=before, after={"status": "error", "attempts": 5})
    assert last.is_final_failure()
    assert (last.previous.status, last.previous.attempts, last.previous.pk) == ("in_process", 4, last.pk)
    assert (last.object_id, last.description, last.category_id) == ("70101", "Always fails", "A")
    assert not entry_change(before=before, after={"status": "error"}).is_final_failure()
    assert not entry_change(before | {"status": "error", "attempts": 5}, {"priority": 1}).is_final_failure()
    assert entry_change(after={"status": "ready"}).previous is None
    with pytest.raises(ValueError, match="not a status"):
        entry_change(after={"status": "failed"})
    with pytest.raises(TypeError, match="no field 'atempts'"):
        entry_change(after={"atempts": 1})


def test_assert_enqueued(make_user):
    ann = make_user("ann")
    JobQueueEntry(object_id="noop").save()
    with pytest.raises(AssertionError, match=r"No entry of codeunit noop was enqueued\."):
        assert_enqueued(noop)
    entry = enqueue(noop, user=ann, record=ann, parameters={"a": [1]}, rerun_delay=5)
    fields = {"user": ann, "record": ann, "parameters": {"a": [1]}, "rerun_delay": timedelta(seconds=5)}
    assert assert_enqueued(("codeunit", "noop"), **fields, status="ready") == entry
    with pytest.raises(AssertionError, match=r"\{'rerun_delay': 5\}"):
        assert_enqueued(noop, user=ann, rerun_delay=6)
