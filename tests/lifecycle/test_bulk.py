"""Acting on many entries: from Python, the commands, the admin and REST."""

import os
import time
from io import StringIO

import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError, call_command
from django.template import Context, Template
from django.test import Client
from rest_framework.test import APIClient

from django_jobqueue import enqueue_many
from django_jobqueue.admin import paging
from django_jobqueue.admin.entries import actions as admin_actions
from django_jobqueue.lifecycle import bulk
from django_jobqueue.models import JobQueueEntry
from tests.admin.pages import said, url
from tests.support.driver import fresh
from tests.support.rows import ago, make_entry, make_run
from tests.support.testapp.objects.basic import noop

pytestmark = pytest.mark.django_db

FAILED = int(os.environ.get("JOBQUEUE_TEST_FAILED", 5))
PAST = "The entry is past its expiration. Change or clear that first."
ENTRIES = JobQueueEntry.objects


@pytest.fixture
def api(make_user):
    client = APIClient()
    client.user = make_user("root", is_staff=True, is_superuser=True)
    client.force_authenticate(client.user)
    return client


def test_oldest_first_in_chunks_with_counts(monkeypatch, saves, make_user):
    monkeypatch.setattr(bulk, "CHUNK", 2)
    failed = [make_entry(status="error", created_at=ago(days=days)) for days in (1, 2, 3)]
    make_entry(status="ready")
    make_entry(status="finished")
    saves.clear()
    with pytest.raises(PermissionDenied):
        ENTRIES.all().restart(make_user("bob"))
    result = ENTRIES.all().restart(make_user("ann", "operate_jobqueueentry"))
    assert (result.done, result.unchanged) == (3, 0)
    assert result.refused == {
        f"Restart is not possible while the status is {name}.": 1 for name in ("Ready", "Finished")
    }
    assert [entry.pk for entry in saves] == [entry.pk for entry in reversed(failed)]
    assert failed[0].events.values_list("action", "user_name").last() == ("restart", "ann")
    assert ENTRIES.order_by("created_at")[:2].set_on_hold() == bulk.BulkResult(done=2)
    assert ENTRIES.all().set_status_to_ready() == bulk.BulkResult(done=2, unchanged=3)
    assert ENTRIES.filter(status="finished").count() == 1


def test_an_entry_that_no_longer_matches_is_left_alone(monkeypatch):
    monkeypatch.setattr(bulk, "CHUNK", 1)
    _first, restarted, deleted = [make_entry(status="error") for _ in range(3)]

    def meanwhile(handled, total):
        if handled == 1:
            restarted.restart()
            deleted.delete()

    result = bulk.act(ENTRIES.filter(status="error"), "cancel", on_progress=meanwhile)
    assert (result, fresh(restarted).status) == (bulk.BulkResult(done=1, unchanged=2), "ready")


def test_a_running_entry_is_asked_to_stop():
    running = make_entry(status="in_process")
    make_run(running, status="in_process")
    make_entry()
    assert ENTRIES.all().cancel() == bulk.BulkResult(done=2)
    assert fresh(running).cancel_requested and running.last_run.stop_requested


def test_neither_the_manager_nor_a_template_can_act():
    entry = make_entry(status="error")
    for name in bulk.ACTIONS:
        assert not hasattr(ENTRIES, name)
        Template(f"{{{{ entries.{name} }}}}").render(Context({"entries": ENTRIES.all()}))
    assert fresh(entry).status == "error"


class Terminal(StringIO):
    def isatty(self):
        return True


