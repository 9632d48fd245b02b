import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from django_jobqueue import db, enqueue, enqueue_many
from django_jobqueue.admin import paging
from django_jobqueue.admin.entries import actions
from django_jobqueue.admin.overview import statistics
from django_jobqueue.models import (
    JobQueueCalendar,
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueReport,
    JobQueueRunner,
    JobQueueState,
)
from django_jobqueue.templatetags.jobqueue_console import span
from tests.admin.pages import EDITOR, OPERATOR, Form, said, url
from tests.support import evidence
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.console import MARKUP, locker, patient, statement
from tests.support.waiting import wait_for


def add_run(entry, error="", ago=timedelta(minutes=1), **fields):
    start = timezone.now() - ago
    outcome = {"status": "error", "cause": "exception"} if error else {"status": "success"}
    usual = {"started_at": start, "ended_at": start + timedelta(seconds=2), **outcome}
    return JobQueueLogEntry.objects.create(
        entry=entry, object_type="codeunit", object_id="noop", error_message=error, **usual | fields
    )


def put(entry, **columns):
    JobQueueEntry.objects.filter(pk=entry.pk).update(**columns)
    entry.refresh_from_db()
    return entry


def running():
    entry = put(enqueue(noop, description="Busy"), status="in_process")
    add_run(entry, status="in_process", ended_at=None, open_for=entry.pk)
    return entry


def listed(response):
    return list(response.context["cl"].result_list)


def bulk(client, action, entries, **more):
    data = {"action": action, "_selected_action": [entry.pk for entry in entries], **more}
    return client.post(url("changelist"), data, follow=True)


def fill(user, number):
    """One of everything, with markup wherever people can type. Returns every page."""
    category = JobQueueCategory.objects.create(code=f"{number}{MARKUP}"[:50], description=MARKUP)
    # Open every day, so that the overview lists the entry at weekends too.
    calendar = JobQueueCalendar.objects.create(code=f"C{number}", description=MARKUP, weekend_days=[])
    typed = {"description": MARKUP, "parameter_string": MARKUP, "parameters": {"customer": MARKUP}}
    schedule = {"recurring": True, "minutes_between_runs": 30, "calendar": calendar}
    entry = enqueue(statement, **typed, **schedule, category=category, user=user, run_after=[running()])
    entry.set_on_hold(user)
    put(entry, status="error", attempts=1, error_message=MARKUP)
    printed = {"output": MARKUP, "call_stack": MARKUP, "result": MARKUP, "progress_message": MARKUP}
    run = add_run(entry, MARKUP, **typed, **printed)
    note = JobQueueNotification.objects.create(
        kind="late", user=user, entry=entry, subject=MARKUP, body=MARKUP
    )
    JobQueueReport.objects.create(user=user, description=MARKUP, file_name=MARKUP, size=1)
    own = ("change", "status", "error", "record", "request_page", "history", "delete")
    lists = ("logentry", "category", "calendar", "report", "notification")
    return {
        "list": url("changelist"),
        "search": url("changelist") + "?q=img",
        "overview": url("overview"),
        "add": url("add"),
        **{page: url(page, entry.pk) for page in own},
        **{model: url("changelist", model=model) for model in lists},
        "entry log": url("changelist", model="logentry") + f"?entry={entry.pk}",
        "run": url("change", run.pk, model="logentry"),
        "message": url("change", note.pk, model="notification"),
        "calendar delete": url("delete", calendar.pk, model="calendar"),
    }


#: With three rows in every list, so a query per row would show.
MOST_QUERIES = {
    "list": 19,
    "search": 19,
    "overview": 26,
    "add": 9,
    "change": 22,
    "status": 20,
    "error": 9,
    "record": 7,
    "request_page": 7,
    "history": 9,
    "delete": 5,
    "logentry": 9,
    "category": 10,
    "calendar": 8,
    "report": 8,
    "notification": 8,
    "entry log": 11,
    "run": 10,
    "message": 11,
    "calendar delete": 4,
}


@pytest.mark.django_db(transaction=True)  # a transaction of the test's would add savepoints to the count
def test_pages_keep_text_as_text_and_ask_a_fixed_number_of_queries(boss):
    for number in range(3):
        pages = fill(boss.user, number)
    boss.get(pages["change"])  # fills Django's cache of content types
    asked = {}
    for name, address in pages.items():
        with CaptureQueriesContext(connection) as queries:
            response = boss.get(address)
        assert response.status_code == 200, name
        assert '<img src="x"' not in response.text, name
        asked[name] = len(queries)
    assert {name: count for name, count in asked.items() if count > MOST_QUERIES[name]} == {}


