"""What was planned by a clock that was ahead is planned again once the clock is right."""

from datetime import timedelta

import pytest

from django_jobqueue import clock
from django_jobqueue.db.base import Backend
from django_jobqueue.lifecycle import maintenance
from tests.support.driver import START, at, fail, fresh, idle, next_start, state

YEAR = timedelta(days=365)


@pytest.fixture
def set_right(queue, monkeypatch):
    """Goes to that time, which is then also the database's, and repairs."""

    def go(moment, database_is_ahead=timedelta()):
        queue.go_to(moment)
        monkeypatch.setattr(Backend, "time", lambda self: (clock.now() + database_is_ahead).timestamp())
        for only_recurring in (True, False):
            maintenance.plan_again_after_wrong_clock(only_recurring=only_recurring)

    return go


def test_an_entry_goes_on_in_its_rhythm_and_repeats_no_occurrence(queue, set_right):
    hourly = queue.add(recurring=True, minutes_between_runs=60)
    monthly = queue.add(recurring=True, next_run_date_formula="1M", starting_time="09:00")
    queue.drain()
    assert (next_start(hourly), next_start(monthly)) == (at("01-04 10:00"), at("02-04 09:00"))
    queue.go_to(START + YEAR)
    assert len(queue.drain()) == 2
    for _ in range(2):
        set_right("01-04 09:20")
        # Those of 10:00 and of 4 February have run, too early.
        assert (next_start(hourly), next_start(monthly)) == (at("01-04 11:00"), at("03-04 09:00"))
    assert fresh(hourly).succeeded_at == at("01-04 09:20")


@pytest.mark.parametrize(
    ("fields", "step", "status"),
    [
        ({}, fail, "error"),
        ({}, idle, "on_hold_inactive"),
        ({"start_within": timedelta(seconds=1)}, None, "ready"),
    ],
)
def test_also_one_that_gave_up_slept_or_was_skipped(queue, set_right, fields, step, status):
    entry = queue.add(recurring=True, minutes_between_runs=60, **fields)
    queue.run()
    queue.go_to(START + YEAR + timedelta(minutes=30))
    queue.drain(step)
    assert (state(entry)[0], next_start(entry) > START + YEAR) == (status, True)
    set_right("01-04 09:20")
    assert next_start(entry) <= at("01-04 11:00")
    queue.go_to("01-04 11:00")
    queue.run()
    assert next_start(entry) == at("01-04 12:00")


def test_a_retry_and_a_new_one_off_keep_the_length_of_their_wait(queue, set_right):
    retried = queue.add(max_attempts=2, rerun_delay=600)
    queue.go_to(START + YEAR)
    queue.run(fail)
    enqueued = queue.add()
    set_right("01-04 09:20")
    assert (next_start(retried), next_start(enqueued)) == (at("01-04 09:30"), at("01-04 09:20"))


def test_a_start_that_someone_chose_stays(queue, set_right):
    chosen = START + 2 * YEAR
    entries = [
        queue.add(earliest_start=chosen),
        queue.add(earliest_start=chosen, recurring=True, cron="0 9 * * *"),
    ]
    queue.go_to(START + YEAR)
    entries += [
        queue.add(earliest_start=chosen),
        queue.add(earliest_start=chosen, recurring=True, cron="0 9 * * *"),
    ]
    set_right("01-04 09:20")
    assert [next_start(entry) for entry in entries] == [chosen] * 4


def test_a_clock_that_is_behind_the_databases_moves_nothing(queue, set_right):
    entry = queue.add(recurring=True, minutes_between_runs=60)
    queue.run()
    set_right(START - YEAR, database_is_ahead=YEAR)
    assert next_start(entry) == at("01-04 10:00")
