"""Loads the rows at migration 0002, migrates to the newest, and uses them. test_stored_data.py runs this."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from django.apps import apps
from django.contrib.auth.models import User
from django.core import mail, serializers
from django.core.management import call_command
from django.urls import reverse

from django_jobqueue import InvalidTransition
from django_jobqueue.models import JobQueueBatch, JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.testing import run_due
from tests.compatibility.stored import objects_0002 as objects
from tests.compatibility.stored.loading import STORED_AT, migrated_from, recover_the_run_under_way

HERE = Path(__file__).parent
ROWS = json.loads((HERE / "0002_rows.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    with migrated_from("0002_release_2", ROWS, django_db_blocker):
        yield


@pytest.fixture(autouse=True)
def _a_minute_later(db, settings):
    settings.ROOT_URLCONF = "tests.compatibility.stored.urls"
    settings.JOBQUEUE = {"ALERT_EMAILS": ["ops@example.com"]}
    with time_machine.travel(STORED_AT + timedelta(minutes=1), tick=False):
        yield


def entry(description):
    return JobQueueEntry.objects.get(description=description)


def batch(description):
    return JobQueueBatch.objects.get(description=description)


def results(advance=None):
    runs = run_due(advance)
    assert [run.error_message for run in runs if run.status != "success"] == []
    return {run.description: run.result for run in runs}


def test_every_value_is_kept():
    for row in ROWS:
        kept = apps.get_model(row["model"])._base_manager.filter(pk=row["pk"])
        (now,) = json.loads(serializers.serialize("json", kept))
        assert row["fields"].items() <= now["fields"].items(), row


@pytest.mark.parametrize(
    ("model", "route"),
    [
        ("entry", "entries"),
        ("logentry", "logs"),
        ("batch", "batches"),
        ("category", "categories"),
        ("notification", "notifications"),
    ],
)
def test_every_row_opens_in_the_console_and_the_api(client, model, route):
    client.force_login(User.objects.get(username="owner"))
    page = f"admin:django_jobqueue_jobqueue{model}"
    keys = [row["pk"] for row in ROWS if row["model"] == f"django_jobqueue.jobqueue{model}"]
    assert keys
    assert client.get(reverse(f"{page}_changelist")).status_code == 200
    for key in keys:
        assert client.get(reverse(f"{page}_change", args=[key])).status_code == 200, key
        assert client.get(f"/api/{route}/{key}/").status_code == 200, key


def test_arguments_keep_their_types_and_the_job_its_context():
    entry("typed").wake()
    assert results() == {"typed": ["owner", "2026-01-31", "13.50", ["a@example.com"], {"tenant": "alpha"}]}


def test_the_snoozed_entry_wakes(monkeypatch):
    assert entry("snoozed").snooze_message == "Waiting for approval."
    assert entry("snoozed").last_run.snoozed
    monkeypatch.setattr(objects, "approved", {"P-1"})
    entry("snoozed").wake()
    assert results() == {"snoozed": "paid"}


def test_the_retry_goes_on_from_its_checkpoint():
    assert results(timedelta(minutes=10)) == {"checkpoint": {"row": 20}}


def test_the_cancelled_entry_holds_its_dependent_back():
    assert entry("cancelled").cancelled
    assert results() == {}
    entry("cancelled").set_status_to_ready()
    assert list(results()) == ["cancelled", "dependent"]


def test_the_debounced_entry_holds_its_key():
    again = objects.bill.using(unique_key="total", unique_until="start").enqueue("Adatum")
    assert again == entry("debounced")


def test_the_failed_batch_calls_both_callbacks_once_it_is_mended(monkeypatch):
    assert batch("failed").status == "failed"
    assert entry("on complete").get_result() == ["failed", 1]
    monkeypatch.setattr(objects, "blocked", set())
    batch("failed").restart_failed()
    assert results() == {"member": "Contoso", "on complete": ["succeeded", 2], "on success": ["succeeded", 2]}


def test_the_running_batch_ends_and_the_cancelled_one_stays_so():
    assert batch("running").counts()["waiting"] == 1
    entry("late member").wake()
    assert results() == {"late member": "Adatum", "late summary": ["succeeded", 1]}
    assert batch("cancelled").status == "cancelled"
    with pytest.raises(InvalidTransition):
        batch("cancelled").entries.get().set_status_to_ready()


def test_the_rate_limit_and_the_partitions_go_on_where_they_were():
    assert JobQueueLogEntry.objects.get(category_code="TAX").partition == "alpha"
    category = JobQueueCategory.objects.get(code="TAX")
    category.on_hold = False
    category.save()
    first, second = [run for run in run_due(timedelta(hours=3)) if run.partition]
    assert (first.partition, second.partition) == ("beta", "alpha")
    assert second.started_at - first.started_at > timedelta(minutes=59)


def test_the_run_under_way_is_cancelled_when_it_is_recovered():
    assert entry("under way").cancel_requested
    recover_the_run_under_way()
    assert entry("under way").cancelled
    assert results() == {}


def test_waiting_alerts_go_out_as_one_digest():
    run_due(timedelta(minutes=5))
    (digest,) = [message for message in mail.outbox if message.to == ["ops@example.com"]]
    assert "stored.bill" in digest.body
    assert "The account is blocked." in digest.body


@pytest.mark.parametrize("name", ["0002_export.json", "0002_export.csv"])
def test_an_export_is_read(name):
    recover_the_run_under_way()
    JobQueueEntry.objects.all().delete()
    JobQueueCategory.objects.all().delete()
    call_command("jobqueue", "import", str(HERE / name), "--ready")
    limits = JobQueueCategory.objects.values_list("code", "rate_limit", "max_per_partition", "claim_ahead")
    assert list(limits) == [("QUICK", "", None, 16), ("TAX", "1/h", 2, None), ("TENANTS", "", 1, None)]
    assert entry("tax 3").partition == "beta"
    assert entry("debounced").unique_until == "start"
    entry("typed").wake()
    (run,) = [run for run in run_due() if run.description == "typed"]
    assert run.result == ["owner", "2026-01-31", "13.50", ["a@example.com"], {}]
