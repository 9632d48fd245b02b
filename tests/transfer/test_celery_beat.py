import json
import os
import random
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest

from django_jobqueue.models import JobQueueEntry
from django_jobqueue.scheduling.cron import parse_cron
from django_jobqueue.transfer.rows import BadValue
from django_jobqueue.transfer.sources import cron
from tests.transfer.helpers import load, notes, problems

pytestmark = pytest.mark.django_db
START = datetime(2027, 1, 4, 10, 17, tzinfo=UTC)
PUBLISHED_DUMP = Path(__file__).parents[3] / "shared" / "cases" / "celery_beat.json"


def crontab(minute="0", hour="6", **fields):
    return {"crontab": {"minute": minute, "hour": hour, "timezone": "Europe/Berlin", **fields}}


def every(number, period):
    return {"interval": {"every": number, "period": period}}


TASKS = {
    "same daily": crontab(),
    "same wrapping names": crontab(day_of_week="friday-monday", timezone="America/New_York"),
    "same first monday": crontab(day_of_month="1-7", day_of_week="monday"),
    "same odd saturdays": crontab(day_of_month="*/2", day_of_week="6"),
    "same winter": crontab("50-10/15", "22", day_of_month="28-2", month_of_year="nov-feb"),
    "differs start time": crontab() | {"start_time": "2027-03-01T00:00Z", "expires": "2027-05-01T00:00Z"},
    "same interval": every(50, "hours") | {"start_time": "2027-02-01T12:00Z"},
    "same weekly": every(7, "days") | {"last_run_at": "2027-01-02T03:00Z"},
    "same clocked": {"clocked": {"clocked_time": "2027-06-01T12:00Z"}, "one_off": True},
    "same one-off crontab": crontab(day_of_month="20") | {"one_off": True},
    "same one-off interval": every(90, "seconds") | {"one_off": True},
    "differs never ran": every(2, "days"),
    "differs clock change": crontab("30", "2"),
    "arguments": every(120, "seconds") | {"args": '[1, "a"]', "kwargs": '{"x": null}', "queue": "slow"},
    "disabled": every(1, "hours") | {"enabled": False},
    "spent": {"clocked": {"clocked_time": "2020-01-01T00:00Z"}, "one_off": True, "total_run_count": 1},
    "cleanup": crontab() | {"task": "celery.backend_cleanup"},
    "bad seconds": every(90, "seconds"),
    "bad solar": {"solar": {"event": "sunrise", "latitude": 1, "longitude": 1}},
    "bad friday 13": crontab(day_of_month="13", day_of_week="5"),
}


@pytest.fixture(scope="module")
def beat():
    if not find_spec("django_celery_beat"):
        pytest.skip("django-celery-beat is not installed")
    command = [
        sys.executable,
        Path(__file__).with_name("beat_project.py"),
        json.dumps(TASKS),
        START.isoformat(),
    ]
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def both(beat, name):
    ours = JobQueueEntry.objects.get(description=name).upcoming_runs(400, after=START)
    return beat["runs"][name], [run.isoformat() for run in ours if run < START + timedelta(days=365)]


def test_a_year_of_runs_is_the_same(beat):
    load(beat["dump"], skip_invalid=True, time_zone="Europe/Berlin")
    for name in [name for name in TASKS if name.startswith("same")]:
        theirs, ours = both(beat, name)
        assert ours == theirs != [], name


def test_the_intended_differences(beat):
    load(beat["dump"], skip_invalid=True)
    theirs, ours = both(beat, "differs never ran")
    assert ours == [START.isoformat(), *theirs]
    theirs, ours = both(beat, "differs start time")
    assert theirs[0] < ours[0] == "2027-03-01T05:00:00+00:00"
    assert theirs[1:] == ours
    theirs, ours = both(beat, "differs clock change")
    assert sorted(set(ours) - set(theirs)) == ["2027-03-28T01:00:00+00:00"]
    assert sorted(set(theirs) - set(ours)) == ["2027-03-28T01:30:00+00:00"]


def test_what_is_refused_dropped_and_started(beat):
    batch = load(beat["dump"], skip_invalid=True, ready=True)
    assert {row.label: str(row.problems[0]) for row in batch.invalid} == {
        "bad seconds": "interval: Every 90 seconds is no whole number of minutes.",
        "bad solar": "solar: A solar schedule has no equivalent.",
        "bad friday 13": "crontab: Celery needs both day 13 and weekday 5 to match. Cron cannot say that.",
    }
    assert "Not imported: queue." in notes(batch)
    entries = {entry.description: entry for entry in JobQueueEntry.objects.all()}
    assert "cleanup" not in entries
    assert entries["arguments"].parameters == {"args": [1, "a"], "kwargs": {"x": None}}
    assert entries["same first monday"].cron == "0 6 * * 1#1"
    assert [entries[name].status for name in ("arguments", "disabled", "spent")] == [
        "ready",
        "on_hold",
        "on_hold",
    ]
    assert load(beat["dump"], skip_invalid=True).counts["unchanged"] == len(entries)


def test_a_dump_of_the_tasks_alone_says_what_is_missing(beat):
    tasks = [item for item in json.loads(beat["dump"]) if item["model"].endswith("periodictask")]
    assert "Dump the whole app" in problems(load(tasks))[0]


def test_every_crontab_that_is_taken_matches_celerys_days_and_times():
    schedules = pytest.importorskip("celery.schedules", reason="celery is not installed")
    terms = {
        "minute": ["*", "3-57/3", "50-10/7", "*/45", "1, 2,3"],
        "hour": ["*", "22-2", "*/5", "0"],
        "day_of_month": ["*", "*/2", "*/10", "1-7", "8-14,29-31", "1-31", "28-3", "13", "1,16,31"],
        "month_of_year": ["*", "november-feb", "*/5", "2-12/2"],
        "day_of_week": ["*", "*/2", "*/3", "0-6", "fri-mon", "Sunday", "sat-tue/2", "1,3"],
    }
    days = [date(2028, 1, 1) + timedelta(days=n) for n in range(366)]
    choose, taken = random.Random(1).choice, 0
    for _ in range(150):
        fields = {name: choose(options).replace(" ", "") for name, options in terms.items()}
        theirs = schedules.crontab(**fields)
        numbers = {
            name: cron.celery_numbers(field, fields[name]) for name, field in cron.CELERY_FIELDS.items()
        }
        assert numbers == {name: getattr(theirs, name) for name in terms}
        try:
            ours = parse_cron(cron.from_celery(numbers))
        except BadValue:
            continue
        taken += 1
        assert {(at.hour, at.minute) for at in ours.times} == {
            (h, m) for h in theirs.hour for m in theirs.minute
        }
        assert list(filter(ours.is_planned, days)) == [
            day
            for day in days
            if day.day in theirs.day_of_month
            and day.month in theirs.month_of_year
            and day.isoweekday() % 7 in theirs.day_of_week
        ], fields
    assert taken > 100


@pytest.mark.skipif(not PUBLISHED_DUMP.exists(), reason="../shared/cases/celery_beat.json is not there")
def test_a_published_dump():
    assert problems(load(PUBLISHED_DUMP.read_bytes())) == []
    assert set(JobQueueEntry.objects.values_list("cron", "minutes_between_runs")) == {
        ("3-57/3 * * * *", 0),
        ("0 0 1 * *", 0),
        ("0 0 1 1 *", 0),
        ("", 1),
    }
