"""Loads the rows at migration 0001, migrates to the newest, and uses them. test_stored_data.py runs this."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine
from django.apps import apps
from django.contrib.auth.models import User
from django.core import mail
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.urls import reverse

from django_jobqueue import declarations, enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry, JobQueueReport
from django_jobqueue.testing import run_due
from tests.compatibility.stored.loading import STORED_AT, migrated_from, recover_the_run_under_way
from tests.compatibility.stored.objects import post

HERE = Path(__file__).parent
ROWS = json.loads((HERE / "0001_rows.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    with migrated_from("0001_initial", ROWS, django_db_blocker):
        yield


@pytest.fixture(autouse=True)
def _a_minute_later(db, settings):
    settings.ROOT_URLCONF = "tests.compatibility.stored.urls"
    settings.STORAGES = {
        **settings.STORAGES,
        "jobqueue": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
    }
    settings.JOBQUEUE = {"ALERT_EMAILS": ["ops@example.com"]}
    with time_machine.travel(STORED_AT + timedelta(minutes=1), tick=False):
        yield


@pytest.fixture
def owner(client):
    client.force_login(User.objects.get(username="owner"))
    return client


def stored(model):
    return [row for row in ROWS if row["model"] == f"django_jobqueue.jobqueue{model}"]


def entry(description):
    return JobQueueEntry.objects.get(description=description)


def ran(advance=None):
    runs = run_due(advance)
    assert [run.error_message for run in runs if run.status != "success"] == []
    return [run.description for run in runs]


def test_every_row_is_kept_with_its_state():
    for label in {row["model"] for row in ROWS}:
        keys = {str(pk) for pk in apps.get_model(label).objects.values_list("pk", flat=True)}
        assert keys == {str(row["pk"]) for row in ROWS if row["model"] == label}, label
    for model, fields in [("entry", ("status", "attempts", "parameters")), ("logentry", ("cause", "result"))]:
        for row in stored(model):
            kept = apps.get_model(row["model"]).objects.values(*fields).get(pk=row["pk"])
            assert kept == {name: row["fields"][name] for name in fields}
    assert len(set(JobQueueEntry.objects.values_list("status"))) == 6
    assert len(set(JobQueueLogEntry.objects.exclude(cause="").values_list("cause"))) == 7
    assert entry("finished").record == User.objects.get(username="owner")


@pytest.mark.parametrize(
    ("model", "route"),
    [
        ("entry", "entries"),
        ("logentry", "logs"),
        ("category", "categories"),
        ("calendar", "calendars"),
        ("notification", "notifications"),
    ],
)
def test_every_row_opens_in_the_console_and_the_api(owner, model, route):
    page = f"admin:django_jobqueue_jobqueue{model}"
    assert owner.get(reverse(f"{page}_changelist")).status_code == 200
    assert stored(model)
    for row in stored(model):
        assert owner.get(reverse(f"{page}_change", args=[row["pk"]])).status_code == 200, row
        assert owner.get(f"/api/{route}/{row['pk']}/").status_code == 200, row


def test_events_open(owner):
    events = owner.get(f"/api/entries/{entry('shutdown').pk}/events/").json()["results"]
    assert "set_on_hold" in [event["action"] for event in events]


def test_the_report_downloads_and_its_mail_is_not_sent_again(owner):
    (row,), content = stored("report"), (HERE / "0001_report.csv").read_bytes()
    JobQueueReport.objects.get().file.storage.save(row["fields"]["file"], ContentFile(content))
    assert owner.get(f"/api/reports/{row['pk']}/download/").getvalue() == content
    ran()
    assert "ledger@example.com" not in [address for message in mail.outbox for address in message.to]


def test_waiting_alerts_are_delivered():
    ran(timedelta(minutes=5))
    assert any(m.to == ["ops@example.com"] and "Ended by crash." in m.body for m in mail.outbox)


def test_every_entry_can_be_edited_and_run():
    recover_the_run_under_way()
    ran()
    for each in JobQueueEntry.objects.order_by("pk"):
        each.priority = 5
        each.save()
        each.run_now()
        assert each.description in ran()


def test_the_run_under_way_keeps_its_key_until_it_is_recovered():
    assert entry("running").is_running
    assert ran() == []
    recover_the_run_under_way()
    assert sorted(ran()) == ["running", "same key"]
    runs = entry("running").log_entries.order_by("pk")
    assert list(runs.values_list("attempt", "cause")) == [(1, "lost"), (2, "")]


def test_the_retry_the_sleep_and_the_rest_end_on_time():
    assert ran(timedelta(minutes=8)) == []
    assert ran(timedelta(minutes=4)) == ["retry"]
    assert entry("retry").last_run.attempt == 2
    entry("inactive").set_on_hold()
    assert ran(timedelta(minutes=46)) == []
    assert ran(timedelta(minutes=2)) == ["resting"]


def test_the_sleeper_wakes_by_itself():
    entry("retry").set_on_hold()
    assert ran(timedelta(minutes=28)) == []
    assert ran(timedelta(seconds=90)) == ["inactive"]


def test_unique_keys_are_still_held():
    assert enqueue(post, unique_key="invoice-1") == entry("finished")
    assert enqueue(post, unique_key="invoice-2") == entry("retry")


def test_the_dependent_waits_for_its_prerequisite():
    assert ran() == []
    entry("exception").restart()
    assert ran() == ["exception", "dependent"]


def test_the_declared_entry_keeps_its_edit():
    assert declarations.differences(entry("declared")) == {"max_attempts": (3, 10)}
    assert entry("declared").earliest_start == datetime(2026, 1, 6, 2, tzinfo=UTC)


def test_the_calendar_still_moves_the_month_end():
    assert entry("month end").upcoming_runs(2) == [
        datetime(2026, 2, 26, 17, tzinfo=UTC),
        datetime(2026, 3, 31, 16, tzinfo=UTC),
    ]


def test_an_export_of_version_1_is_read(tmp_path):
    recover_the_run_under_way()
    JobQueueEntry.objects.all().delete()
    apps.get_model("django_jobqueue.JobQueueCategory").objects.all().delete()
    apps.get_model("django_jobqueue.JobQueueCalendar").objects.all().delete()
    call_command("jobqueue", "sync")
    call_command("jobqueue", "import", str(HERE / "export_version_1.json"), "--ready")
    assert JobQueueEntry.objects.count() == len(stored("entry"))
    month_end = entry("month end")
    assert (month_end.status, month_end.next_run_date_formula) == ("ready", "CM")
    assert (month_end.job_timeout, month_end.calendar.closed_days) == (timedelta(minutes=90), ["2026-02-27"])
    assert entry("running").category.max_concurrency == 2
    assert list(entry("dependent").run_after.all()) == [entry("exception")]
    assert entry("finished").parameters == {"city": "Köln"}
    assert entry("declared").max_attempts == 10
