"""Every route and method, as everyone, in a project whose DRF default is AllowAny."""

import pytest
from django.db import transaction
from django.urls import reverse

from django_jobqueue.models import JobQueueCalendar, JobQueueCategory
from django_jobqueue.urls import urlpatterns
from tests.support.batches import make_batch
from tests.support.rows import make_entry, make_notification, make_report, make_run

VIEWS = [
    f"view_jobqueue{name}" for name in ("entry", "logentry", "category", "calendar", "notification", "batch")
]
READERS = {"viewer", "operator"}
EVERYONE = {*READERS, "owner", "stranger"}
OPERATIONS = ("set-ready", "set-on-hold", "restart", "run-once", "run-now", "stop", "wake", "cancel")

#: Who gets through, besides the superuser.
ALLOWED = {
    **{(name, "get"): EVERYONE for name in ("root", "schema", "notification-list", "report-list")},
    **{(f"entry-{name}", "get"): {*READERS, "owner"} for name in ("list", "detail", "upcoming-runs")},
    **{(f"log-{name}", "get"): {*READERS, "owner"} for name in ("list", "detail")},
    **{(f"batch-{name}", "get"): {*READERS, "owner"} for name in ("list", "detail")},
    **{(f"batch-{name}", "post"): {"operator"} for name in ("restart-failed", "cancel")},
    **{(f"entry-{name}", "post"): {"operator"} for name in OPERATIONS},
    **{
        (name, "get"): READERS
        for name in ("health", "metrics", "object-list", "object-detail", "entry-events", "entry-error")
    },
    **{
        (f"{what}-{name}", "get"): READERS for what in ("category", "calendar") for name in ("list", "detail")
    },
    **{(f"{what}-list", "post"): set() for what in ("entry", "category", "calendar")},
    **{
        (f"{what}-detail", verb): set()
        for what in ("entry", "category", "calendar")
        for verb in ("patch", "delete")
    },
    **{
        (f"entry-{name}-many", "post"): {"operator"}
        for name in ("set-ready", "set-on-hold", "restart", "cancel")
    },
    ("entry-preview", "post"): READERS,
    ("entry-reset", "post"): set(),
    ("notification-detail", "get"): {*READERS, "owner"},
    ("notification-mark-read", "post"): {"owner"},
    ("report-detail", "get"): {"owner"},
    ("report-detail", "delete"): {"owner"},
    ("report-download", "get"): {"owner"},
}


@pytest.fixture
def people(make_user, root):
    return {
        "anonymous": None,
        "token": None,
        "inactive": make_user("inactive", is_superuser=True, is_active=False),
        "stranger": make_user("stranger"),
        "owner": make_user("owner"),
        "viewer": make_user("viewer", *VIEWS),
        "operator": make_user("operator", *VIEWS, "operate_jobqueueentry"),
        "superuser": root,
    }


def test_every_route_and_method_as_everyone(people, client_of, settings):
    settings.JOBQUEUE = {"MONITOR_TOKEN": "sesame"}
    owner = people["owner"]
    entry = make_entry(user=owner)
    keys = {
        "entry": {"pk": entry.pk},
        "batch": {"pk": make_batch(1, user=owner).pk},
        "log": {"pk": make_run(entry).pk},
        "notification": {"pk": make_notification(user=owner).pk},
        "report": {"pk": make_report(user=owner).pk},
        "category": {"code": JobQueueCategory.objects.create(code="POST").pk},
        "calendar": {"code": JobQueueCalendar.objects.create(code="HQ").pk},
        "object": {"object_type": "codeunit", "object_id": "noop"},
    }
    walked, wrong = set(), []
    for role, user in people.items():
        client = client_of(user)
        if role == "token":
            client.credentials(HTTP_AUTHORIZATION="Bearer sesame")
        for route in urlpatterns:
            arguments = keys[route.name.partition("-")[0]] if route.pattern.converters else {}
            url = reverse(f"django_jobqueue:{route.name}", kwargs=arguments)
            for method in ("get", "post", "put", "patch", "delete"):
                with transaction.atomic():
                    status = getattr(client, method)(url).status_code
                    transaction.set_rollback(True)
                if method not in route.callback.actions:
                    right = status in (401, 403, 405)
                else:
                    walked.add((route.name, method))
                    allowed = (
                        role in ALLOWED[route.name, method]
                        or (role == "superuser" and route.name != "notification-mark-read")
                        or (role == "token" and route.name in ("health", "metrics"))
                    )
                    passes = (200, 204, 400, 409, 503) if route.name == "health" else (200, 204, 400, 409)
                    right = status in (passes if allowed else (401, 403, 404))
                if not right:
                    wrong.append((role, method, route.name, status))
    assert wrong == []
    assert walked == set(ALLOWED)