@pytest.mark.timeout(900)
@pytest.mark.django_db(transaction=FAILED > 100)
@pytest.mark.parametrize("door", ["command", "admin", "rest"])
def test_after_an_outage_one_step_restarts_all_that_match(api, monkeypatch, door):
    """JOBQUEUE_TEST_FAILED sets the size of the outage."""
    monkeypatch.setattr(admin_actions, "MOST_AT_ONCE", 2)
    too_late = enqueue_many(noop, [{}] * (FAILED + 2))[:2]
    ENTRIES.update(status="error")
    ENTRIES.filter(pk__in=[entry.pk for entry in too_late]).update(expiration=ago(days=1))
    held = make_entry()
    started = time.monotonic()
    if door == "command":
        call_command("jobqueue", "restart", "--status", "error", stdout=(terminal := Terminal()))
        text = terminal.getvalue()
        assert f"{FAILED + 2}/{FAILED + 2}" in text
        assert f"Done: {FAILED}. Unchanged: 0. Refused: 2." in text and f"2  {PAST}" in text
    elif door == "admin":
        client = Client()
        client.force_login(api.user)
        form = {"action": "restart", "select_across": 1, "index": 0, "_selected_action": too_late[0].pk}
        waiting, more, refused = said(client.post(url("changelist") + "?status=error", form, follow=True))
        assert "cannot start yet. No dispatcher is running." in waiting
        assert more.startswith("Also Ready now") and refused.endswith(PAST)
    else:
        answer = api.post("/api/jobqueue/entries/restart/?status=error").json()
        assert (answer["done"], answer["unchanged"], answer["refused"]) == (FAILED, 0, {PAST: 2})
    print(f"{door}: {time.monotonic() - started:.1f} s")
    assert (ENTRIES.filter(status="ready").count(), fresh(held).status) == (FAILED, "on_hold")


def test_the_commands_need_a_clear_selection(jobqueue):
    old, new = make_entry(description="Mail"), make_entry(description="Post")
    for arguments in ([], ["--limit", 1], ["--status", "on_hold", "--category", ""], [old.pk, "--all"]):
        assert jobqueue("cancel", *arguments).code == 2
    assert jobqueue("cancel", "--all", "--dry-run", "--json").json["matching"] == 2
    assert "match: 1." in jobqueue("cancel", old.pk, "--dry-run").text
    assert not ENTRIES.filter(cancelled=True).exists()
    assert jobqueue("cancel", "--all", "--limit", 1, "--json").json["done"] == 1
    assert (fresh(old).cancelled, fresh(new).cancelled) == (True, False)
    assert jobqueue("hold", "--search", "mail").code == 4


def test_rest_needs_a_clear_selection_and_both_permissions(api, make_user):
    mail, post = make_entry(description="Mail"), make_entry(description="Post")
    route = "/api/jobqueue/entries/cancel/"
    for query in (
        "",
        "all=false",
        "dry_run=true",
        "ordering=id",
        "all=true&colour=red",
        "search=+",
        "status=x",
    ):
        assert api.post(f"{route}?{query}").status_code == 400, query
    for body in ([], {"all": True, "x": 1}, {"category": None}, {"status": []}, {"key": ["a", "b"]}):
        assert api.post(route, body, format="json").status_code == 400, body
    assert api.post(route, {"all": True, "dry_run": True}, format="json").json()["matching"] == 2
    blind = APIClient()
    blind.force_authenticate(make_user("ann", "operate_jobqueueentry"))
    assert blind.post(f"{route}?all=true").status_code == 403
    assert api.post(f"{route}?status=on_hold", {"description": "Mail"}, format="json").json()["done"] == 1
    assert (fresh(mail).cancelled, fresh(post).cancelled) == (True, False)


def test_nothing_takes_more_than_was_meant(api, monkeypatch):
    entry, _other = make_entry(status="error"), make_entry(status="error")
    with pytest.raises(CommandError, match="--status"):
        call_command("jobqueue", "cancel", status=[])
    with pytest.raises(CommandError, match="--search"):
        call_command("jobqueue", "cancel", "--search", "invoice", "--search", entry.description)
    Template("{{ entry.cancel }}{{ entry.restart }}").render(Context({"entry": entry}))
    monkeypatch.setattr(paging, "MOST_COUNTED", 1)
    browser = Client()
    browser.force_login(api.user)
    form = {"action": "cancel", "select_across": "1", "_selected_action": entry.pk}
    page = browser.post("/admin/django_jobqueue/jobqueueentry/", form, follow=True)
    assert b"select at most 1 entries" in page.content
    assert ENTRIES.filter(status="error").count() == 2


def test_a_receiver_that_fails_for_one_entry_holds_up_no_other(listen):
    first, second = make_entry(status="error"), make_entry(status="error")

    def fail_for_the_first(instance):
        if instance.pk == first.pk:
            raise RuntimeError("Not this one.")

    listen(fail_for_the_first)
    assert ENTRIES.all().restart() == bulk.BulkResult(done=1, refused={"Not this one.": 1})
    assert (fresh(first).status, fresh(second).status) == ("error", "ready")
