"""Dumps made by django-q2 itself, and its own reckoning of the next run."""

import io
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from croniter import CroniterError, croniter
from django.core.management import call_command
from django_q.conf import Conf
from django_q.models import Schedule as TheirSchedule

from django_jobqueue import registry
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.scheduling import Schedule
from django_jobqueue.transfer.rows import BadValue
from django_jobqueue.transfer.sources import cron
from tests.transfer.helpers import load, notes, only_entry, problems

pytestmark = pytest.mark.django_db
BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2027, 1, 15, 9, 30, tzinfo=BERLIN).astimezone(UTC)


def dump(**fields):
    TheirSchedule.objects.update_or_create(pk=1, defaults={"func": "noop", "next_run": START, **fields})
    output = io.StringIO()
    call_command("dumpdata", "django_q.schedule", stdout=output)
    return output.getvalue()


@pytest.fixture
def both(monkeypatch):
    """Their runs and ours over a year, in Berlin's time."""
    monkeypatch.setattr(Conf, "TIME_ZONE", "Europe/Berlin")

    def runs(**fields):
        entry = only_entry(dump(**fields), time_zone="Europe/Berlin")
        schedule = TheirSchedule.objects.get()
        theirs, at, end = [], schedule.next_run, schedule.next_run + timedelta(days=367)
        with time_machine.travel(at, tick=False) as clock:
            while at < end:
                theirs.append(at)
                clock.move_to(at)
                at = schedule.calculate_next_run(at).astimezone(UTC)
        ours = [
            run
            for run in entry.upcoming_runs(len(theirs) + 5, after=theirs[0] - timedelta(days=1))
            if run < end
        ]
        return [[run.astimezone(BERLIN).isoformat(" ", "minutes") for run in each] for each in (theirs, ours)]

    return runs


@pytest.mark.parametrize(
    "fields",
    [
        *({"schedule_type": kind} for kind in ("H", "D", "W", "BW", "M", "BM", "Q", "Y")),
        *({"schedule_type": "I", "minutes": minutes} for minutes in (500, 1440)),
        {"schedule_type": "M", "next_run": START.replace(day=31)},
        *(
            {"schedule_type": "C", "cron": expression}
            for expression in (
                "30 9 * * fri-mon",
                "30 9 */2 * fri",
                "30 9 15,L * * 0",
                "30 9 * * 5#3",
                "30 9-21/12 * * *",
            )
        ),
        {"schedule_type": "C", "cron": "30 9 * * L5", "next_run": START.replace(day=29)},
        {"schedule_type": "C", "cron": "@daily", "next_run": datetime(2027, 1, 15, tzinfo=BERLIN)},
    ],
    ids=lambda fields: " ".join(map(str, fields.values())),
)
def test_a_year_of_runs_is_the_same(both, fields):
    theirs, ours = both(**fields)
    assert ours == theirs
    assert len(ours) > 1


class TestIntendedDifferences:
    def test_a_time_in_the_spring_gap_comes_back_and_theirs_stays_moved(self, both):
        theirs, ours = both(schedule_type="D", next_run=datetime(2027, 3, 27, 2, 30, tzinfo=BERLIN))
        assert [run[11:16] for run in ours[:3]] == ["02:30", "03:00", "02:30"]
        assert [run[11:16] for run in theirs[:3]] == ["02:30", "01:30", "01:30"]

    def test_months_are_counted_on_the_local_date_and_theirs_on_utcs(self, both):
        theirs, ours = both(schedule_type="M", next_run=datetime(2027, 3, 1, 0, 30, tzinfo=BERLIN))
        assert (ours[1][:10], theirs[1][:10]) == ("2027-04-01", "2027-03-29")

    def test_a_yearly_run_keeps_its_local_time(self, both):
        theirs, ours = both(schedule_type="Y", next_run=datetime(2027, 3, 27, 9, tzinfo=BERLIN))
        assert (ours[1][:16], theirs[1][:16]) == ("2028-03-27 09:00", "2028-03-27 10:00")

    def test_cron_does_not_run_at_a_next_run_that_it_does_not_name(self, both):
        theirs, ours = both(schedule_type="C", cron="0 6 * * *")
        assert ours == theirs[1:]

    def test_cron_runs_once_in_the_repeated_hour(self, both):
        theirs, ours = both(schedule_type="C", cron="30 2 * * *", next_run=START.replace(hour=1))
        assert [run for run in theirs if run not in ours] == ["2027-10-31 02:30+01:00"]
        assert set(ours) <= set(theirs)


def test_every_cron_expression_that_is_taken_means_what_croniter_says():
    terms = [
        ["0", "5/20", "50-10", "10-40/15"],
        ["6", "22-2", "*/12", "23/2"],
        ["*", "*", "?", "*/2", "*/1", "1-31", "L", "1,L", "28-3", "5-5", "15W", "10/7", "13"],
        ["*", "*", "nov-feb", "*/5", "jan,jul", "2/3"],
        [
            "*",
            "*",
            "?",
            "*/2",
            "0-6",
            "1-7",
            "fri-mon",
            "mon-sun",
            "7",
            "L5",
            "2#2",
            "1#1,L5",
            "1/2",
            "6-7",
            "7-2",
        ],
    ]
    choose, start, taken = random.Random(1).choice, datetime(2027, 1, 1, tzinfo=UTC), 0
    for _ in range(250):
        expression = " ".join(map(choose, terms))
        try:
            ours = Schedule(recurring=True, cron=cron.from_croniter(expression))
            theirs = croniter(expression, start - timedelta(seconds=1))
        except (BadValue, CroniterError):
            continue
        taken += 1
        assert ours.upcoming(25, start) == [theirs.get_next(datetime) for _ in range(25)], expression
    assert taken > 80