def test_an_owner_follows_only_their_own_without_traces(make_user, client_of):
    ann, bob = make_user("ann"), make_user("bob")
    own, other = make_entry(user=ann), make_entry(user=bob)
    run = make_run(
        own, status="in_process", progress_done=2, progress_total=5, output="SECRET", call_stack="SECRET"
    )
    foreign = make_run(other)
    client = client_of(ann)
    (shown,) = client.results("entries/")
    assert (shown["id"], shown["is_running"], shown["last_run"]["progress_done"]) == (str(own.pk), True, 2)
    assert [row["id"] for row in client.results("logs/")] == [run.pk]
    for path in ("entries/", f"entries/{own.pk}/", "logs/", f"logs/{run.pk}/"):
        assert b"SECRET" not in client.get(path).content
    assert client.results("logs/?search=SECRET") == client.results(f"logs/?user={bob.pk}") == []
    assert (
        client.get(f"entries/{other.pk}/").status_code == client.get(f"logs/{foreign.pk}/").status_code == 404
    )


def test_an_owner_does_not_see_the_result_of_someone_elses_run_once(make_user, client_of, root):
    entry = make_entry(user=make_user("ann"))
    make_run(entry, user=root, trigger="run_once", result="payroll")
    assert client_of(entry.user).get(f"entries/{entry.pk}/").json()["last_run"] is None


def test_viewing_entries_shows_their_error_but_not_the_log(make_user, client_of):
    entry = make_entry(status="error", error_message="On fire")
    make_run(entry, cause="exception", call_stack="line 7"), make_run(entry, trigger="run_once")
    client = client_of(make_user("ann", "view_jobqueueentry"))
    assert client.get(f"entries/{entry.pk}/error/").json() == {
        "error_message": "On fire",
        "call_stack": "line 7",
    }
    assert client.get("logs/").status_code == 403


def test_operating_does_not_show_the_entry(make_user, client_of):
    entry = make_entry(parameter_string="private")
    response = client_of(make_user("ann", "operate_jobqueueentry")).post(f"entries/{entry.pk}/set-ready/")
    assert response.json() == {"id": str(entry.pk), "status": "ready"}


def test_running_once_does_not_show_the_entrys_parameters(transactional_db, make_user, client_of):
    ann = make_user("ann", "operate_jobqueueentry")
    foreign, own = (make_entry(parameter_string="a", parameters={"b": 1}, user=user) for user in (None, ann))
    answer = client_of(ann).post(f"entries/{foreign.pk}/run-once/").json()
    assert (answer["status"], answer["parameter_string"], answer["parameters"]) == ("success", "", {})
    make_run(own, trigger="run_once", parameter_string="a")
    assert [run["parameter_string"] for run in client_of(ann).results("logs/")] == ["a", ""]


def test_whoever_changes_what_runs_becomes_the_owner(make_user, client_of, root):
    ann = make_user("ann", "add_jobqueueentry", "change_jobqueueentry")
    client, url = client_of(ann), f"entries/{make_entry(user=root).pk}/"
    assert client.patch(url, {"description": "Renamed", "user": root.pk}).json()["user"] == root.pk
    assert client.patch(url, {"user": None}).status_code == 403
    assert client.patch(url, {"parameter_string": "x"}).json()["user"] == ann.pk
    assert client.post("entries/", {"object_id": "noop", "user": root.pk}).status_code == 403
    assert client.post("entries/", {"object_id": "noop"}).json()["user"] == ann.pk


@pytest.mark.parametrize(
    ("token", "header"),
    [
        (None, "Bearer "),
        (None, "Bearer None"),
        ("sesame", "Bearer sesam"),
        ("sesame", "Token sesame"),
        ("s", "Bearer ü"),
    ],
)
def test_a_wrong_token_opens_nothing(db, client_of, settings, token, header):
    settings.JOBQUEUE = {"MONITOR_TOKEN": token}
    assert client_of(None).get("health/", HTTP_AUTHORIZATION=header).status_code == 403


def test_a_session_needs_its_csrf_token(root, api):
    client = type(api)(enforce_csrf_checks=True)
    client.force_login(root)
    assert client.get("entries/").status_code == 200
    assert client.post(f"entries/{make_entry().pk}/set-ready/").status_code == 403