@pytest.mark.django_db(transaction=True)
def test_no_page_opens_a_transaction_even_under_atomic_requests(boss, monkeypatch):
    pages = fill(boss.user, 0)
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    inside = []

    def watch(execute, sql, *rest):
        # On PostgreSQL, planner settings may go with a query.
        if connection.in_atomic_block or not re.match(r"(SET LOCAL \w+ = \w+;)*\s*(SELECT|WITH)", sql):
            inside.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(watch):
        for address in pages.values():
            assert boss.get(address).status_code == 200
    assert inside == []


@pytest.mark.django_db(transaction=True)
def test_stop_reaches_a_job_that_holds_a_transaction_open(boss, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    entry = enqueue(locker)
    watching = boss.post(url("action", entry.pk, "run_once")).url
    wait_for(lambda: evidence.notes("locked"), 120)
    assert boss.get(watching).context["may_stop"]
    boss.post(url("action", entry.pk, "stop"))
    wait_for(lambda: not entry.is_running, 60)
    assert entry.last_run.cause == "stopped"


def test_pages_work_without_time_zone_support(boss, settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Europe/Berlin"
    boss.cookies["jobqueue_zone"] = "Asia%2FTokyo"
    for name, address in fill(boss.user, 0).items():
        assert boss.get(address).status_code == 200, name
    entry = enqueue(noop)
    assert Form(boss, url("change", entry.pk)).submit(earliest_start="2040-01-02T08:00")
    assert "Mon 2 Jan 2040, 08:00 CET" in boss.get(url("changelist")).text


def test_staff_without_permissions_see_only_their_own_inbox(boss, staff):
    nobody = staff("nobody")
    responses = {name: nobody.get(address) for name, address in fill(boss.user, 0).items()}
    assert {name for name, response in responses.items() if response.status_code == 200} == {
        "report",
        "notification",
    }
    assert listed(responses["report"]) == listed(responses["notification"]) == []
    assert nobody.get(url("download", JobQueueReport.objects.get().pk, model="report")).status_code == 404
    assert "Job Queue" not in nobody.get("/admin/").text


def test_a_viewer_changes_nothing(boss, staff):
    pages, viewer = fill(boss.user, 0), staff("viewer", "view_jobqueueentry")
    entry = JobQueueEntry.objects.get(status="error")
    card = viewer.get(pages["change"])
    assert (card.context["buttons"], "Log Entries" in card.text) == ([], False)
    assert '<img src="x"' not in card.text
    writes = (url("action", entry.pk, "restart"), url("reset", entry.pk), url("preview", entry.pk))
    for address in (*writes, pages["change"], pages["request_page"], pages["delete"]):
        assert viewer.post(address).status_code == 403, address
    bulk(viewer, "restart", [entry])
    assert JobQueueEntry.objects.get(pk=entry.pk).status == "error"
    assert viewer.get(pages["run"]).status_code == 403


def test_log_rows_are_read_only_even_for_a_superuser(boss):
    run = add_run(enqueue(noop))
    for page, arguments in (("change", [run.pk]), ("delete", [run.pk]), ("add", [])):
        assert boss.post(url(page, *arguments, model="logentry"), {"post": "yes"}).status_code == 403


@pytest.mark.parametrize(
    ("columns", "buttons"),
    [
        ({"status": "ready"}, "set_on_hold run_once run_now cancel"),
        ({"status": "error"}, "set_status_to_ready set_on_hold restart run_once run_now cancel"),
        (
            {"status": "on_hold_inactive"},
            "set_status_to_ready set_on_hold restart run_once run_now wake cancel",
        ),
        ({"status": "in_process"}, "set_on_hold stop cancel"),
    ],
)
def test_buttons_follow_the_status(staff, columns, buttons):
    card = staff("otto", *OPERATOR).get(url("change", put(enqueue(noop), **columns).pk))
    assert [button["name"] for button in card.context["buttons"]] == buttons.split()


def test_a_button_is_a_post_and_a_stale_one_says_why_not(staff):
    otto, entry = staff("otto", *OPERATOR), enqueue(noop)
    assert otto.get(url("action", entry.pk, "set_on_hold")).status_code == 405
    assert otto.post(url("action", entry.pk, "delete")).status_code == 404
    assert said(otto.post(url("action", entry.pk, "stop"), follow=True)) == [
        "Stop was refused: The entry is not running."
    ]
    otto.post(url("action", entry.pk, "set_on_hold"))
    assert [(event.user, event.action) for event in entry.events.all()] == [(otto.user, "set_on_hold")]
    assert "otto" in otto.get(url("history", entry.pk)).context["events"][0][0].user_name


def test_a_retry_does_not_look_like_giving_up(boss, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    put(enqueue(patient), attempts=2, earliest_start=timezone.now() + timedelta(seconds=8))
    page = boss.get(url("changelist")).text
    assert "attempt 2 of 5, retrying in 8 s" in page
    assert "gave up" not in page and 'jq-bad">Error' not in page
    JobQueueEntry.objects.update(status="error", attempts=5)
    add_run(JobQueueEntry.objects.get(), "Boom", attempt=5)
    page = boss.get(url("changelist")).text
    assert "gave up after 5 attempts" in page and "retrying" not in page


def test_a_bulk_action_reports_what_was_refused_and_why(boss, monkeypatch):
    failed, ready = put(enqueue(noop), status="error"), enqueue(noop, description="Fine")
    assert said(bulk(boss, "restart", [failed, ready])) == [
        "Restart: “Do nothing” cannot start yet. "
        "No dispatcher is running. Start one with: manage.py run_jobqueue",
        "Restart was refused for “Fine”: Restart is not possible while the status is Ready.",
    ]
    held = put(enqueue(noop), status="on_hold")
    assert "cannot be woken while the status is On Hold" in said(bulk(boss, "wake", [held]))[0]
    held.delete()
    monkeypatch.setattr(actions, "MOST_AT_ONCE", 1)
    assert "Nothing was changed" in said(bulk(boss, "run_now", [ready], select_across=1, index=0))[0]
    assert set(JobQueueEntry.objects.values_list("status", flat=True)) == {"ready"}


def test_a_running_entry_cannot_be_deleted_and_a_log_outlives_its_entry(staff):
    eve, busy, idle = staff("eve", *EDITOR, "delete_jobqueueentry"), running(), enqueue(noop)
    idle.set_on_hold()
    run = add_run(idle)
    assert "Stop it first" in eve.post(url("delete", busy.pk), {"post": "yes"}).text
    assert "Stop it first" in bulk(eve, "delete_selected", [busy, idle], post="yes").text
    assert JobQueueEntry.objects.count() == 2
    bulk(eve, "delete_selected", [idle], post="yes")
    run.refresh_from_db()
    assert (list(JobQueueEntry.objects.all()), run.entry) == ([busy], None)


def test_each_count_links_to_just_that_many(boss):
    enqueue_many(noop, [{"category": JobQueueCategory.objects.create(code="A&B")}] * 2)
    put(enqueue(noop), status="finished", finished_at=timezone.now())
    running()
    context = boss.get(url("changelist") + "?q=nothing+like+it").context
    counts = [*context["status_counts"], *context["category_counts"]]
    assert [item["count"].number for item in counts] == [0, 1, 2, 0, 0, 1, 2]
    for item in counts:
        assert len(listed(boss.get(url("changelist") + item["url"]))) == item["count"].number


def test_a_large_table_is_counted_and_searched_in_part_and_says_so(boss, monkeypatch):
    monkeypatch.setattr(paging, "MOST_COUNTED", 3)
    monkeypatch.setattr(paging.BoundedChangeList, "window", 3)
    monkeypatch.setattr(admin.site.get_model_admin(JobQueueEntry), "list_per_page", 1)
    old = enqueue(noop, description="Needle")
    standing = enqueue(noop, description="Needle", recurring=True, minutes_between_runs=5)
    enqueue_many(noop, [{}] * 12)
    assert "11+ Job Queue Entries" in boss.get(url("changelist")).text
    assert listed(boss.get(url("changelist") + "?p=14")) == [old]
    narrowed = boss.get(url("changelist") + "?q=needle")
    assert (narrowed.context["cl"].result_count, listed(narrowed)) == (1, [standing])
    assert "Include everything" in narrowed.text
    assert (
        boss.get(url("changelist") + narrowed.context["cl"].everything_url()).context["cl"].result_count == 2
    )
    assert listed(boss.get(url("changelist") + f"?q={old.pk}")) == [old]


def test_the_log_filters_by_entry_and_outcome(boss):
    mine, other = enqueue(noop), running()
    failed, passed, foreign = add_run(mine, "Boom"), add_run(mine), add_run(other, "Bang")
    log = url("changelist", model="logentry")
    assert listed(boss.get(f"{log}?entry={mine.pk}")) == [passed, failed]
    assert listed(boss.get(f"{log}?entry={mine.pk}&status=error")) == [failed]
    assert listed(boss.get(f"{log}?status=error")) == [foreign, failed]
    assert [run.open_for for run in listed(boss.get(f"{log}?status=in_process"))] == [other.pk]
    assert boss.get(f"{log}?entry=rubbish").status_code == 302
    assert boss.get(url("error", mine.pk)).context["run"] == failed


def test_show_record_opens_only_what_the_viewer_may_see(staff, make_user):
    secret = make_user("secret-name")
    entry = enqueue(patient, record=secret)
    permitted = staff("ann", "view_jobqueueentry", "view_user").get(url("record", entry.pk))
    assert permitted.url == f"/admin/auth/user/{secret.pk}/change/"
    page = staff("bob", "view_jobqueueentry").get(url("record", entry.pk)).text
    assert "secret-name" not in page and "/auth/user/" not in page
    assert "Has defaults of its own." in page and "console.py:" in page


def test_banners_name_what_stops_the_queue(boss, settings):
    assert "manage.py run_jobqueue" in boss.get(url("changelist")).text
    JobQueueRunner.objects.create(host="web1", process="1", workers=2, heartbeat=db.DatabaseClock())
    assert boss.get(url("changelist")).context["console"].banners == []
    JobQueueState.change(paused=True, environment="production")
    settings.JOBQUEUE = {"ENVIRONMENT": "staging"}
    page = boss.get(url("overview")).text
    assert "manage.py jobqueue resume" in page and "jobqueue adopt" in page


def test_times_show_in_the_projects_choice_of_zone_or_else_the_browsers(boss):
    enqueue(noop, earliest_start=datetime(2040, 1, 2, 8, tzinfo=UTC))
    for cookie, shown in (("Asia%2FTokyo", "17:00 JST"), ("../nonsense", "08:00 UTC")):
        boss.cookies["jobqueue_zone"] = cookie
        assert shown in boss.get(url("changelist")).text
    boss.cookies["jobqueue_zone"] = "Asia%2FTokyo"
    with timezone.override("America/New_York"):
        assert "03:00 EST" in boss.get(url("changelist")).text


def test_the_overview_counts_groups_and_looks_ahead(boss, monkeypatch, time_machine):
    now = timezone.now().replace(minute=30) - timedelta(hours=1)
    time_machine.move_to(now, tick=False)
    hourly = enqueue(noop, recurring=True, minutes_between_runs=60)
    enqueue(noop, earliest_start=now + timedelta(hours=25))
    for error in ("Invoice 1001 is locked", "Invoice 1002 is locked", "Disk full", ""):
        add_run(hourly, error, due_at=now - timedelta(seconds=63))
    add_run(hourly, "Stopped", cause="stopped", ago=timedelta(hours=2))
    add_run(hourly, "Last week", ago=timedelta(days=3))
    context = boss.get(url("overview")).context
    assert (context["chart"]["runs"], context["chart"]["failures"], context["chart"]["estimated"]) == (
        5,
        3,
        False,
    )
    assert [len(group.ids) for group in context["failures"].groups] == [2, 1]
    assert context["delay"].typical == timedelta(seconds=3)
    assert [(row["entry"], len(row["ticks"])) for row in context["upcoming"]["rows"]] == [(hourly, 25)]
    assert boss.get(url("overview") + "?period=week").context["chart"]["failures"] == 4
    monkeypatch.setattr(statistics, "MOST_PER_BUCKET", 1)
    assert boss.get(url("overview")).context["chart"]["estimated"]


def test_marking_as_read_leaves_other_peoples_notifications_new(boss, make_user):
    mine, theirs = (
        JobQueueNotification.objects.create(kind="late", subject="Late", user=user)
        for user in (boss.user, make_user("ann"))
    )
    data = {"action": "mark_as_read", "_selected_action": [mine.pk, theirs.pk]}
    boss.post(url("changelist", model="notification"), data)
    assert list(JobQueueNotification.objects.filter(read_at=None)) == [theirs]


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.004, "4 ms"), (0.9999, "1 s"), (1.26, "1.3 s"), (59.7, "1 min"), (3725, "1 h 2 min"), (86700, "1 d")],
)
def test_a_duration_names_its_unit(seconds, words):
    assert span(timedelta(seconds=seconds)) == words


@pytest.mark.parametrize("permissions", [OPERATOR, ["view_jobqueueentry"]], ids=["operator", "viewer"])
def test_the_overview_links_to_upcoming_entries_in_the_order_of_their_next_run(staff, permissions):
    now = timezone.now()
    entries = [enqueue(noop, earliest_start=now + timedelta(minutes=10 + ahead)) for ahead in range(13)]
    client = staff("ann", *permissions)
    link = re.search(r'href="([^"]+)">All 13 entries', client.get(url("overview")).text)[1]
    assert listed(client.get(unescape(link))) == entries


@pytest.mark.parametrize(
    ("status", "words"), [("ready", "attempt 3 of 4, retrying"), ("in_process", "attempt 4 of 4")]
)
def test_a_lowered_maximum_never_shows_an_attempt_beyond_it(boss, status, words):
    put(enqueue(noop, max_attempts=2), status=status, attempts=3)
    assert words in boss.get(url("changelist")).text
