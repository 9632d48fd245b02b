from datetime import time

import pytest

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import claim, lanes
from tests.support.driver import Queue, at, fail, idle, next_start, state
from tests.support.testapp.objects.basic import noop

HOURLY = {"recurring": True, "minutes_between_runs": 60}


@pytest.mark.parametrize("step", [None, idle])
def test_one_extra_run_and_the_schedule_stays(queue, step):
    entry = queue.add(**HOURLY)
    queue.run(step)
    queue.wait(minutes=2)
    for _ in range(3):
        entry.wake()
    assert (queue.drain(), next_start(entry)) == ([entry], at("01-04 10:00"))
    assert not entry.events.exists()


def test_stays_inside_the_window_and_the_expiration(queue):
    office = queue.add(earliest_start=at("02-01 00:00"), starting_time=time(12))
    expiring = queue.add(**HOURLY, starting_time=time(12), expiration=at("01-04 10:00"))
    for entry in (office, expiring):
        entry.wake()
    assert (queue.drain(), office.earliest_start) == ([], at("01-04 12:00"))


def test_brings_a_retry_forward_without_resetting_it(queue):
    entry = queue.add(max_attempts=2, rerun_delay=600)
    queue.run(fail)
    entry.wake()
    assert (queue.drain(fail), state(entry)) == ([entry], ("error", 2))


@pytest.mark.parametrize(("fields", "step"), [({}, None), (HOURLY, None), (HOURLY, idle)])
def test_during_a_run_it_asks_for_exactly_one_more(queue, fields, step):
    entry, run = queue.add(**fields), queue.claim()
    entry.wake()
    entry.wake()
    queue.complete(run, step)
    assert queue.drain(step) == [entry]


def test_during_a_run_that_fails_for_good_it_alerts_and_starts_afresh(queue, saves):
    entry, run = queue.add(**HOURLY), queue.claim()
    queue.wait(minutes=7)
    entry.wake()
    queue.complete(run, fail)
    assert [(save.status, save.is_final_failure()) for save in saves[-2:]] == [
        ("error", True),
        ("ready", False),
    ]
    assert (queue.drain(), entry.last_run.attempt, next_start(entry)) == ([entry], 1, at("01-04 10:00"))


@pytest.mark.parametrize("fields", [{}, HOURLY | {"stop_on_final_failure": True}])
def test_an_entry_that_waits_for_a_person_still_does(queue, fields):
    entry, run = queue.add(**fields), queue.claim()
    entry.wake()
    queue.complete(run, fail)
    entry.wake()
    assert (queue.drain(), state(entry)) == ([], ("error", 1))


@pytest.mark.parametrize("step", [None, idle, fail])
def test_never_lifts_a_hold(queue, step):
    entry, run = queue.add(**HOURLY), queue.claim()
    entry.set_on_hold()
    entry.wake()
    queue.complete(run, step)
    entry.wake()
    assert (queue.drain(), entry.status) == ([], "on_hold")


def test_during_a_run_once_it_is_not_lost(queue):
    entry = queue.add()
    run = claim.start_foreground(entry.pk, None, lanes.Claimant())
    entry.wake()
    queue.complete(run)
    assert (queue.drain(), state(entry)) == ([entry], ("finished", 0))


def test_a_race_with_the_end_of_the_run_loses_nothing(race):
    entry, worker = enqueue(noop, **HOURLY), Queue(None)
    for _ in range(8):
        run = worker.claim()
        assert run
        race(entry.wake, lambda: worker.complete(run))  # noqa: B023
    assert worker.drain() == [entry]
