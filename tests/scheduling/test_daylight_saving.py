"""Berlin skips 02:00 to 03:00 on 2027-03-28 and repeats it on 2027-10-31."""

import pytest

from tests.scheduling.helpers import assert_runs, at, schedule

AT_HALF_PAST_TWO = [
    schedule(start="02:30"),
    schedule(start="02:30", minutes=1440),
    schedule(start="02:30", formula="1D"),
    schedule(cron="30 2 * * *"),
]


@pytest.mark.parametrize("plan", AT_HALF_PAST_TWO)
def test_a_missing_time_becomes_the_end_of_the_gap(plan):
    assert_runs(plan, "03-27 12:00", "03-28 03:00", "03-29 02:30")


@pytest.mark.parametrize("plan", AT_HALF_PAST_TWO)
def test_a_repeated_time_runs_the_first_time_only(plan):
    assert_runs(plan, "10-30 12:00", "10-31 02:30+02:00", "11-01 02:30")
    assert_runs(plan, "10-31 02:10+01:00", "11-01 02:30")


def test_a_gap_does_not_shift_an_inherited_time_of_day():
    assert_runs(schedule(minutes=1440), "03-27 02:30", "03-27 02:30", "03-28 03:00", "03-29 02:30")


def test_a_first_run_in_the_second_pass_is_not_lost():
    assert_runs(schedule(minutes=10080), "10-31 02:30+01:00", "10-31 02:30+01:00", "11-07 02:30")
    plan = schedule(formula="1W", earliest_start=at("10-31 02:30+01:00"))
    assert_runs(plan, "10-01 00:00", "10-31 02:30+01:00", "11-07 02:30")


def test_both_ends_of_the_window_leave_the_gap():
    assert_runs(schedule(minutes=30, start="02:15", end="04:00"), "03-28 00:00", "03-28 03:00", "03-28 03:30")
    plan = schedule(minutes=30, start="01:30", end="02:15")
    assert_runs(plan, "03-28 00:00", "03-28 01:30", "03-28 03:00", "03-29 01:30")


def test_an_interval_is_elapsed_time():
    plan = schedule(minutes=60)
    assert_runs(plan, "10-31 01:30", "10-31 01:30", "10-31 02:30+02:00", "10-31 02:30+01:00", "10-31 03:30")


def test_an_hourly_cron_keeps_its_pace():
    plan = schedule(cron="30 * * * *")
    assert_runs(plan, "03-28 01:00", "03-28 01:30", "03-28 03:30")
    assert_runs(plan, "10-31 02:00+02:00", "10-31 02:30+02:00", "10-31 02:30+01:00", "10-31 03:30")


def test_a_cron_that_names_hours_names_times_of_day():
    plan = schedule(cron="*/30 2 * * *")
    assert_runs(plan, "03-28 01:00", "03-28 03:00", "03-29 02:00")
    assert_runs(plan, "10-31 01:00", "10-31 02:00+02:00", "10-31 02:30+02:00", "11-01 02:00")


def test_a_day_that_a_zone_skipped():
    plan = schedule(start="10:00", time_zone="Pacific/Apia")
    assert_runs(plan, "2011-12-29 12:00-10:00", "2011-12-31 00:00+14:00", "2011-12-31 10:00+14:00")
