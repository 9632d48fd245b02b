from datetime import UTC, datetime, time

import pytest

from django_jobqueue.scheduling import Schedule
from tests.scheduling.helpers import at, one_off, schedule


@pytest.mark.parametrize(
    "plan",
    [
        Schedule(),
        one_off(minutes=-1, formula="0D", cron="x"),
        schedule(start="00:00"),
        schedule(formula="CM", days=frozenset()),
        schedule(formula="-1M+CQ"),
        schedule(cron="0 0 29 2 *", days=frozenset()),
        schedule(minutes=1, earliest_start=at("02-01 00:00"), expiration=at("01-01 00:00")),
    ],
)
def test_valid(plan):
    assert plan.problems() == {}
    assert hash(plan) == hash(plan)


BAD_VALUES = {
    "time_zone": ["", "Mars/Olympus", "../x", "/etc/localtime", "Europe", "a\0b", "x" * 5000, None],
    "minutes_between_runs": [-1, 10**30, None, "5"],
    "rerun_delay": [-1, 10**30, None],
    "next_run_date_formula": ["0D", "-1W", "-CM", "CD", "1D-1D", "1M1D", "1T", "9999Y", None],
    "cron": ["* * * *", "* * * * * *", "@reboot", "61 * * * *", "* * * * 1L/2", "* * * * ²L", None],
    "starting_time": ["08:00", time(8, tzinfo=UTC)],
    "earliest_start": [datetime(2027, 1, 1), "tomorrow"],
}


@pytest.mark.parametrize(
    ("field", "value"),
    [(field, value) for field, values in BAD_VALUES.items() for value in values],
    ids=lambda value: repr(value)[:25],
)
def test_a_bad_value_is_named_by_its_field(field, value):
    plan = Schedule(**{"recurring": True, "minutes_between_runs": 5, field: value})
    assert list(plan.problems()) == [field]
    assert plan.describe().startswith("Invalid schedule: ")
    with pytest.raises(ValueError):
        plan.first(at("01-04 09:00"))


@pytest.mark.parametrize(
    ("plan", "field", "words"),
    [
        (schedule(), "recurring", "needs a"),
        (schedule(end="10:00", formula=" <> ", cron=" "), "recurring", "needs a"),
        (schedule(minutes=5, days=frozenset()), "run_on_monday", "at least one day"),
        (one_off(days=frozenset()), "run_on_monday", "at least one day"),
        (one_off(time_zone="Nowhere"), "time_zone", '"Nowhere"'),
        (schedule(cron="0 0 30 2 *"), "cron", "never fires"),
        (schedule(cron="0 0 */31 * MON#5"), "cron", "never fires"),
        (schedule(cron="0 24 * * *"), "cron", '"24" is not a valid hour'),
        (schedule(minutes=5, is_closed=bool, on_closed_day="later"), "on_closed_day", "Choose"),
    ],
)
def test_messages(plan, field, words):
    assert words in plan.problems()[field]
