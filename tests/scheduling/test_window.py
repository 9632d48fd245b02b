import pytest

from tests.scheduling.helpers import WORKDAYS, at, one_off, schedule

OFFICE = schedule(minutes=30, start="08:00", end="18:00", days=WORKDAYS)
NIGHT = schedule(minutes=30, start="22:00", end="02:00", days=WORKDAYS)
FRIDAYS = frozenset({4})


@pytest.mark.parametrize(
    ("plan", "asked", "expected"),
    [
        (OFFICE, "01-08 07:59:59", "01-08 08:00"),
        (OFFICE, "01-08 18:00", "01-08 18:00"),
        (OFFICE, "01-08 18:00:01", "01-11 08:00"),
        # A window belongs to the day on which it opens.
        (NIGHT, "01-09 01:00", "01-09 01:00"),
        (NIGHT, "01-11 01:00", "01-11 22:00"),
        # No Ending Time: the day's end, or 24 hours for entries that run by date.
        (schedule(minutes=30, start="23:00"), "01-08 23:59:59.9", "01-08 23:59:59.9"),
        (schedule(minutes=30, start="23:00"), "01-09 00:00", "01-09 23:00"),
        (one_off(start="23:00"), "01-09 00:10", "01-09 23:00"),
        (schedule(start="23:00", days=FRIDAYS), "01-09 00:10", "01-09 00:10"),
        (schedule(start="23:00", days=FRIDAYS), "01-09 23:00", "01-15 23:00"),
        (schedule(start="23:00", days=FRIDAYS, minutes=10080), "01-09 22:59", "01-09 22:59"),
        (schedule(start="23:00", days=FRIDAYS, formula="CM"), "01-11 12:00", "01-11 12:00"),
        (schedule(start="20:00", end="21:00", days=FRIDAYS, formula="CM"), "01-11 12:00", "01-11 20:00"),
        (schedule(start="20:00", end="21:00", days=FRIDAYS, cron="@daily"), "01-11 12:00", "01-11 12:00"),
    ],
)
def test_next_start(plan, asked, expected):
    assert plan.next_start(at(asked)) == at(expected)


@pytest.mark.parametrize(
    ("due", "now", "allowed"),
    [
        ("01-01 03:00", "01-08 12:00", True),
        ("01-08 18:00", "01-08 18:01", True),
        ("01-08 09:00", "01-08 18:00:30", True),
        ("01-08 18:00", "01-08 18:01:01", False),
        ("01-08 18:00:10", "01-08 18:00:20", False),
        ("01-07 17:00", "01-08 18:00:20", False),
        ("01-08 08:00", "01-08 07:59:59", False),
    ],
)
def test_a_minute_of_grace(due, now, allowed):
    assert OFFICE.may_start(at(due), at(now)) is allowed


def test_a_window_of_one_instant_lives_on_its_grace():
    plan = schedule(start="11:00", end="11:00")
    assert plan.may_start(at("01-08 11:00"), at("01-08 11:00:02"))
    assert plan.next_start(at("01-08 11:00:02")) == at("01-09 11:00")
