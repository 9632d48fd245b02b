"""A worker's job process: when it is replaced, what it shares, and what happens when there is none."""

import os
import time
from contextlib import closing

import pytest

from django_jobqueue import db, enqueue, enqueue_many, registry, report, signals
from django_jobqueue.lifecycle import lanes
from django_jobqueue.models import JobQueueCategory, JobQueueRunner
from django_jobqueue.runtime.worker import claimed, loop
from django_jobqueue.testing import run_due
from tests.support import evidence
from tests.support.faults import findings, order, state
from tests.support.testapp.objects import leftovers, rules, sessions

pytestmark = pytest.mark.django_db(transaction=True)


def take_turn():
    with closing(loop.Worker(lanes.Claimant())) as worker:
        worker.take_turn()
    return worker


def test_a_report_can_ask_for_a_fresh_process(monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))

    @report("fresh", fresh_process=True, defaults={"report_output_type": "none"})
    def listing(job):
        evidence.note("listed", pid=os.getpid())
        return ["N"], [[1]]

    before, _report, after = enqueue(leftovers.pid), enqueue(listing), enqueue(leftovers.pid)
    take_turn()
    assert len({before.get_result(0), evidence.notes("listed")[0]["pid"], after.get_result(0)}) == 3


def test_run_due_ignores_fresh_process():
    enqueue(leftovers.fresh)
    assert [run.result for run in run_due()] == [os.getpid()]


def test_a_limit_of_one_run_makes_every_process_fresh(settings):
    settings.JOBQUEUE = {"MAX_JOBS_PER_PROCESS": 1}
    entries = enqueue_many(leftovers.pid, [{}] * 3)
    take_turn()
    assert len({entry.get_result(0) for entry in entries}) == 3


def test_a_killed_process_is_not_told_that_it_stops(request):
    def note(**kwargs):
        evidence.note("stopping", pid=os.getpid())

    signals.job_process_stopping.connect(note)
    request.addfinalizer(lambda: signals.job_process_stopping.disconnect(note))
    killed, following = order("swallow_everything", job_timeout="00:00:00.2"), enqueue(leftovers.pid)
    take_turn()
    assert state(killed) == ("error", 1, ["timeout"])
    assert [each["pid"] for each in evidence.notes("stopping")] == [following.get_result(0)]


@pytest.mark.only_on("postgresql", "mysql")
def test_it_does_not_share_the_workers_connection(listen):
    of_the_worker = []
    listen(lambda entry: of_the_worker.append(sessions.session_id()))
    entry = enqueue(sessions.name_the_session)
    take_turn()
    assert len(of_the_worker) == 3
    assert entry.get_result(0) not in of_the_worker


def test_the_worker_backs_off_after_a_release(monkeypatch):
    monkeypatch.setenv("FAULTS_JOB_PROCESSES_DIE", "1")
    entry, before = order("nothing"), time.monotonic()
    assert take_turn().backs_off_until > before
    assert state(entry) == ("ready", 0, [])


def test_health_says_why_a_ticket_in_the_projects_cluster_started_nothing(monkeypatch):
    monkeypatch.setenv("FAULTS_JOB_PROCESSES_DIE", "1")
    monkeypatch.setattr(loop, "_workers_by_process", workers := {})
    dispatcher = JobQueueRunner.objects.create(workers=0, heartbeat=db.DatabaseClock())
    entry = order("nothing")
    loop.take_ticket(str(dispatcher.pk))
    workers[os.getpid()].close()
    assert state(entry) == ("ready", 0, [])
    assert "exit code 3" in findings()["cannot_start"]


def test_a_stop_releases_the_runs_that_were_claimed_behind_it(monkeypatch):
    heard = []

    def note(instance, **kwargs):
        if instance.description == "behind":
            heard.append(instance.status)

    def step(job):
        if job.entry.description == "stopped":
            job.entry.stop()
            while True:
                job.check_stop()
                time.sleep(0.02)

    monkeypatch.setitem(rules.script, "step", step)
    # However slow the machine is, nothing is released for its wait.
    monkeypatch.setattr(claimed, "HOLD_SECONDS", 600)
    monkeypatch.setattr("django_jobqueue.runtime.worker.claimer.SAME_LANE_SECONDS", 600)
    monkeypatch.setattr("django_jobqueue.lifecycle.receivers.connected", lambda signal: [note])
    JobQueueCategory.objects.create(code="FAST", claim_ahead=8)
    ahead = {"category": "FAST", "max_attempts": 2}
    rows = [ahead | {"description": name} for name in ("first", "stopped", "behind")]
    _first, stopped, behind = enqueue_many(rules.scripted, rows)
    heard.clear()
    take_turn()
    assert (state(stopped), state(behind)) == (("on_hold", 0, ["stopped"]), ("finished", 0, [""]))
    assert heard == ["in_process", "ready", "in_process", "finished"]