@pytest.mark.parametrize(
    ("fields", "args", "kwargs"),
    [
        ({"args": "1, 'a'", "kwargs": "x=1, y='a'"}, [1, "a"], {"x": 1, "y": "a"}),
        ({"args": "[1, 2]", "kwargs": "{'x': (1, None)}"}, [[1, 2]], {"x": [1, None]}),
        ({"args": "'one'"}, ["one"], {}),
        ({"args": "()", "kwargs": "{}"}, [], {}),
    ],
)
def test_arguments(fields, args, kwargs):
    assert only_entry(dump(**fields)).parameters == {"args": args, "kwargs": kwargs}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"args": "print(1)"}, "args: “print(1)” is not made of Python literals"),
        ({"args": "(" * 5000}, "args: "),
        ({"kwargs": "x=1) or f(y=2"}, "kwargs: "),
        ({"kwargs": "**{'a': 1}"}, "kwargs: "),
        ({"args": "{1, 2}"}, "args, kwargs: This cannot be stored as JSON"),
        ({"schedule_type": "D", "repeats": 3}, "repeats: A number of runs (3) has no equivalent"),
        ({"schedule_type": "D", "next_run": None}, "next_run: It is empty"),
        ({"schedule_type": "C", "cron": "0 0 15W * *"}, "cron: “15w”"),
        ({"schedule_type": "C", "cron": "0 0 * * * 30"}, "cron: “0 0 * * * 30”"),
    ],
)
def test_what_has_no_exact_form_is_a_bad_row(fields, problem):
    assert problems(load(dump(**fields)))[0].startswith(f"django_q.schedule 1: {problem}")


def test_a_registered_task_needs_no_wrapper(monkeypatch):
    task = registry.RegisteredObject(type="task", id="shop.tasks.ship", caption="Ship", function=print)
    monkeypatch.setitem(registry._objects, ("task", task.id), task)
    assert only_entry(dump(func=task.id)).object_type == "task"


def test_a_changed_schedule_replaces_the_old_one():
    load(dump(schedule_type="W", name="Old"))
    entry = only_entry(dump(schedule_type="I", minutes=None, name="New"))
    assert (entry.description, entry.schedule_in_words()) == ("New", "Every minute")


def test_a_weekly_schedule_keeps_its_day_when_it_is_started_late():
    entry = only_entry(dump(schedule_type="W"))
    assert entry.upcoming_runs(1, after=START + timedelta(days=2)) == [START + timedelta(days=7)]


@pytest.mark.parametrize(("repeats", "status"), [(-1, "ready"), (1, "ready"), (0, "on_hold")])
def test_a_one_off(repeats, status):
    entry = only_entry(dump(repeats=repeats), ready=True)
    assert (entry.recurring, entry.not_before, entry.status) == (False, START, status)


def test_what_is_dropped_is_listed():
    options = "q_options={'timeout': 90, 'group': 'g'}"
    listed = notes(load(dump(hook="a.b", cluster="slow", intended_date_kwarg="day", kwargs=options)))
    assert "hook, intended_date_kwarg, cluster" in listed
    assert "q_options.group" in listed
    entry = JobQueueEntry.objects.get()
    assert (entry.job_timeout, entry.parameters["kwargs"]) == (timedelta(seconds=90), {})


CALL_COMMAND = "django.core.management.call_command"


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        ({"args": "'check'"}, ""),
        ({"args": "('check', 'auth', '--tag', 'a b')"}, "auth --tag 'a b'"),
        (
            {"args": "'check'", "kwargs": "deploy=True, list_tags=False, verbosity=0"},
            "--deploy --verbosity=0",
        ),
        ({"args": "'check'", "kwargs": "{'databases': ['a', 'b']}"}, "--database=a --database=b"),
    ],
)
def test_call_command_becomes_a_command_entry(fields, line):
    entry = only_entry(dump(func=CALL_COMMAND, **fields), ready=True)
    assert (entry.object_type, entry.object_id, entry.parameter_string) == ("command", "check", line)
    assert (entry.description, entry.parameters, entry.status) == ("check", {}, "ready")


def test_a_command_that_is_not_listed_waits_and_gets_its_real_options_once_it_is(settings):
    file = dump(func=CALL_COMMAND, args="'migrate'", kwargs="interactive=False, fake_initial=True")
    listed = notes(load(file, ready=True))
    assert "not listed in JOBQUEUE['COMMANDS']" in listed
    assert "Check them" in listed
    assert JobQueueEntry.objects.get().status == "on_hold"
    settings.JOBQUEUE = {"COMMANDS": ["migrate"]}
    assert only_entry(file).parameter_string == "--no-input --fake-initial"


def test_a_call_that_no_command_line_can_say_is_a_bad_row():
    assert "names no command" in problems(load(dump(func=CALL_COMMAND)))[0]
    file = dump(func=CALL_COMMAND, args="'check'", kwargs="stdout=1")
    assert "cannot say “stdout=1”" in problems(load(file))[0]
