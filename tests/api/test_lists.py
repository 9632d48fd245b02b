from itertools import product

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueReport
from tests.support.rows import ago, make_entry, make_notification, make_report, make_run


def walk(api, url):
    rows = []
    while url:
        page = api.get(url).json()
        rows, url = rows + page["results"], page["next"]
    return [row["id"] for row in rows]


def test_entry_filters(api, root):
    JobQueueCategory.objects.create(code="POST")
    make_entry(description="plain")
    make_entry(
        70101, description="failed", status="error", category="POST", user=root, error_message="On fire"
    )
    make_entry(
        description="nightly",
        status="ready",
        recurring=True,
        cron="0 1 * * *",
        earliest_start="2040-01-01T12:00Z",
    )
    for query, expected in {
        "": "nightly failed plain",
        "status=ready&status=error": "nightly failed",
        "failed_for_good=true": "failed",
        "failed_for_good=false": "nightly plain",
        "category=POST": "failed",
        "object_id=070101&object_type=codeunit": "failed",
        f"user={root.pk}": "failed",
        "owner_name=root": "failed",
        "recurring=1": "nightly",
        "search=FIRE+always": "failed",
        "search=%25": "",
        "earliest_start_after=2040-01-01T13:00:00+01:00": "nightly",
        "earliest_start_before=2040-01-01T12:00:00Z": "",
        "ordering=description": "failed nightly plain",
    }.items():
        assert [row["description"] for row in api.results(f"entries/?{query}")] == expected.split(), query


def test_log_filters(api):
    entry = make_entry()
    old = make_run(entry, ago(days=3), cause="timeout", category_code="POST").pk
    fine, running = make_run(trigger="run_now").pk, make_run(entry, status="in_process").pk
    for query, expected in {
        f"entry={entry.pk}": [running, old],
        "status=in_process": [running],
        "status=in_process&status=success": [running, fine],
        "cause=timeout": [old],
        "category=POST": [old],
        "trigger=run_now": [fine],
        f"started_at_before={ago(days=1).date()}": [old],
    }.items():
        assert walk(api, f"logs/?page_size=1&{query}") == expected, query


@pytest.mark.parametrize(
    "ordering", ["priority", "finished_at", "-finished_at", "-priority,finished_at", "-id"]
)
def test_pages_miss_and_repeat_nothing_despite_ties_and_empty_values(api, ordering):
    for priority, finished_at, _ in product([0, 1], [None, ago(days=1), ago(days=2)], range(2)):
        make_entry(priority=priority, finished_at=finished_at)
    whole = walk(api, f"entries/?ordering={ordering}")
    assert len(whole) == 12
    assert walk(api, f"entries/?ordering={ordering}&page_size=3") == whole


def test_new_runs_do_not_shift_the_next_page(api):
    keys = [make_run().pk for _ in range(3)]
    page = api.get("logs/?page_size=2").json()
    make_run()
    assert walk(api, page["next"]) == keys[:1]


def test_queries_do_not_grow_with_the_page_and_count_nothing(api, root):
    first = make_entry()
    for number in range(4):
        category = JobQueueCategory.objects.create(code=f"C{number}")
        entry = make_entry(
            category=category, calendar=JobQueueCalendar.objects.create(code=f"C{number}"), user=root
        )
        entry.run_after.add(first)
        make_report(log_entry=(run := make_run(entry)), user=root)
        make_notification(entry=entry, log_entry=run, user=root)
    for name in ("entries", "logs", "categories", "calendars", "notifications", "reports"):
        counts = []
        for size in (1, 4):
            with CaptureQueriesContext(connection) as queries:
                assert len(api.results(f"{name}/?page_size={size}")) == size
            counts.append(len(queries))
            assert not any("COUNT(" in query["sql"] for query in queries)
        assert counts[0] == counts[1] <= 5, name


def test_categories(api):
    assert api.post("categories/", {"code": "A/R.1", "max_concurrency": 1}).status_code == 201
    assert list(api.post("categories/", {"code": "A/R.1"}).json()) == ["code"]
    url = "categories/A/R.1/"
    assert list(api.patch(url, {"code": "B", "max_concurrency": 0}).json()) == ["code", "max_concurrency"]
    shown = api.patch(url, {"code": "A/R.1", "on_hold": True}).json()
    assert (shown["on_hold"], shown["max_concurrency"]) == (True, 1)
    entry = make_entry(category="A/R.1")
    assert api.delete(url).status_code == 409
    entry.delete()
    assert api.delete(url).status_code == 204


def test_a_calendar_edit_moves_its_entries(api):
    assert list(api.post("calendars/", {"code": "BY", "country": "DE", "region": "XX"}).json()) == ["region"]
    assert api.post("calendars/", {"code": "BY", "country": "de", "region": "BY"}).json()["weekend_days"] == [
        6,
        7,
    ]
    entry = make_entry(
        calendar="BY", recurring=True, starting_time="06:00", earliest_start="2041-01-01T00:00Z"
    )
    assert api.post(f"entries/{entry.pk}/set-ready/").json()["earliest_start"] == "2041-01-02T06:00:00Z"
    assert api.patch("calendars/BY/", {"closed_days": ["2041-01-02"]}).json()["closed_days"] == ["2041-01-02"]
    assert api.get(f"entries/{entry.pk}/").json()["earliest_start"] == "2041-01-03T06:00:00Z"


def test_objects_describe_their_request_page(api):
    shown = api.get("objects/codeunit/api.dunning/").json()
    assert shown in api.results("objects/")
    assert (shown["documentation"], shown["defaults"]) == ("Sends dunning letters.", {"max_attempts": 3})
    level, due, clerk = shown["request_page"]
    assert (level["initial"], level["choices"][1]) == (1, {"value": 2, "label": "Final"})
    assert (due["label"], due["type"], due["required"]) == ("Due before", "DateField", True)
    assert (clerk["model"], clerk["choices"]) == ("auth.user", None)
    assert api.get("objects/command/check/").json()["request_page"] is None


def test_the_inboxes(make_user, client_of):
    client = client_of(ann := make_user("ann"))
    make_report(user=ann), make_report(), make_notification(user=ann), make_notification()
    (report,) = client.results("reports/?unread=true")
    download = client.get(report["download"], HTTP_ACCEPT="text/csv")
    assert (b"".join(download.streaming_content), download["Content-Type"]) == (b"a,b\n", "text/csv")
    (notification,) = client.results("notifications/?unread=true")
    assert client.post(f"notifications/{notification['id']}/mark-read/").json()["read_at"]
    assert client.results("reports/?unread=true") == client.results("notifications/?unread=true") == []
    JobQueueReport.objects.get(user=ann).file.delete(save=False)
    assert client.get(report["download"]).status_code == 404
