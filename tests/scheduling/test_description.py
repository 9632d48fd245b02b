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
        (schedule(cron="0 8 * * *", start="09:00", days=WORKDAYS), "Every day at 08:00, Europe/Berlin"),
        (
            schedule(formula="<cm>", days=WORKDAYS, is_closed=bool, on_closed_day="previous"),
            "On the last day of each month, moved from closed days to the previous working day (DE), "
            "Europe/Berlin",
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
        assert "2M+LM" in schedule(formula="2M+CM").describe()
        assert "Sonntag" in schedule(cron="0 3 * * 0").describe()
        # Not cronsim's English.
        assert "0 3 * * 1#2" in schedule(cron="0 3 * * 1#2").describe()


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 3 * * 0", "Every Sunday at 03:00"),
        ("0 3 * * sat,7", "Every Saturday and Sunday at 03:00"),
        ("30 6,18 * * 1-5", "Monday to Friday at 06:30 and 18:30"),
        ("@daily", "Every day at 00:00"),
        ("@hourly", "Every hour"),
        ("* * * * *", "Every minute"),
        ("*/15 9-17 * * 1-5", "Every 15 minutes, 09:00 to 17:45, Monday to Friday"),
        ("10 */2 * * 6", "Every 2 hours, 00:10 to 22:10, on Saturday"),
        ("0 3 1,21 * *", "On days 1 and 21 of each month at 03:00"),
        ("0 0 31 * *", "On day 31 of each month at 00:00 (skipped where a month has no such day)"),
        ("0 0 29 2 *", "On day 29 of February at 00:00 (skipped where a month has no such day)"),
        ("0 0 31 1,3 *", "On day 31 of January and March at 00:00"),
        ("0 22 L * *", "On the last day of each month at 22:00"),
        ("@yearly", "On day 1 of January at 00:00"),
        ("0 3 * * 1#2", "At 03:00 on the second Monday of the month"),
        ("0 3 13 * 5", "At 03:00 on the 13th day of month and on Friday"),
        ("0 3 LW * *", "At 03:00 on the last weekday of every month"),
        ("*/45 * * * *", "Every 45th minute of every hour"),
    ],
)
def test_cron(cron, words):
    assert schedule(cron=cron).describe() == f"{words}, Europe/Berlin"


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("CM", "On the last day of each month"),
        ("1M+CM", "On the last day of each month"),
        ("D31", "On the last day of each month"),
        ("CM+10D", "On day 10 of each month"),
        ("-CM+1M", "On day 1 of each month"),
        ("D30", "On day 30 of each month (the last day of a shorter month)"),
        ("CM-5D", "5 days before the last day of each month"),
        ("CQ", "On the last day of March, June, September and December"),
        ("CQ+1D", "On day 1 of January, April, July and October"),
        ("CY", "On the last day of December"),
        ("CW", "Every Sunday"),
        ("WD3", "Every Wednesday"),
        ("1D", "Every day"),
        ("5WD", "Every 5 days"),
        ("2W", "Every 2 weeks"),
        ("1Q", "Every 3 months"),
        ("1Y", "Every year"),
        # These drift, or depend on the first date.
        ("CM+1M", "1 month after the last day of the previous run's month"),
        ("2M+CM", "By date formula 2M+CM"),
    ],
)
def test_formula(formula, words):
    assert schedule(formula=formula).describe() == f"{words}, Europe/Berlin"
