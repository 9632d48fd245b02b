"""`get_result`, and what a result may hold."""

import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

from django_jobqueue import InvalidTransition, JobFailed, limits
from django_jobqueue.lifecycle import results
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from tests.support.driver import START, fail, fresh
from tests.support.rows import make_run


def test_it_waits_through_a_retry_and_a_hold(queue, monkeypatch):
    entry = queue.add(max_attempts=2)
    steps = [
        lambda: queue.run(fail),
        lambda: fresh(entry).set_on_hold(),
        lambda: fresh(entry).set_status_to_ready(),
        lambda: queue.run(lambda job: 0),
    ]
    monkeypatch.setattr(results.time, "sleep", lambda seconds: steps.pop(0)())
    assert (entry.get_result(), steps) == (0, [])


def test_a_later_run_once_is_not_the_result(queue):
    entry = queue.add()
    queue.run(lambda job: "own")
    queue.wait(seconds=1)
    make_run(entry, trigger="run_once", result="another user's")
    assert async_to_sync(entry.aget_result)() == "own"
    JobQueueLogEntry.objects.exclude(trigger="run_once").delete()
    with pytest.raises(InvalidTransition, match="is gone"):
        entry.get_result()


def test_a_failure_an_expiry_and_a_deletion(queue):
    failed = queue.add()
    queue.run(fail)
    expired, deleted = queue.add(expiration=START + timedelta(minutes=1)), queue.add()
    fresh(deleted).delete()
    queue.wait(minutes=2)
    queue.maintain()
    for entry, said, run in [
        (failed, "No paper", failed.last_run),
        (expired, "expired", None),
        (deleted, "deleted", None),
    ]:
        with pytest.raises(JobFailed, match=said) as failure:
            entry.get_result()
        copy = pickle.loads(pickle.dumps(failure.value))
        assert (copy.entry, copy.log_entry, str(copy)) == (entry, run, str(failure.value))


def test_timeouts_and_refusals(queue):
    entry = queue.add()
    for get in (entry.get_result, async_to_sync(entry.aget_result)):
        with pytest.raises(TimeoutError):
            get(timedelta(milliseconds=20))
        with transaction.atomic():
            with pytest.raises(InvalidTransition, match="inside a transaction"):
                get(5)
            with pytest.raises(TimeoutError):
                get(0)
    with pytest.raises(TypeError, match="timeout must be"):
        entry.get_result("5")
    with pytest.raises(InvalidTransition, match="recurring"):
        queue.add(recurring=True, minutes_between_runs=5).get_result()
    with pytest.raises(InvalidTransition, match="not saved"):
        JobQueueEntry().get_result()


def test_decimals_dates_and_uuids_are_stored_as_text():
    value = {date(2027, 1, 4): (Decimal("12.50"), datetime(2027, 1, 4, tzinfo=UTC)), "id": UUID(int=1)}
    stored = {"2027-01-04": ["12.50", "2027-01-04T00:00:00+00:00"], "id": str(UUID(int=1))}
    assert limits.storable_result(value) == (stored, "")
    endless = [Decimal(1)]
    endless += [endless, endless]
    for value in (endless, [Decimal(1), object()], {(1, 2): Decimal(1)}):
        result, note = limits.storable_result(value)
        assert (result, "not JSON" in note) == (None, True)
