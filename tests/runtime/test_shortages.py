"""A run that never reached the project's code is released: the queue's own trouble costs no attempt."""

import getpass
import os
import time
from datetime import timedelta

import psutil
import pytest
from django.db import connection

from django_jobqueue import InvalidTransition, enqueue
from django_jobqueue.lifecycle.finish import RELEASED, Outcome
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification
from django_jobqueue.runtime import forks
from django_jobqueue.runtime.job.process import JobProcess
from django_jobqueue.runtime.run_once.foreground import start_run_once
from django_jobqueue.runtime.worker.job_handle import JobHandle
from django_jobqueue.runtime.worker.supervisor import Supervisor
from tests.support import evidence
from tests.support.faults import (
    SHORT_LEASE,
    cluster_of,
    findings,
    order,
    probe,
    started,
    state,
    wait_for_runners,
)
from tests.support.servers import free_port, program
from tests.support.shortages import Hog, limit_processes, without_root
from tests.support.staging import claim, claimer
from tests.support.testapp.objects.faults import guarded, wait_at, write_once
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.django_db(transaction=True)

DYING = {"FAULTS_JOB_PROCESSES_DIE": "1"}


def assert_each_ran_once(entries):
    for entry in entries:
        assert state(wait_for_status(entry, "finished")) == ("finished", 0, [""])
        assert len(evidence.notes("started", entry)) == 1
    assert not JobQueueNotification.objects.exists()


def worker_at_rest(command):
    """After one job, under `MAX_JOBS_PER_PROCESS` 1. While it replaces that process, its descriptors vary."""
    used = started(wait_for_status(order("nothing"), "finished"))["pid"]
    (worker,) = cluster_of(command, 1)["workers"]

    def has_next_process():
        watchdog_and_job = [process.pid for process in worker.children(recursive=True)]
        return len(watchdog_and_job) == 2 and used not in watchdog_and_job

    wait_for(lambda: has_next_process() and worker.status() == psutil.STATUS_SLEEPING)
    return worker


@pytest.mark.parametrize("cluster_dies", [False, True])
def test_at_the_process_limit_jobs_wait_and_health_says_why(runner, cluster_dies):
    port = free_port()
    command = runner(
        "--workers",
        1,
        "--health-port",
        port,
        prefix=without_root(),
        jobqueue={"MAX_JOBS_PER_PROCESS": 1},
        env={"PGUSER": os.environ.get("PGUSER", getpass.getuser())},
    )
    worker = worker_at_rest(command)
    descriptors = worker.num_fds()
    limit_processes(command.processes(), True)
    if cluster_dies:
        worker.kill()
    entries = [order("nothing") for _ in range(5)]
    assert "temporarily unavailable" in wait_for(lambda: findings().get("cannot_start"))
    wait_for(lambda: probe(port, "/ready") == 503)
    assert probe(port, "/live") == 200
    limit_processes(command.processes(), False)
    assert_each_ran_once(entries)
    wait_for(lambda: cluster_dies or worker.num_fds() <= descriptors + 2)
    assert "Traceback" not in command.output


def test_a_runner_that_starts_at_the_process_limit_waits(runner):
    entry = order("nothing")
    prefix = [*without_root(), program("prlimit"), "--nproc=1:"]
    # numpy, if it is imported, would start threads.
    env = {"PGUSER": os.environ.get("PGUSER", getpass.getuser()), "OPENBLAS_NUM_THREADS": "1"}
    command = runner("--workers", 1, prefix=prefix, env=env)
    assert "temporarily unavailable" in wait_for(lambda: findings().get("cannot_start"))
    limit_processes(command.processes(), False)
    assert_each_ran_once([entry])
    assert (command.stop(), "Traceback" in command.output) == (0, False)


def test_a_worker_without_descriptors_keeps_none_and_works_again(runner):
    command = runner("--workers", 1, jobqueue={"MAX_JOBS_PER_PROCESS": 1})
    worker = worker_at_rest(command)
    usual = worker.rlimit(psutil.RLIMIT_NOFILE)
    # Enough for the present job process, and not for the far ends of the next one's pipes.
    worker.rlimit(psutil.RLIMIT_NOFILE, (worker.num_fds(), usual[1]))
    entries = [order("nothing") for _ in range(3)]
    assert "Too many open files" in wait_for(lambda: findings().get("cannot_start"))
    worker.rlimit(psutil.RLIMIT_NOFILE, usual)
    assert_each_ran_once(entries)


def test_a_job_process_that_dies_before_the_job_costs_no_attempt(runner):
    entries = [order("nothing") for _ in range(3)]
    command = runner("--workers", 1, env=DYING)
    assert "exit code 3" in wait_for(lambda: findings().get("cannot_start"))
    assert "ready" in [note["status"] for note in evidence.notes("saved", entries[0])[1:]]
    evidence.open_gate("mended")
    assert_each_ran_once(entries)
    assert [note["entry"] for note in evidence.notes("started")] == [str(entry.pk) for entry in entries]
    assert "released" in command.output


