"""What the status panel says is true, and what it offers is not refused."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape
from urllib.parse import urljoin

import pytest
from django.contrib.messages import ERROR, get_messages
from django.db import transaction
from django.utils import timezone

from django_jobqueue import enqueue, enqueue_batch, processes
from django_jobqueue.declarations import set_up
from django_jobqueue.lifecycle import claim, lanes
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.runtime.run_once import foreground
from tests.admin.pages import EDITOR, OPERATOR, said, url
from tests.support.rows import ago, make_entry, make_notification, make_report, make_run
from tests.support.testapp.objects.basic import noop

LATER = datetime(2040, 1, 2, 8, tzinfo=UTC)


def put(entry, **columns):
    JobQueueEntry.objects.filter(pk=entry.pk).update(**columns)
    entry.refresh_from_db()
    return entry


def panel(client, entry):
    page = client.get(url("status", entry.pk)).text
    return unescape(re.sub(r"<[^>]+>", "", page[page.index('<div class="jq-status-body') :]))


def declared(object_id="noop", **edits):
    entry = make_entry(object_id, key=f"key {JobQueueEntry.objects.count()}")
    return put(entry, declaration={"fields": set_up.of_entry(entry)}, **edits)


@pytest.mark.parametrize("status", ["ready", "on_hold", "error", "on_hold_inactive"])
def test_it_names_a_held_category_a_passed_expiration_and_an_inactive_owner(boss, make_user, status):
    JobQueueCategory.objects.create(code="POST", on_hold=True)
    ann = make_user("ann")
    entry = make_entry(status=status, category="POST", user=ann, earliest_start=LATER)
    put(entry, expiration=ago(days=1))
    ann.is_active = False
    ann.save()
    for text in (panel(boss, entry), entry.why_not_starting()):
        assert "Its category POST is on hold." in text and "has passed." in text
        assert "The user “ann” is inactive." in text and "Set Status to Ready starts it" not in text
    assert "Next Run" not in panel(boss, entry)
    assert "category on hold · past its expiration · owner inactive" in boss.get(url("changelist")).text


def test_giving_up_counts_the_attempts_that_were_made(boss, jobqueue):
    entry = make_entry(status="error", max_attempts=5, attempts=5)
    assert "gave up" in panel(boss, entry) and "gave up after" not in panel(boss, entry)
    make_run(entry, cause="exception", attempt=1)
    make_run(entry, cause="exception", trigger="run_once")
    for text in (panel(boss, entry), boss.get(url("changelist")).text):
        assert "gave up after 1 attempt" in text
    assert "1 / 5" in jobqueue("show", entry.pk).text


@pytest.mark.parametrize(("status", "trigger"), [("in_process", "schedule"), ("on_hold", "run_once")])
def test_a_run_whose_lease_has_ended_is_nowhere_shown_as_alive(boss, jobqueue, status, trigger):
    entry = make_entry(status=status)
    run = make_run(entry, ago(hours=3), status="in_process", trigger=trigger, lease_until=2e10, host="web1")
    pages = [url("changelist"), url("overview"), url("change", entry.pk)]
    pages += [url("changelist", model="logentry"), url("change", run.pk, model="logentry")]
    for is_silent in (False, True):
        for address in pages:
            page = boss.get(address).text
            assert ("<progress" in page, "Worker silent" in page) == (not is_silent, is_silent), address
        assert ("web1 has fallen silent" in entry.why_not_starting()) == is_silent
        assert ("silent" in jobqueue("logs").text) == is_silent
        JobQueueLogEntry.objects.update(lease_until=1)


@pytest.mark.only_on("sqlite")
def test_on_sqlite_a_run_is_alive_while_its_worker_is(boss):
    entry = make_entry(status="in_process")
    make_run(entry, status="in_process", lease_until=1, host=processes.host(), holder=processes.identity())
    assert "silent" not in panel(boss, entry)


def test_a_page_has_one_date_format(boss):
    entry = enqueue(noop, earliest_start=LATER)
    assert "It is not due until Mon 2 Jan 2040, 08:00 UTC." in panel(boss, entry)
    assert not re.search(r"\d/\d|\d{4}-\d\d-\d\d ", panel(boss, entry))
    # Commands and mails write all their times like this.
    assert "It is not due until 2040-01-02 08:00:00 UTC." in entry.why_not_starting()


def test_a_reset_says_what_it_does_to_the_owner(staff, boss):
    eve = staff("eve", *EDITOR)
    entry = declared(parameter_string="edited")
    assert "it will run as you from then on" in panel(eve, entry)
    assert "run as you" not in panel(boss, entry)
    (message,) = said(eve.post(url("reset", entry.pk), follow=True))
    assert "it now runs as you" in message and "matches" not in message
    assert "Only a superuser can reset the owner." in panel(eve, entry)
    assert "Reset to Declaration" not in panel(eve, entry)
    put(entry, priority=5)
    assert "except for its owner (eve)" in said(eve.post(url("reset", entry.pk), follow=True))[0]
    assert "matches its declaration" in said(boss.post(url("reset", entry.pk), follow=True))[0]
    put(entry, declaration={**entry.declaration, "removed": True})
    assert "Declared in code" not in panel(boss, entry)


def test_a_reset_undoes_only_what_its_page_showed(boss):
    entry = declared(priority=5)

    def shown():
        return {"_differences": boss.get(url("status", entry.pk)).context["declaration"]["digest"]}

    before = shown()
    put(entry, max_attempts=7)
    assert "Nothing was reset" in said(boss.post(url("reset", entry.pk), before, follow=True))[0]
    assert set(set_up.differences(put(entry))) == {"priority", "max_attempts"}
    assert "matches its declaration" in said(boss.post(url("reset", entry.pk), shown(), follow=True))[0]


def test_a_reset_says_if_it_starts_the_job(boss):
    postponed = declared(status="ready", earliest_start=LATER, not_before=LATER)
    waiting = declared(status="ready", earliest_start=ago())
    waiting.run_after.add(make_entry())
    for entry in (postponed, waiting):
        assert 'data-confirm="After a reset this job starts now' in boss.get(url("status", entry.pk)).text
    assert "starts now" not in panel(boss, declared(status="ready", earliest_start=LATER, priority=5))


def test_the_list_offers_no_start_that_is_refused(boss, make_user, django_assert_max_num_queries):
    ann = make_user("ann", "change_note")
    enqueue(noop, unique_key="k")

    def refused():
        return [
            put(make_entry(), unique_key="k"),
            put(make_entry(), recurring=True),
            put(make_entry("console.guarded"), user=ann, owner_name="ann"),
        ]

    entries, fine = refused(), make_entry()
    soon = timezone.now() + timedelta(hours=1)
    opens, closes = ((soon + timedelta(hours=hours)).time() for hours in (1, 2))
    sleeper = make_entry(status="on_hold_inactive", earliest_start=LATER, time_zone="UTC")
    put(sleeper, recurring=True, minutes_between_runs=30)
    put(sleeper, starting_time=opens, ending_time=closes, expiration=soon)
    ann.user_permissions.clear()
    with django_assert_max_num_queries(100) as queries:
        boss.get(url("changelist"))
    count = len(queries)
    entries += refused()
    with django_assert_max_num_queries(count):
        rows = boss.get(url("changelist")).context["cl"].result_list
    offered = {row: "set_status_to_ready" in row.listed_actions for row in rows}
    assert [offered[entry] for entry in (*entries, fine)] == [False] * 6 + [True]
    actions = rows[list(rows).index(sleeper)].listed_actions
    assert "wake" not in actions and "run_now" in actions


def awkward_entries(make_user):
    JobQueueCategory.objects.create(code="ONE", max_concurrency=1)
    JobQueueCategory.objects.create(code="SLOW", rate_limit="1/d")
    JobQueueCategory.objects.create(code="EACH", max_per_partition=1)
    claim.start_foreground(make_entry(category="SLOW").pk, None, lanes.Claimant())
    claim.start_foreground(make_entry(category="EACH", partition="a").pk, None, lanes.Claimant())
    make_entry(category="SLOW")
    make_entry(category="EACH", partition="a")
    enqueue_batch([noop.prepare()]).cancel()
    busy = make_entry(status="in_process", category="ONE", concurrency_key="acme")
    make_run(busy, status="in_process", key_slot="acme", lease_until=2e10)
    retired = make_user("retired")
    soon = timezone.now() + timedelta(hours=1)
    second = put(make_entry(status="error"), unique_key="k")
    enqueue(noop, unique_key="k")
    make_run(second, cause="exception", error_message="Boom")
    make_entry(status="finished", finished_at=ago())
    make_entry(category="ONE")
    make_entry(concurrency_key="acme")
    make_entry("console.guarded")
    make_entry(user=retired)
    put(make_entry(), object_id="gone")
    put(make_entry(), recurring=True)
    put(make_entry(), expiration=ago(days=1))
    put(make_entry(recurring=True, cron="0 0 29 2 *"), expiration=soon)
    put(make_entry(status="on_hold_inactive", earliest_start=soon), expiration=ago())
    declared(priority=1)
    declared("console.guarded", parameter_string="edited")
    declared(user=retired, owner_name="retired")
    type(retired).objects.filter(pk=retired.pk).update(is_active=False)
    return second


@pytest.mark.parametrize(
    "permissions",
    [(), ("view_jobqueueentry",), ("view_jobqueuelogentry",), (*OPERATOR, *EDITOR), None],
    ids=["none", "entries", "log", "operator", "superuser"],
)
def test_nothing_that_is_offered_is_refused(staff, make_user, monkeypatch, permissions):
    def claim_only(entry, actor):
        """Every refusal of Run Once comes from its claim. The job's process would only add time."""
        return foreground.log_row(claim.start_foreground(entry.pk, actor, lanes.Claimant()))

    monkeypatch.setattr(foreground, "start_run_once", claim_only)
    client = staff("ann", *permissions or (), is_superuser=permissions is None)
    failed = awkward_entries(make_user)
    make_notification(user=client.user, entry=failed, log_entry=failed.last_run)
    make_report(user=client.user)
    deleted = make_entry()
    log_of_deleted = f"{url('changelist', model='logentry')}?entry={deleted.pk}"
    deleted.delete()
    waiting = [url("changelist", model="notification")]
    waiting += [log_of_deleted] if "view_jobqueuelogentry" in (permissions or ()) else []
    kinds, pressed = set(), set()
    while waiting:
        address = waiting.pop()
        response = client.get(address)
        # A link to a row that is gone is answered with the admin's index.
        assert response.status_code == 200 or response.get("Location", "/admin/") != "/admin/", address
        page = "" if response.streaming else response.text.partition('id="jq-tabs"')[2]
        for target in re.findall(r'(?:<form[^>]* |form)action="([^"?]+)', page):
            if target not in pressed:
                pressed.add(target)
                with transaction.atomic():
                    client.cookies.pop("messages", None)
                    answer = client.post(target, {"_confirmed": "yes"})
                    assert answer.status_code == 302, target
                    refusals = [each for each in get_messages(answer.wsgi_request) if each.level == ERROR]
                    assert refusals == [], target
                    transaction.set_rollback(True)
        for link in re.findall(r'<a [^>]*href="([^"#]+)', page):
            link = urljoin(address, unescape(link))
            path, _, query = link.partition("?")
            # Every card and run, but of the other pages and of a list's filters one of each kind.
            kind = path if path.endswith("/change/") else re.sub(r"[\da-f-]{36}|=[^&]*", "", link)
            is_combination = "?" in address and query and not path.endswith("/change/")
            if kind not in kinds and not is_combination and "django_jobqueue/" in path:
                kinds.add(kind)
                waiting.append(link)
    operates = permissions is None or "operate_jobqueueentry" in permissions
    assert len(pressed) > 45 if operates else len(pressed) == 1


def test_a_missing_button_is_explained(staff):
    entry = make_entry("console.guarded")
    text = panel(staff("otto", *OPERATOR), entry)
    assert "Not possible now: Run Once (Foreground). otto lacks the permission testapp.change_note." in text
