import pytest
from django.utils import translation

from tests.scheduling.helpers import WORKDAYS, one_off, schedule


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (one_off(), "Once"),
        (one_off(start="22:00"), "Once, from 22:00, Europe/Berlin"),
        (schedule(minutes=1), "Every minute"),
        (schedule(minutes=120, end="06:00:30"), "Every 2 hours, until 06:00:30, Europe/Berlin"),
        (
            schedule(minutes=30, start="08:00", end="18:00", days=WORKDAYS),
            "Every 30 minutes, 08:00 to 18:00, Monday to Friday, Europe/Berlin",
        ),
        (
            schedule(minutes=2880, start="06:00", end="07:00"),
            "Every 2 days, at 06:00 (07:00 at the latest), Europe/Berlin",
        ),
        (schedule(start="00:00", days=frozenset({5})), "Once a day, at 00:00, on Saturday, Europe/Berlin"),
        (
            schedule(rerun_delay=20, days=frozenset({0, 2, 4})),
            "Continuously, 20 seconds after each run, on Monday, Wednesday and Friday, Europe/Berlin",
        ),
        (schedule(cron="0 8 * * *", start="09:00", days=WORKDAYS), 'By cron "0 8 * * *", Europe/Berlin'),
        (
            schedule(formula="<cm>", days=WORKDAYS, is_closed=bool, on_closed_day="previous"),
            "By date formula CM, moved from closed days to the previous working day (DE), Europe/Berlin",
        ),
        (
            schedule(minutes=60, is_closed=bool, on_closed_day="next"),
            "Every hour, not on closed days (DE), Europe/Berlin",
        ),
    ],
)
def test_describe(plan, words):
    assert plan.describe("DE") == words


def test_weekdays_and_formulas_follow_the_language():
    with translation.override("de"):
        assert "Freitag" in schedule(minutes=5, days=WORKDAYS).describe()
        assert "LM+1T" in schedule(formula="CM+1D").describe()