def test_a_job_process_that_hangs_at_its_start_is_replaced_and_health_says_so(runner):
    entry = order("nothing")
    runner("--workers", 1, jobqueue=SHORT_LEASE, env={"FAULTS_JOB_PROCESSES_HANG": "1"})
    assert "hung before the job started" in wait_for(lambda: findings().get("cannot_start"))
    evidence.open_gate("mended")
    assert_each_ran_once([entry])


def test_a_permission_check_that_hangs_is_the_jobs_time_and_blocks_no_other(runner, make_user):
    hanging = enqueue(guarded, user=make_user("ann", "view_user"), job_timeout=timedelta(seconds=1))
    behind = order("nothing")
    backends = {"AUTHENTICATION_BACKENDS": ["tests.support.testapp.objects.faults.HangingBackend"]}
    runner("--workers", 1, jobqueue=SHORT_LEASE, overrides=backends)
    wait_for_status(behind, "finished")
    assert state(hanging) == ("error", 1, ["timeout"])


def test_a_job_process_that_outlived_its_watchdog_never_starts_the_released_run():
    entry, run = order("nothing"), claim()

    def launch(control, channel, output, memory):
        """A watchdog that dies before it has named its job process, which is slow to start."""

        def orphan():
            control.close()
            wait_at("released")
            JobProcess(channel, output, memory).serve()

        return forks.start(orphan)

    job = JobHandle(launch)
    assert Supervisor(job, run, time.monotonic()).watch().cause == RELEASED
    evidence.open_gate("released")
    job.close()
    assert not evidence.notes("started", entry)


def test_a_burst_that_can_start_nothing_says_so_and_fails(runner):
    entry = order("nothing")
    command = runner("--burst", "--workers", 1, env=DYING)
    assert (command.wait(), state(entry)) == (1, ("ready", 0, []))
    assert "exit code 3" in command.output.splitlines()[-1]


@pytest.mark.only_on("postgresql", "mysql")
@pytest.mark.parametrize("need", ["owner", "record", "transaction"])
def test_without_a_connection_for_our_own_look_ups_jobs_wait(server, runner, make_user, need):
    user = make_user(need)
    fields = {"owner": {"user": user}, "record": {"record": user}, "transaction": {"obj": write_once}}[need]
    first = order("wait")
    command = runner("--workers", 1)
    started(first)
    wait_for_runners(1)
    # The first rounds of maintenance would leave their connections to the job process.
    wait_for(lambda: len(psutil.Process(command.pid).children()) == 1)
    entries = [order("nothing", **fields) for _ in range(5)]
    with Hog() as hog:
        evidence.open_gate()
        wait_for(lambda: hog.take() or findings().keys() & {"cannot_start", "database_trouble"})
        assert not JobQueueEntry.objects.filter(status="error").exists()
    assert_each_ran_once(entries)


def release(run, worker):
    return worker.record(run, Outcome(cause=RELEASED, message="No process."), and_claim=False)[0]


def test_a_released_entry_is_as_it_was_before_the_claim(saves):
    entry = order("nothing", max_attempts=3, unique_key="once", concurrency_key="line")
    order("nothing")
    worker = claimer()
    worker.record(claim(worker), Outcome(cause="exception", message="It failed."), and_claim=False)
    worker.record(claim(worker), Outcome(), and_claim=False)
    row = JobQueueEntry.objects.filter(pk=entry.pk).values()
    before = row.get()
    saves.clear()
    release(claim(worker), worker)
    assert (row.all().get(), state(entry)[2]) == (before, ["exception"])
    assert [saved.status for saved in saves] == ["in_process", "ready"]
    assert claim(worker).info.attempt == 2


@pytest.mark.parametrize("action", ["set_on_hold", "stop"])
def test_a_hold_or_stop_that_came_meanwhile_wins(action):
    entry, worker = order("nothing"), claimer()
    run = claim(worker)
    getattr(entry, action)()
    release(run, worker)
    assert state(entry) == ("on_hold", 0, [])


def test_a_run_that_recovery_has_closed_is_not_released():
    entry, worker = order("nothing"), claimer()
    run = claim(worker)
    worker.record(run, Outcome(cause="lost", message="Gone."), and_claim=False)
    assert release(run, worker) is None
    assert state(entry) == ("error", 1, ["lost"])


@pytest.mark.parametrize("start", [lambda entry: entry.run_once(), lambda entry: start_run_once(entry, None)])
def test_a_released_run_once_raises_and_leaves_no_run(monkeypatch, start):
    entry = order("nothing")
    monkeypatch.setenv("FAULTS_JOB_PROCESSES_DIE", "1")
    with pytest.raises(InvalidTransition, match=r"did not start.*exit code 3"):
        start(entry)
    assert (state(entry), JobQueueLogEntry.objects.count()) == (("ready", 0, []), 0)
    assert not connection.in_atomic_block
