"""2027 begins on a Friday. Epiphany, 6 January, is a holiday in Bavaria but not in Berlin."""

import sys
from datetime import date, time, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db.models import ProtectedError

from django_jobqueue.models import JobQueueCalendar, JobQueueEntry
from tests.support.driver import START, at, edit, fail, fresh, idle, logged, next_start

MONTH_END = {"recurring": True, "next_run_date_formula": "CM", "starting_time": time(20), "calendar": "BY"}


@pytest.fixture
def calendar(queue):
    return JobQueueCalendar.objects.create(code="BY", description="Bavaria", country="de", region="BY")


def close(calendar, *days):
    calendar.closed_days = [f"2027-{day}" for day in days]
    calendar.save()


def test_holidays_weekends_and_own_days(calendar):
    close(calendar, "01-08")
    closed = [day for day in range(1, 12) if calendar.is_closed(date(2027, 1, day))]
    assert closed == [1, 2, 3, 6, 8, 9, 10]
    assert not JobQueueCalendar(country="DE", region="BE").is_closed(date(2027, 1, 6))
    assert JobQueueCalendar(weekend_days=[5, 6]).is_closed(date(2027, 1, 8))


@pytest.mark.parametrize(
    "wrong",
    [
        {"country": "XX"},
        {"country": 49},
        {"region": "Bayern?", "country": "DE"},
        {"country": "", "region": "BY"},
        {"weekend_days": [0]},
        {"weekend_days": "67"},
        {"weekend_days": [1, 2, 3, 4, 5, 6, 7]},
        {"closed_days": ["24.12.2027"]},
        {"closed_days": 5},
        {"code": ""},
    ],
)
def test_a_wrong_calendar_names_its_field(db, wrong):
    with pytest.raises(ValidationError) as refusal:
        JobQueueCalendar.objects.create(**{"code": "X"} | wrong)
    assert list(refusal.value.message_dict) == [next(iter(wrong))]


def test_only_public_holidays_need_the_extra(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    JobQueueCalendar.objects.create(code="OWN", closed_days=[date(2027, 12, 24)])
    with pytest.raises(ValidationError, match=r"the calendars extra: pip install .*holidays"):
        JobQueueCalendar.objects.create(code="FR", country="FR")


def test_the_last_working_day_of_the_month(queue, calendar):
    entry = queue.add(**MONTH_END, on_closed_day="previous")
    foretold = entry.upcoming_runs(3)
    for run in foretold:
        queue.go_to(run)
        queue.run()
    assert (
        logged(entry, "scheduled_for") == foretold == [at(f"{d} 20:00") for d in ("01-29", "02-26", "03-31")]
    )
    assert "to the previous working day (Bavaria)" in entry.schedule_in_words()
    with pytest.raises(ProtectedError):
        calendar.delete()


def test_a_one_off_says_that_the_day_is_closed(queue, calendar):
    queue.go_to("01-05 23:00")
    entry = queue.add(calendar=calendar)
    queue.go_to("01-06 09:00")
    assert "Today is closed in the calendar Bavaria. It starts at 2027-01-07" in entry.why_not_starting()
    assert queue.claim() is None


@pytest.mark.parametrize(
    ("rule", "planned", "after_next"),
    [
        ({"next_run_date_formula": "1M"}, "02-04", "03-04"),
        ({"minutes_between_runs": 14 * 1440}, "01-18", "02-01"),
        ({"cron": "0 9 4 * *"}, "02-04", "03-04"),
    ],
)
@pytest.mark.parametrize("step", [None, fail])
@pytest.mark.parametrize("policy", ["skip", "next"])
def test_closing_and_reopening_a_day_keeps_the_rhythm(
    queue, calendar, rule, planned, after_next, step, policy
):
    queue.go_to(START.replace(year=2026, month=12) if "next_run_date_formula" in rule else START)
    entry = queue.add(recurring=True, starting_time=time(9), calendar=calendar, on_closed_day=policy, **rule)
    queue.go_to(START)
    queue.run(step)
    queue.go_to("01-12 12:00")
    close(calendar, "06-01")
    assert next_start(entry) == at(f"{planned} 09:00")
    close(calendar, planned)
    moved = at(f"{planned} 09:00") + timedelta(days=1) if policy == "next" else at(f"{after_next} 09:00")
    assert next_start(entry) == moved
    close(calendar)
    assert next_start(entry) == at(f"{planned} 09:00")
    queue.go_to(f"{planned} 09:00")
    queue.run()
    assert next_start(entry) == at(f"{after_next} 09:00")


@pytest.mark.parametrize("rule", [{"minutes_between_runs": 1200}, {"rerun_delay": 72_000}])
def test_an_interval_is_not_fired_by_a_calendar_change(queue, calendar, rule):
    entry = queue.add(recurring=True, calendar=calendar, **rule)
    queue.run()
    close(calendar, "06-01")
    assert next_start(entry) == at("01-05 05:00")
    close(calendar, "01-05")
    assert next_start(entry) == at("01-07 00:00")
    assert edit(entry, calendar=None).earliest_start == at("01-05 05:00")


@pytest.mark.parametrize(
    "rule",
    [{}, {"earliest_start": at("01-31 00:00")}, {"next_run_date_formula": "", "cron": "0 20 L * *"}],
)
@pytest.mark.parametrize(
    "replan",
    [
        lambda entry: close(entry.calendar, "06-01"),
        lambda entry: edit(entry, ending_time=time(23)),
        lambda entry: edit(entry, run_on_friday=False),
        lambda entry: entry.set_on_hold() or entry.set_status_to_ready(),
    ],
)
def test_no_replan_loses_a_run_that_was_moved_to_the_next_day(queue, calendar, rule, replan):
    entry = queue.add(**MONTH_END | rule, on_closed_day="next")
    queue.go_to("02-01 09:00")
    replan(entry)
    assert [next_start(entry)] == fresh(entry).upcoming_runs(1) == [at("02-01 20:00")]


def test_a_run_that_is_due_stays_due(queue, calendar):
    entry = queue.add(**MONTH_END, on_closed_day="previous")
    queue.go_to("01-29 21:00")
    close(calendar, "06-01")
    assert queue.drain() == [entry]
    close(calendar)
    assert next_start(entry) == at("02-26 20:00")


def test_the_occurrence_behind_a_sleep_follows_the_calendar(queue, calendar):
    entry = queue.add(recurring=True, starting_time=time(9), calendar=calendar)
    queue.run(idle)
    close(calendar, "01-05")
    queue.wait(minutes=5)
    queue.run()
    assert next_start(entry) == at("01-07 09:00")


def test_an_unsaved_entry_with_an_unknown_calendar(db):
    with pytest.raises(ValidationError, match="NOPE"):
        JobQueueEntry(calendar="NOPE").upcoming_runs(1)


def test_a_run_that_can_no_longer_move_back_is_dropped_visibly(queue, calendar):
    entry = queue.add(**MONTH_END, on_closed_day="previous")
    queue.go_to("01-28 09:00")
    close(calendar, "01-29")
    assert (next_start(entry), entry.events.count()) == (at("01-28 20:00"), 0)
    close(calendar, "01-28", "01-29")
    assert next_start(entry) == at("02-26 20:00")
    assert "The run of 2027-01-31 is dropped" in entry.events.get(action="skip").detail
    close(calendar)
    assert next_start(entry) == at("01-29 20:00")
