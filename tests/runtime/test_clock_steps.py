"""A clock is set: the database's, or a runner's."""

import time
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection

from django_jobqueue import clock, db
from django_jobqueue.lifecycle.lanes import Claimant
from django_jobqueue.models import JobQueueLogEntry, JobQueueRunner
from django_jobqueue.runtime.dispatcher.heartbeat import Heartbeat
from django_jobqueue.runtime.dispatcher.troubles import Troubles
from tests.support import evidence
from tests.support.faults import LEASE, findings, order, outlast, started, state, wait_for_runners
from tests.support.shortages import Clock
from tests.support.waiting import wait_for, wait_for_status

YEAR = 365 * 86400


@pytest.fixture
def database_clock(server, monkeypatch):
    faked = Clock(server.directory)
    server.stop()
    with monkeypatch.context() as patch:
        for name, value in faked.environment.items():
            patch.setenv(name, value)
        server.start()
    connection.close()
    yield faked
    server.stop()


@pytest.mark.only_on("postgresql", "mysql")
def test_healthy_runs_outlive_a_step_of_the_databases_clock(database_clock, runner):
    entries = [order("wait", max_attempts=2) for _ in range(2)]
    # A long lease, so that renewals are far apart and recovery looks in between.
    runner("--workers", 3, jobqueue={"LEASE_SECONDS": 8})
    for entry in entries:
        started(entry)
    outlast(8)
    for _ in range(8):
        database_clock.step(120)
        outlast(0.7)
    evidence.open_gate()
    assert [state(wait_for_status(entry, "finished"))[2] for entry in entries] == [[""], [""]]
    assert len(evidence.notes("started")) == 2


@pytest.mark.only_on("postgresql", "mysql")
def test_a_step_back_does_not_put_off_recovery(database_clock, runner):
    entry = order("hang_once", max_attempts=2)
    first = runner(jobqueue={"LEASE_SECONDS": LEASE})
    started(entry)
    runner(jobqueue={"LEASE_SECONDS": LEASE})
    wait_for_runners(2)
    first.kill()
    database_clock.step(-3600)
    assert state(wait_for_status(entry, "finished"))[2] == ["lost", ""]
    assert not JobQueueLogEntry.objects.filter(lease_until__gt=db.DatabaseClock() + LEASE).exists()
    wait_for(lambda: len(JobQueueRunner.live()) == 1)


@pytest.mark.only_on("postgresql", "mysql")
def test_a_dispatcher_notices_a_step_as_soon_as_it_is_live(database_clock):
    heartbeat = Heartbeat(Claimant(runner_id=uuid4()), 1, Troubles(), brief=False)
    heartbeat.beat()
    database_clock.step(-3600)
    asked_at = time.monotonic()
    heartbeat.note_database_time(db.backend().time(), asked_at)
    assert heartbeat.clocks.databases_was_set_back


@pytest.mark.only_on("postgresql", "mysql")
def test_what_a_runner_planned_while_its_clock_was_ahead_is_planned_again(runner, tmp_path):
    own_clock = Clock(tmp_path)
    minutely = order("nothing", recurring=True, minutes_between_runs=1)
    runner(env=own_clock.environment)
    wait_for(lambda: evidence.notes("ended", minutely))
    wait_for_status(minutely, "ready")
    own_clock.step(YEAR)

    def planned_in():
        minutely.refresh_from_db()
        return minutely.earliest_start - clock.now()

    wait_for(lambda: planned_in() > timedelta(days=360))
    assert "ahead of the database" in wait_for(lambda: findings().get("clock"))
    own_clock.step(-YEAR)
    wait_for(lambda: planned_in() < timedelta(minutes=3))
    assert minutely.status == "ready"
