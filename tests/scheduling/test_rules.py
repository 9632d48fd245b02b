"""Which occurrences each rule gives."""

from datetime import UTC, datetime

import pytest

from django_jobqueue.scheduling import Occurrence
from tests.scheduling.helpers import BERLIN, WORKDAYS, assert_runs, at, one_off, schedule, times

MONDAY = "01-04 09:00"


def test_the_first_rule_that_applies_wins():
    fields = {"formula": "1W", "cron": "0 12 * * *", "minutes": 5, "start": "07:00", "rerun_delay": 20}
    assert_runs(schedule(**fields), MONDAY, "01-11 07:00", "01-18 07:00")
    for dropped, expected in [
        ("formula", ["01-04 12:00", "01-05 12:00"]),
        ("cron", [MONDAY, "01-04 09:05"]),
        ("minutes", ["01-05 07:00", "01-06 07:00"]),
        ("start", [MONDAY, "01-04 09:00:20"]),
    ]:
        del fields[dropped]
        assert schedule(**fields).is_continuous == (dropped == "start")
        assert_runs(schedule(**fields), MONDAY, *expected)


class TestFormula:
    def test_ignores_weekdays_and_keeps_the_time_of_day(self):
        assert_runs(schedule(formula="1D", days=frozenset()), MONDAY, "01-05 09:00", "01-06 09:00")

    def test_a_standstill_is_applied_to_the_following_days(self):
        assert_runs(schedule(formula="CM", start="20:00"), "01-31 21:00", "02-28 20:00", "03-31 20:00")
        assert_runs(schedule(formula="-CM+14D", start="20:00"), MONDAY, "01-15 20:00", "02-15 20:00")

    def test_today_counts_when_yesterday_leads_to_it(self):
        assert_runs(schedule(formula="WD1", start="20:00"), MONDAY, "01-04 20:00", "01-11 20:00")
        assert_runs(schedule(formula="WD1", start="08:00"), MONDAY, "01-11 08:00")
        assert_runs(schedule(formula="WD1"), MONDAY, "01-11 09:00")
        assert_runs(schedule(formula="1W", start="20:00"), MONDAY, "01-11 20:00")

    def test_starts_on_an_earliest_start_that_lies_ahead(self):
        plan = schedule(formula="CM", start="20:00", earliest_start=at("01-10 00:00"))
        assert_runs(plan, MONDAY, "01-10 20:00", "01-31 20:00")

    def test_steps_forward_from_one_that_lies_behind(self):
        assert_runs(schedule(formula="1M", earliest_start=at("2019-03-20 06:30")), MONDAY, "01-20 06:30")

    def test_a_time_of_day_after_the_ending_time_becomes_the_opening(self):
        assert_runs(schedule(formula="1W", end="06:00"), MONDAY, "01-11 00:00", "01-18 00:00")


class TestCron:
    def test_ignores_weekdays_and_window(self):
        plan = schedule(cron="15 3 * * sat", days=WORKDAYS, start="08:00", end="09:00")
        assert_runs(plan, MONDAY, "01-09 03:15", "01-16 03:15")

    @pytest.mark.parametrize(
        ("cron", "first"),
        [
            ("@hourly", "01-04 10:00"),
            ("@daily", "01-05 00:00"),
            (" @Midnight ", "01-05 00:00"),
            ("@weekly", "01-10 00:00"),
            ("@monthly", "02-01 00:00"),
            ("@yearly", "2028-01-01 00:00"),
            ("@annually", "2028-01-01 00:00"),
            ("0 6 L * *", "01-31 06:00"),
            ("0 6 LW * *", "01-29 06:00"),
            ("0 6 * * 5L", "01-29 06:00"),
            ("0 6 20 * fri", "01-08 06:00"),
            ("0 6 * 2 MON#5", "2044-02-29 06:00"),
        ],
    )
    def test_syntax(self, cron, first):
        assert_runs(schedule(cron=cron), "01-04 09:00:00.000001", first)

    def test_now_counts(self):
        assert_runs(schedule(cron="0 9 * * *"), MONDAY, MONDAY, "01-05 09:00")


class TestWholeDays:
    def test_waits_for_its_starting_time(self):
        assert_runs(schedule(minutes=10080, start="06:00"), MONDAY, "01-05 06:00", "01-12 06:00")

    def test_an_unticked_day_moves_it_and_the_next_counts_from_there(self):
        plan = schedule(minutes=2880, days=WORKDAYS)
        assert_runs(plan, "01-06 09:00", "01-06 09:00", "01-08 09:00", "01-11 09:00", "01-13 09:00")

    def test_without_a_starting_time_it_waits_for_the_window(self):
        assert_runs(schedule(minutes=1440, days=WORKDAYS), "01-09 14:00", "01-11 00:00", "01-12 00:00")


