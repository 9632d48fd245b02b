"""What the admin, REST, the commands and files say of cancels, snoozes, checkpoints and `unique_until`."""

import json

import pytest
from django.test import Client
from rest_framework.test import APIClient

from django_jobqueue import Snooze
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.monitoring import metrics
from tests.admin.pages import OPERATOR, Form, url
from tests.support.driver import fresh
from tests.support.rows import make_entry, make_run

API = "/api/jobqueue/"


@pytest.fixture
def root(make_user):
    return make_user("root", is_staff=True, is_superuser=True)


def browser(user):
    client = Client()
    client.force_login(user)
    return client


def rest(user):
    client = APIClient()
    client.force_authenticate(user)
    return client


def test_cancel_by_button_route_and_command(root, jobqueue):
    entries = by_button, by_route, by_command = [make_entry(status="ready") for _ in range(3)]
    client = browser(root)
    assert "data-confirm" in client.get(url("change", by_button.pk)).text
    card = client.post(url("action", by_button.pk, "cancel"), follow=True).text
    assert ">Cancelled</span>" in card and "data-confirm" not in card
    shown = rest(root).post(f"{API}entries/{by_route.pk}/cancel/").json()
    assert (shown["status"], shown["cancelled"], shown["cancel_requested"]) == ("finished", True, False)
    assert not shown.keys() & {"blocked_by", "blocks_others", "state_resets"}
    assert "Cancelled" in jobqueue("cancel", by_command.pk).text
    assert all(fresh(entry).cancelled for entry in entries)
    make_entry()
    assert jobqueue("list").text.count("Cancelled") == 3
    assert client.get(url("changelist")).text.count(">Cancelled</span>") == 3
    assert len(rest(root).get(f"{API}entries/?cancelled=true").json()["results"]) == 3


def test_a_requested_cancel_is_shown_and_exported_as_inactive(root, jobqueue, tmp_path):
    entry = make_entry(status="in_process")
    make_run(entry, status="in_process")
    assert "In Process, being cancelled" in jobqueue("cancel", entry.pk).text
    assert "being cancelled" in browser(root).get(url("status", entry.pk)).text
    jobqueue("export", "--output", tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["entries"][0]["active"] is False


def test_a_snoozed_run_is_no_success(root, jobqueue):
    entry = make_entry(
        status="on_hold_inactive", snooze_message="<b>Approval", earliest_start="2099-01-01T00:00Z"
    )
    run = make_run(entry, snoozed=True)
    client = browser(root)
    log = url("changelist", model="logentry")
    for page in (url("changelist"), url("status", entry.pk)):
        text = client.get(page).text
        assert text.count(">Snoozed</span>") == 2 and "&lt;b&gt;Approval" in text
    assert list(client.get(f"{log}?status=snoozed").context["cl"].result_list) == [run]
    assert not client.get(f"{log}?status=success").context["cl"].result_list
    for arguments in (["list"], ["logs"], ["show", entry.pk]):
        text = jobqueue(*arguments).text
        assert "Snoozed" in text and "Success" not in text
    (shown,) = rest(root).get(f"{API}entries/?snoozed=true").json()["results"]
    assert (shown["snooze_message"], shown["last_run"]["snoozed"]) == ("<b>Approval", True)
    gauges = metrics.as_text().decode()
    assert '{outcome="snoozed"} 1.0' in gauges and '{outcome="success"} 0.0' in gauges


def test_only_superusers_see_the_state(queue, root, make_user):
    def step(job):
        job.checkpoint({"cursor": "row-4711"})
        raise Snooze(after=60)

    entry = queue.add()
    queue.run(step)
    for user in (root, make_user("ann", *OPERATOR, is_staff=True)):
        pages = [browser(user).get(url("change", entry.pk)), rest(user).get(f"{API}entries/{entry.pk}/")]
        assert [b"row-4711" in page.content for page in pages] == [user.is_superuser] * 2


def test_unique_until_on_the_card_and_in_rest(root):
    api = rest(root)
    made = api.post(f"{API}entries/", {"object_id": "noop", "unique_key": "k"}, format="json").json()
    assert made["unique_until"] == "end"
    assert Form(browser(root), url("change", made["id"])).submit(unique_until="start")
    address = f"{API}entries/{made['id']}/"
    assert api.patch(address, {"priority": 1}, format="json").json()["unique_until"] == "start"
    for wrong in (None, "", "never"):
        assert api.patch(address, {"unique_until": wrong}, format="json").status_code == 400


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_an_import_keeps_unique_until_and_revives_nothing(jobqueue, tmp_path, name):
    fields = {"recurring": True, "minutes_between_runs": 5, "unique_key": "k", "unique_until": "start"}
    make_entry(status="ready", **fields)
    jobqueue("export", "--output", tmp_path / name)
    JobQueueEntry.objects.get().delete()
    assert jobqueue("import", tmp_path / name, "--ready").code == 0
    entry = JobQueueEntry.objects.get(unique_until="start", status="ready")
    entry.cancel()
    JobQueueEntry.objects.update(minutes_between_runs=9)
    assert jobqueue("import", tmp_path / name, "--ready").code == 0
    assert JobQueueEntry.objects.get(minutes_between_runs=5, status="finished").cancelled


def test_run_once_does_not_call_a_snooze_a_success(transactional_db, jobqueue):
    result = jobqueue("run", make_entry("long.count").pk, "--inline")
    assert result.code == 0
    assert "has not done its work yet" in result.text and "succeeded" not in result.text
