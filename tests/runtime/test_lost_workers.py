"""Leases: who counts as lost, and who never does."""

import signal

from django.db import connection

from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import (
    LEASE,
    SHORT_LEASE,
    final_failures,
    line_of,
    order,
    outlast,
    started,
    state,
    wait_for_runners,
)
from tests.support.waiting import wait_for, wait_for_status


def test_a_job_and_its_descendants_die_with_their_worker(runner):
    once, twice = order("hang_with_descendants"), order("hang_once", max_attempts=2)
    command = runner(jobqueue=SHORT_LEASE)
    lines = [line_of(once), line_of(twice)]
    descendants = wait_for(lambda: evidence.notes("descendants"))[0]["pids"]
    for line in lines:
        line.worker.kill()
    wait_for(lambda: all(map(is_dead, [*descendants, *(line.job for line in lines)])), 5)
    assert state(wait_for_status(twice, "finished")) == ("finished", 0, ["lost", ""])
    assert state(wait_for_status(once, "error")) == ("error", 1, ["lost"])
    assert (len(evidence.notes("started", once)), final_failures(once)) == (1, 1)
    wait_for(lambda: "fell silent" in command.output)


def test_another_runner_recovers_the_job_of_a_dead_machine_once_its_lease_ends(runner):
    entry = order("hang_once", max_attempts=2)
    first = runner(jobqueue=SHORT_LEASE)
    started(entry)
    first.kill()
    # As seen from another machine, which cannot look at the process.
    entry.log_entries.update(host="elsewhere")
    lease_until = entry.last_run.lease_until
    runner(jobqueue=SHORT_LEASE)
    assert state(wait_for_status(entry, "finished"))[2] == ["lost", ""]
    assert started(entry, 2)["at"] > lease_until


def test_a_burst_recovers_what_an_earlier_one_lost(runner, burst):
    entry = order("hang_once", max_attempts=2)
    first = runner("--burst")
    started(entry)
    first.kill()
    entry.log_entries.update(lease_until=0)
    burst()
    assert state(entry) == ("finished", 0, ["lost", ""])


def test_a_frozen_worker_never_overlaps_or_overwrites(runner):
    entry = order("hang_once", max_attempts=2)
    command = runner(jobqueue=SHORT_LEASE)
    line = line_of(entry)
    line.worker.suspend()
    if connection.vendor == "sqlite":
        # One machine: a run lasts for as long as its worker lives.
        outlast(LEASE * 1.5)
        line.worker.resume()
        evidence.open_gate("never")
        assert state(wait_for_status(entry, "finished"))[2] == [""]
        return
    wait_for(lambda: is_dead(line.job) or evidence.notes("started")[1:])
    assert len(evidence.notes("started")) == 1
    wait_for_status(entry, "finished")
    line.worker.resume()
    wait_for(lambda: "already recorded" in command.output)
    assert state(entry) == ("finished", 0, ["lost", ""])


def test_a_worker_kills_a_job_whose_run_someone_else_closed(runner):
    entry = order("hang_in_c")
    runner()
    line = line_of(entry)
    closed = {"status": "error", "cause": "lost", "error_message": "newer"}
    entry.log_entries.update(**closed, open_for=None)
    wait_for(lambda: is_dead(line.job), 5)
    assert entry.log_entries.values(*closed).get() == closed


def test_a_healthy_job_is_never_lost_however_it_spends_its_time(runner):
    entries = [order("hold_the_gil", {"seconds": LEASE * 2}), order("wait")]
    runner("--workers", 3, jobqueue=SHORT_LEASE)
    runner("--workers", 1, "--category", "NONE", jobqueue=SHORT_LEASE)
    wait_for_runners(2)
    for entry in entries:
        started(entry)
    entries.append(order("hold_a_transaction"))
    wait_for(lambda: evidence.notes("holding"))
    wait_for(lambda: entries[-1].last_run.progress_message == "inside")
    outlast(LEASE * 2)
    evidence.open_gate()
    for entry in entries:
        assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])


def test_jobs_go_on_while_their_dispatcher_is_frozen(runner):
    entry = order("wait")
    command = runner(jobqueue=SHORT_LEASE)
    started(entry)
    command.process.send_signal(signal.SIGSTOP)
    outlast(LEASE * 1.5)
    evidence.open_gate()
    wait_for(lambda: evidence.notes("ended"))
    command.process.send_signal(signal.SIGCONT)
    assert state(wait_for_status(entry, "finished"))[2] == [""]
    wait_for_status(order("nothing"), "finished")
    assert "Replacing" not in command.output