class TestInterval:
    def test_outside_the_window_it_takes_the_next_opening(self):
        plan = schedule(minutes=45, start="08:00", end="10:00", days=WORKDAYS)
        assert_runs(plan, "01-08 09:15", "01-08 09:15", "01-08 10:00", "01-11 08:00", "01-11 08:45")

    def test_a_long_run_skips_occurrences_without_drift(self):
        plan = schedule(minutes=10)
        last = plan.first(at(MONDAY))
        assert plan.following(last, at("01-04 09:34:56")).at == at("01-04 09:40")
        assert plan.following(last, at("01-04 09:40")).at == at("01-04 09:50")
        assert plan.following(last, at("01-01 00:00")).at == at("01-04 09:10")
        assert plan.count_between(last, at("01-04 09:40")) == 4

    def test_a_typed_earliest_start_holds_back_the_grid(self):
        plan = schedule(minutes=10, earliest_start=at("01-04 12:05"))
        last = plan.occurrence_at(at(MONDAY))
        assert plan.following(last, last.at).at == at("01-04 12:10")
        assert plan.count_between(last, at("01-04 12:20")) == 2


def test_continuous_counts_from_the_end_of_the_run():
    plan = schedule(rerun_delay=30, end="18:00")
    last = plan.first(at(MONDAY))
    assert plan.following(last, at("01-04 09:07:11")).at == at("01-04 09:07:41")
    assert plan.following(last, at("01-04 17:59:45")).at == at("01-05 00:00")
    assert plan.count_between(last, at("02-01 00:00")) == 0


class TestOneOff:
    def test_ignores_the_recurring_fields(self):
        plan = one_off(minutes=5, formula="nonsense", cron="nonsense", rerun_delay=5)
        assert plan.upcoming(3, at(MONDAY)) == times(MONDAY)
        assert not plan.is_continuous

    def test_obeys_days_and_window(self):
        plan = one_off(start="08:00", end="18:00", days=WORKDAYS, earliest_start=at("01-08 19:00"))
        assert_runs(plan, MONDAY, "01-11 08:00")

    def test_an_overdue_one_keeps_the_time_it_fell_due(self):
        plan = one_off(start="08:00", end="18:00", earliest_start=at("01-01 12:00"))
        assert plan.first(at(MONDAY)).at == at("01-01 12:00")
        assert plan.first(at("01-04 19:00")).at == at("01-05 08:00")
        assert plan.upcoming(2, at(MONDAY)) == times(MONDAY)

    def test_it_cannot_have_fallen_due_outside_its_window(self):
        plan = one_off(start="08:00", earliest_start=at("01-01 03:00"))
        assert plan.first(at(MONDAY)).at == at("01-01 08:00")


def test_only_upcoming_minds_the_expiration():
    plan = schedule(start="10:00", expiration=at("01-05 10:00"))
    assert plan.upcoming(9, at(MONDAY)) == times("01-04 10:00", "01-05 10:00")
    assert plan.upcoming(0, at(MONDAY)) == []
    assert plan.first(at("02-01 09:00")).at == at("02-01 10:00")


@pytest.mark.parametrize(
    ("fields", "per_day"),
    [
        ({"minutes": 1}, 1440),
        ({"minutes": 1, "start": "08:00", "end": "09:59"}, 120),
        ({"cron": "* * * * *"}, 1440),
        ({"formula": "1D"}, 1),
    ],
)
def test_an_outage_of_ten_years_is_counted_exactly(fields, per_day):
    plan = schedule(**fields)
    last, now = plan.occurrence_at(at(MONDAY)), at("2037-01-04 09:00")
    assert plan.count_between(last, now) == 3653 * per_day
    assert plan.following(last, now).at == at("2037-01-05 09:00" if per_day == 1 else "2037-01-04 09:01")


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/Adak"])
@pytest.mark.parametrize(
    "fields",
    [{"minutes": 600}, {"minutes": 1440}, {"start": "23:00"}, {"formula": "CM"}, {"cron": "0 22 * * *"}],
)
def test_time_ends_with_the_year_9999(fields, zone):
    assert 1 <= len(schedule(time_zone=zone, **fields).upcoming(99, datetime(9999, 11, 29, tzinfo=UTC))) < 99


def test_an_occurrence_survives_storage():
    occurrence = schedule(minutes=1).occurrence_at(datetime(2027, 10, 31, 2, 30, 1, 5, BERLIN, fold=1))
    assert occurrence.at == at("10-31 01:30:01.000005Z")
    assert len(occurrence.dump()) <= 80
    assert Occurrence.load(occurrence.dump()) == occurrence
    with pytest.raises(ValueError):
        Occurrence.load("")


def test_a_naive_datetime_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        schedule(minutes=1).first(datetime(2027, 1, 4))
