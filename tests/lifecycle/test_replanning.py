"""What an edit of the schedule does to the next start."""

from datetime import time, timedelta

import pytest
from django.core.exceptions import ValidationError

from tests.support.driver import START, at, edit, fail, idle, next_start, state

DAILY = {"recurring": True, "starting_time": time(9)}


@pytest.mark.parametrize("rule", [{}, {"minutes_between_runs": 1440}, {"next_run_date_formula": "1D"}])
@pytest.mark.parametrize(("hour", "expected"), [(15, "01-04 15:00"), (7, "01-05 07:00")])
def test_the_next_occurrence_moves_at_once(queue, rule, hour, expected):
    entry = queue.add(**DAILY, **rule)
    queue.run()
    queue.wait(hours=1)
    assert edit(entry, starting_time=time(hour)).earliest_start == at(expected)


@pytest.mark.parametrize(
    ("rule", "day"), [({"minutes_between_runs": 14400}, "01-14"), ({"next_run_date_formula": "1M"}, "02-04")]
)
@pytest.mark.parametrize("step", [None, fail])
def test_another_time_of_day_keeps_the_dates(queue, rule, day, step):
    entry = queue.add(**DAILY, **rule, earliest_start=None if "minutes_between_runs" in rule else START)
    queue.run(step)
    queue.go_to("01-08 12:00")
    assert edit(entry, starting_time=time(15)).earliest_start == at(f"{day} 15:00")


def test_only_a_typed_earliest_start_holds_it_back(queue):
    planned = queue.add(recurring=True, next_run_date_formula="CY", starting_time=time(9))
    typed = queue.add(**DAILY, earliest_start=at("03-01 00:00"))
    assert edit(planned, next_run_date_formula="CM").earliest_start == at("01-31 09:00")
    assert edit(typed, starting_time=time(15)).earliest_start == at("03-01 15:00")
    assert edit(typed, earliest_start=None).earliest_start == at("01-04 15:00")


def test_a_pending_retry_stays(queue):
    entry = queue.add(**DAILY, max_attempts=2, rerun_delay=600)
    queue.run(fail)
    entry = edit(entry, starting_time=time(15), rerun_delay=5)
    assert (state(entry), entry.earliest_start) == (("ready", 1), at("01-04 09:10"))
    queue.wait(minutes=10)
    queue.run()
    assert (entry.last_run.scheduled_for, next_start(entry)) == (START, at("01-04 15:00"))


def test_a_typed_earliest_start_holds_back_a_retry(queue):
    entry = queue.add(max_attempts=3)
    queue.run(fail)
    assert edit(entry, earliest_start=at("01-04 12:00")).attempts == 1
    assert queue.claim() is None


def test_a_running_job_keeps_its_values_but_fails_by_the_new_ones(queue):
    entry, run = queue.add(parameter_string="old"), queue.claim()
    assert edit(entry, parameter_string="new", max_attempts=2, rerun_delay=30).status == "in_process"
    seen = []
    queue.complete(run, lambda job: seen.append(job.parameter_string) or fail(job))
    assert (seen, state(entry), next_start(entry)) == (["old"], ("ready", 1), at("01-04 09:00:30"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"starting_time": time(15)}, "01-04 15:00"), ({"earliest_start": at("02-01 00:00")}, "02-01 09:00")],
)
def test_an_edit_during_a_run_counts_after_it(queue, change, expected):
    entry, run = queue.add(**DAILY), queue.claim()
    edit(entry, **change)
    queue.complete(run)
    assert next_start(entry) == at(expected)


def test_an_entry_in_error_follows_its_new_schedule(queue):
    entry = queue.add(**DAILY)
    queue.run(fail)
    assert edit(entry, stop_on_final_failure=True).earliest_start is None
    assert edit(entry, stop_on_final_failure=False).earliest_start == at("01-05 09:00")
    assert state(edit(entry, starting_time=time(15))) == ("error", 1)
    queue.go_to("01-04 15:00")
    assert queue.drain() == [entry]


@pytest.mark.parametrize("rule", [DAILY, {"recurring": True, "rerun_delay": 60}])
def test_a_new_expiration_does_not_lose_an_overdue_fresh_start(queue, rule):
    entry = queue.add(**rule)
    queue.run(fail)
    planned = next_start(entry)
    queue.wait(days=2)
    assert edit(entry, expiration=at("12-31 00:00")).earliest_start == planned


def test_a_sleeping_entry_sleeps_on(queue):
    entry = queue.add(recurring=True, minutes_between_runs=1)
    queue.run(idle)
    entry = edit(entry, minutes_between_runs=2)
    assert (entry.status, entry.earliest_start) == ("on_hold_inactive", at("01-04 09:05"))


def test_the_expiration_is_checked_against_the_typed_start_only(queue):
    entry = queue.add(recurring=True, next_run_date_formula="CY")
    edit(entry, expiration=at("06-01 00:00"))
    edit(entry, job_timeout=timedelta(hours=1))
    with pytest.raises(ValidationError, match="before the earliest start"):
        edit(entry, earliest_start=at("07-01 00:00"))
