"""The cycle, with real processes."""

import signal
from datetime import timedelta

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.support import evidence
from tests.support.testapp.objects.basic import always_fails, gated, noop
from tests.support.testapp.objects.rules import BREAKS_A_RECEIVER
from tests.support.waiting import wait_for, wait_for_status


def final_failures(entry):
    return [note for note in evidence.notes("saved", entry) if note["final"]]


def test_a_one_off_runs_and_finishes(burst):
    entry = enqueue(noop, parameters={"result": {"sent": 3}})
    output = burst().output
    entry.refresh_from_db()
    assert (entry.status, entry.last_run.status, entry.last_run.result) == (
        "finished",
        "success",
        {"sent": 3},
    )
    assert [note["status"] for note in evidence.notes("saved", entry)] == ["ready", "in_process", "finished"]
    assert len(output.splitlines()) == 1
    assert "ok       Do nothing (codeunit noop)" in output


def test_maximum_five_means_five_runs_and_one_final_failure(burst):
    entry = enqueue(always_fails, max_attempts=5)
    output = burst().output
    entry.refresh_from_db()
    errors = [note for note in evidence.notes("saved", entry) if note["status"] == "error"]
    assert [(note["attempts"], note["final"]) for note in errors] == [(n, n == 5) for n in range(1, 6)]
    assert list(entry.log_entries.order_by("pk").values_list("attempt", flat=True)) == [1, 2, 3, 4, 5]
    assert (entry.status, entry.error_message) == ("error", "RuntimeError: The printer is on fire.")
    assert (output.count("retrying"), output.count("gave up"), len(output.splitlines())) == (4, 1, 5)

    entry.save()
    entry.description = "Renamed"
    entry.save()
    assert len(final_failures(entry)) == 1

    entry.restart()
    burst()
    assert entry.log_entries.count() == 10
    assert len(final_failures(entry)) == len(evidence.notes("failed_finally", entry)) == 2


def test_a_broken_receiver_stops_nothing(burst):
    entry, other = enqueue(always_fails, max_attempts=2, description=BREAKS_A_RECEIVER), enqueue(noop)
    assert "A bug in the receiver." in burst().output
    assert (entry.log_entries.count(), len(final_failures(entry)), other.last_run.status) == (2, 1, "success")


def test_a_recurring_failure_starts_a_fresh_cycle(runner):
    entry = enqueue(always_fails, recurring=True, rerun_delay=1, max_attempts=2)
    command = runner()
    wait_for(lambda: len(final_failures(entry)) >= 2)
    assert command.stop() == 0
    assert list(entry.log_entries.order_by("pk").values_list("attempt", flat=True))[:4] == [1, 2, 1, 2]


def test_the_timeout_ends_a_job(burst):
    entry = enqueue(gated, job_timeout=timedelta(seconds=1))
    burst()
    assert (entry.last_run.cause, JobQueueEntry.objects.get().status) == ("timeout", "error")
    assert "in gated" in entry.last_run.call_stack


def test_stop_puts_the_entry_on_hold(runner):
    entry = enqueue(gated, max_attempts=3)
    runner()
    wait_for(lambda: evidence.notes("started"))
    entry.stop()
    wait_for_status(entry, "on_hold")
    assert (entry.attempts, entry.last_run.cause, final_failures(entry)) == (0, "stopped", [])


def test_ctrl_c_requeues_a_polite_job_and_leaves_no_process(runner):
    entry = enqueue(gated, parameters={"polite": True})
    command = runner()
    wait_for(lambda: evidence.notes("started"))
    assert command.stop(signal.SIGINT) == 0
    entry.refresh_from_db()
    assert (entry.status, entry.attempts, entry.last_run.cause) == ("ready", 0, "shutdown")
    assert command.processes() == []
    assert "Traceback" not in command.output


def test_run_once_needs_no_dispatcher(transactional_db):
    entry = JobQueueEntry.objects.create(object_id="noop", parameters={"result": 7})
    log = entry.run_once()
    assert (log.status, log.trigger, log.result, entry.status) == ("success", "run_once", 7, "on_hold")
    assert len(evidence.notes("saved", entry)) == 1
