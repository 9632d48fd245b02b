"""The queue's own transactions are READ COMMITTED, whatever the project's are."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, connections, transaction
from django.test.utils import CaptureQueriesContext

from django_jobqueue import enqueue
from django_jobqueue.db import transactions
from django_jobqueue.lifecycle import slots
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support import evidence
from tests.support.commands import database_settings
from tests.support.faults import SHORT_LEASE, order, started, state
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.faults import write_once
from tests.support.waiting import wait_for

pytestmark = pytest.mark.only_on("postgresql", "mysql")

REPEATABLE_READ, SERIALIZABLE = 3, 4
OPTIONS = {
    "postgresql": {
        "repeatable read": {"isolation_level": REPEATABLE_READ},
        "serializable": {"isolation_level": SERIALIZABLE},
        "server's default": {"options": "-c default_transaction_isolation=serializable"},
    },
    "mysql": {
        "repeatable read": {"isolation_level": "repeatable read"},
        "serializable": {"isolation_level": "serializable"},
        "server's default": {"isolation_level": None},
    },
}


@pytest.fixture(params=OPTIONS["mysql"])
def strict(request, transactional_db):
    usual = connection.settings_dict["OPTIONS"]
    connection.close()
    connection.settings_dict["OPTIONS"] = usual | OPTIONS[connection.vendor][request.param]
    yield connection.settings_dict["OPTIONS"]
    connection.close()
    connection.settings_dict["OPTIONS"] = usual


def elsewhere(function):
    """Calls it on another connection, and waits for the result."""

    def call():
        try:
            return function()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def sees_later_commits():
    before = Note.objects.count()
    elsewhere(lambda: Note.objects.create(text="later"))
    return Note.objects.count() > before


@pytest.mark.parametrize("strict", ["repeatable read", "server's default"], indirect=True)
def test_the_projects_transactions_keep_their_level(strict):
    with transactions.write():
        assert sees_later_commits()
    with transactions.write():
        pass
    with transaction.atomic(), transactions.write():
        assert not sees_later_commits()


def test_read_committed_costs_no_statement(transactional_db):
    with CaptureQueriesContext(connection) as queries:
        enqueue(noop, unique_key="once")
    assert queries
    assert "isolation" not in json.dumps(list(queries)).lower()


def test_a_key_that_was_taken_after_the_callers_snapshot_gives_its_holder(strict):
    with transaction.atomic():
        Note.objects.count()
        holder = elsewhere(lambda: enqueue(noop, unique_key="once"))
        assert enqueue(noop, unique_key="once") == holder
        own = enqueue(noop, unique_key="own")
        assert enqueue(noop, unique_key="own") == own
    assert JobQueueEntry.objects.count() == 2


def is_refused(result):
    return isinstance(result, OperationalError) and transactions.is_changed_since_snapshot(result)


@pytest.mark.parametrize("around", [transaction.atomic, lambda function: function], ids=["atomic", "bare"])
def test_a_race_for_a_key_makes_one_entry(strict, race, around):
    call = around(lambda: enqueue(noop, unique_key="once"))
    results = race(*[call] * 4)
    entry = JobQueueEntry.objects.get()
    if around is transaction.atomic and strict.get("isolation_level") != REPEATABLE_READ:
        # PostgreSQL may refuse any SERIALIZABLE transaction, which its owner then repeats.
        results = [call() if is_refused(each) else each for each in results]
    assert results == [entry] * 4


@pytest.mark.only_on("postgresql")
@pytest.mark.parametrize("strict", ["serializable"], indirect=True)
def test_a_serializable_caller_that_the_server_refuses_gets_the_holder_on_repeating(strict):
    """Two callers that both miss the holder in their snapshots have no serial order."""
    other_thread = ThreadPoolExecutor(1)

    def begin():
        transaction.set_autocommit(False)
        Note.objects.count()

    try:
        other_thread.submit(begin).result()
        with pytest.raises(OperationalError, match="could not serialize"), transaction.atomic():
            Note.objects.count()
            holder = elsewhere(transaction.atomic(lambda: enqueue(noop, unique_key="once")))
            assert other_thread.submit(enqueue, noop, unique_key="once").result() == holder
            enqueue(noop, unique_key="once")
    finally:
        other_thread.submit(connections.close_all).result()
    with transaction.atomic():
        assert enqueue(noop, unique_key="once") == JobQueueEntry.objects.get() == holder


def test_a_worker_that_loses_the_last_slot_gives_up(strict, queue, monkeypatch):
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    queue.add(category="ONE"), queue.add(category="ONE")
    free_slot = slots._free_slot
    tries = []

    def lose_the_slot(*arguments):
        tries.append(arguments)
        assert len(tries) < 10, "The worker spins."
        if len(tries) == 1:
            assert elsewhere(queue.claim)
        return free_slot(*arguments)

    monkeypatch.setattr(slots, "_free_slot", lose_the_slot)
    assert queue.claim() is None
    assert JobQueueLogEntry.objects.count() == 1


@pytest.mark.parametrize("strict", ["serializable", "server's default"], indirect=True)
def test_an_atomic_job_outlasts_a_renewal_of_its_lease(strict, runner):
    entry = order("wait", obj=write_once)
    databases = {"default": database_settings(OPTIONS=strict)}
    command = runner("--burst", "--workers", 1, jobqueue=SHORT_LEASE, overrides={"DATABASES": databases})
    started(entry)
    lease = entry.last_run.lease_until
    wait_for(lambda: entry.last_run.lease_until != lease)
    evidence.open_gate()
    assert command.wait() == 0
    assert (state(entry), Note.objects.count()) == (("finished", 0, [""]), 1)
    assert "django_jobqueue.W021" in command.output


def test_a_check_says_that_atomic_jobs_do_not_get_the_level(strict, capsys):
    call_command("check", databases=["default"], tags=["database"])
    assert "django_jobqueue.W021" in capsys.readouterr().err
