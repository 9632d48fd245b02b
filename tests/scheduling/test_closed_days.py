from datetime import date
from itertools import count

import pytest

from tests.scheduling.helpers import BERLIN, WORKDAYS, assert_runs, at, one_off, schedule


def is_closed(day):
    return day.weekday() > 4 or day == date(2027, 1, 11)  # a Monday


def with_calendar(policy, **fields):
    return schedule(is_closed=is_closed, on_closed_day=policy, **fields)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("skip", ["03-31 20:00", "04-30 20:00"]),
        ("next", ["02-01 20:00", "03-01 20:00", "03-31 20:00"]),
        ("previous", ["01-29 20:00", "02-26 20:00", "03-31 20:00"]),
    ],
)
@pytest.mark.parametrize("rule", [{"formula": "CM", "start": "20:00"}, {"cron": "0 20 L * *"}])
def test_month_end(rule, policy, expected):
    assert_runs(with_calendar(policy, **rule), "01-12 09:00", *expected)


@pytest.mark.parametrize(("policy", "second"), [("next", "01-12 10:00"), ("previous", "01-08 10:00")])
@pytest.mark.parametrize("minutes", [0, 10080])
def test_a_move_may_land_on_an_unticked_day_and_does_not_drift(minutes, policy, second):
    plan = with_calendar(policy, minutes=minutes, start="10:00", end="11:00", days=frozenset({0}))
    assert_runs(plan, "01-04 09:00", "01-04 10:00", second, "01-18 10:00")
    assert plan.next_start(at("01-18 12:00")) == at("01-25 10:00")


@pytest.mark.parametrize("policy", ["skip", "next", "previous"])
@pytest.mark.parametrize("rule", [{}, {"minutes": 1440}, {"formula": "1D"}, {"cron": "0 10 * * *"}])
def test_runs_that_land_together_run_once(rule, policy):
    plan = with_calendar(policy, start="10:00", **rule)
    assert_runs(plan, "01-08 09:00", "01-08 10:00", "01-12 10:00", "01-13 10:00")
    assert plan.count_between(plan.first(at("01-08 09:00")), at("01-13 10:00")) == 2


def test_previous_never_lands_in_the_past():
    assert_runs(with_calendar("previous", formula="CM", start="20:00"), "01-30 09:00", "02-26 20:00")


@pytest.mark.parametrize("policy", ["skip", "next", "previous"])
def test_for_other_entries_a_closed_day_is_an_unticked_one(policy):
    assert_runs(with_calendar(policy, minutes=60), "01-08 23:30", "01-08 23:30", "01-12 00:00")
    assert_runs(with_calendar(policy, rerun_delay=5), "01-09 12:00", "01-12 00:00")
    assert_runs(one_off(is_closed=is_closed, on_closed_day=policy), "01-09 12:00", "01-12 00:00")


def test_a_retry_is_not_held_back():
    plan = with_calendar("skip", start="10:00", days=WORKDAYS)
    assert plan.next_start(at("01-11 12:00")) == at("01-11 12:00")


@pytest.mark.parametrize("policy", ["skip", "next", "previous"])
@pytest.mark.parametrize("rule", [{"minutes": 1}, {"minutes": 1440}, {"formula": "CM"}, {"cron": "@hourly"}])
def test_a_calendar_that_never_opens(rule, policy):
    assert schedule(is_closed=lambda day: True, on_closed_day=policy, **rule).first(at("01-04 09:00")) is None


@pytest.mark.parametrize("policy", ["skip", "next", "previous"])
@pytest.mark.parametrize(
    "fields",
    [
        {"start": "07:00"},
        {"minutes": 5},
        {"minutes": 1440},
        {"formula": "1D", "start": "07:00"},
        {"cron": "* * 29 2 */7"},
    ],
    ids=str,
)
def test_a_preview_crosses_ten_closed_years_only_a_few_times(fields, policy):
    first, reopening = date(2027, 1, 6), date(2037, 1, 6)
    asked = count()

    def is_closed(day):
        assert next(asked) < 40_000
        return first <= day < reopening

    runs = schedule(is_closed=is_closed, on_closed_day=policy, **fields).upcoming(1000, at("01-04 09:00"))
    assert len(set(runs)) == 1000
    assert not any(first <= run.astimezone(BERLIN).date() < reopening for run in runs)
