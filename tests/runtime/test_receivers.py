"""A broken receiver is logged. It undoes nothing, silences no other receiver, and stops nothing."""

import sys
import time
from contextlib import closing, suppress

import pytest
from django.db import Error, close_old_connections, connection, transaction
from django.db.models.signals import post_save

from django_jobqueue.lifecycle import lanes, receiver_timeout, receivers, run_log
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from django_jobqueue.runtime.worker import claimed
from django_jobqueue.runtime.worker.loop import Worker
from django_jobqueue.signals import job_failed_finally
from tests.support import evidence
from tests.support.faults import final_failures, order, state
from tests.support.staging import claim, claimer, recover
from tests.support.testapp.models import Note
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


def write_and_raise():
    Note.objects.create(text="undone")
    transaction.on_commit(lambda: evidence.note("undone"))
    raise RuntimeError("The receiver is broken.")


def swallow_an_integrity_error():
    with suppress(Error):
        Note.objects.create(text=None)


def leave_a_block_open():
    transaction.atomic().__enter__()
    Note.objects.create(text="undone")


CONTAINED = {
    "raises": write_and_raise,
    "exits": lambda: sys.exit(1),
    "runs bad SQL": lambda: execute("SELECT * FROM nowhere"),
    "swallows an integrity error": swallow_an_integrity_error,
    "asks for a rollback": lambda: transaction.set_rollback(True),
    "commits": transaction.commit,
    "commits in SQL": lambda: execute("COMMIT"),
    "rolls back in SQL": lambda: execute("ROLLBACK"),
    "leaves a block open": leave_a_block_open,
    "raises after the commit": lambda: transaction.on_commit(lambda: 1 / 0),
}
KEEP_IT_FROM_COMMITTING = {
    "closes the connection": lambda: connection.close(),
    "closes old connections": close_old_connections,
    "violates a deferred constraint": lambda: Note.objects.create(text="undone", parent_id=10**9),
}


@pytest.fixture
def listen():
    connected = []

    def connect(function, signal=post_save):
        connected.append((signal, function))
        signal.connect(function, sender=JobQueueEntry)

    yield connect
    for signal, function in connected:
        signal.disconnect(function, sender=JobQueueEntry)


def go_through_every_outcome(entry):
    worker = claimer()
    worker.record(claim(worker), Outcome(cause="exception", message="It failed."), and_claim=False)
    recover(claim(worker))
    worker.record(claim(worker), Outcome(), and_claim=False)
    assert state(entry) == ("finished", 0, ["exception", "lost", ""])
    assert not connection.in_atomic_block


def errors(caplog, text):
    found = [record for record in caplog.records if text in record.getMessage()]
    assert {(record.name, record.levelname, bool(record.exc_info)) for record in found} == {
        ("django_jobqueue", "ERROR", True)
    }
    return found


@pytest.mark.parametrize("fault", CONTAINED)
def test_the_change_and_the_other_receivers_go_through(listen, caplog, fault):
    entry = order("nothing", max_attempts=3)

    def sound(instance, **kwargs):
        Note.objects.create(text=instance.status)
        transaction.on_commit(lambda: evidence.note("heard", status=instance.status))

    listen(lambda **kwargs: CONTAINED[fault]())
    listen(sound)
    go_through_every_outcome(entry)
    expected = ["in_process", "error", "ready"] * 2 + ["in_process", "finished"]
    assert list(Note.objects.order_by("pk").values_list("text", flat=True)) == expected
    assert [note["status"] for note in evidence.notes("heard")] == expected
    assert (len(errors(caplog, "receiver")), evidence.notes("undone")) == (len(expected), [])


@pytest.mark.parametrize("fault", KEEP_IT_FROM_COMMITTING)
def test_as_a_last_resort_the_change_is_written_without_them(listen, caplog, fault):
    entry = order("nothing", max_attempts=3)
    listen(lambda **kwargs: KEEP_IT_FROM_COMMITTING[fault]())
    go_through_every_outcome(entry)
    assert not Note.objects.exists()
    # MySQL defers nothing, so there the receiver simply fails.
    at_once = connection.vendor == "mysql" and "deferred" in fault
    assert len(errors(caplog, "receiver" if at_once else "written without them")) >= 6


def test_the_final_failure_signal_survives_broken_receivers_of_both_kinds(listen, caplog):
    entry, heard = order("nothing"), []
    listen(lambda **kwargs: transaction.on_commit(lambda: 1 / 0))
    listen(lambda **kwargs: 1 / 0, job_failed_finally)
    listen(lambda log_entry, **kwargs: heard.append(log_entry.cause), job_failed_finally)
    recover(claim())
    assert (heard, final_failures(entry)) == (["lost"], 1)
    assert len(errors(caplog, "The job_failed_finally receiver")) == 1


def test_a_real_worker_goes_on_after_a_receiver_kept_it_from_committing(burst):
    entries = [order("nothing", description="dangle"), order("nothing")]
    output = burst("--workers", 1).output
    assert [state(entry) for entry in entries] == [("finished", 0, [""])] * 2
    assert "IntegrityError" in output


@pytest.mark.parametrize("category", [None, "AHEAD"])
def test_no_callback_or_log_handler_keeps_a_claimed_job_from_starting(category, monkeypatch, caplog):
    JobQueueCategory.objects.create(code="AHEAD", claim_ahead=4)
    for _ in range(6):
        order("nothing", category=category, max_attempts=2)
    calls = []

    def wait_for_the_claimed_jobs(what):
        running = JobQueueEntry.objects.filter(status="in_process")
        wait_for(lambda: all(evidence.notes("started", entry) for entry in running), 5)
        calls.append(what)

    def after_each_claim(instance, **kwargs):
        if instance.status == "in_process":
            transaction.on_commit(lambda: wait_for_the_claimed_jobs("callback"))

    monkeypatch.setattr(receivers, "connected", lambda signal: [after_each_claim])
    monkeypatch.setattr(run_log.runs_logger, "filters", [lambda record: wait_for_the_claimed_jobs("log")])
    # However slow the machine is, nothing is released.
    monkeypatch.setattr(claimed, "HOLD_SECONDS", 60)
    caplog.set_level("INFO", "django_jobqueue.runs")
    with closing(Worker(lanes.Claimant())) as worker:
        worker.take_turn()
    assert sorted(calls) == ["callback"] * 6 + ["log"] * 6


def test_a_log_handler_that_hangs_costs_the_next_job_nothing(settings, monkeypatch, caplog):
    settings.JOBQUEUE = {"LEASE_SECONDS": 6, "RECEIVER_TIMEOUT_SECONDS": None}
    first = order("nothing")
    second = order("wait")

    def hang(record):
        try:
            if record.jobqueue_entry == str(first.pk):
                time.sleep(60)
        finally:
            evidence.open_gate()

    monkeypatch.setattr(receivers, "connected", lambda signal: [])
    monkeypatch.setattr(receiver_timeout, "is_enforced", True)
    monkeypatch.setattr(run_log.runs_logger, "filters", [hang])
    caplog.set_level("INFO", "django_jobqueue.runs")
    with closing(Worker(lanes.Claimant())) as worker:
        worker.take_turn()
    assert state(second) == ("finished", 0, [""])
    assert "It took more than 2.0 s" in caplog.text
