"""Settings, system checks, constraints, fixtures and naive times."""

import json
from datetime import datetime, time, timedelta
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.db import IntegrityError, transaction

from django_jobqueue import checks, codeunit, registry
from django_jobqueue.conf import setting
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support.driver import START, at, fail, fresh, logged, next_start, state


def problems():
    return " ".join(f"{error.id} {error.msg} {error.hint}" for error in checks.check_set_up())


def test_the_setting_is_optional(settings):
    del settings.JOBQUEUE
    assert problems() == ""
    keys = ("POLL_SECONDS", "LEASE_SECONDS", "SHUTDOWN_GRACE_SECONDS", "KEEP_DAYS", "LATE_AFTER_SECONDS")
    assert [setting(key) for key in keys] == [1, 60, 25, 90, 900]
    assert 2 <= setting("WORKERS") <= 8


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "E001"),
        ({"WORKER": 2}, "Did you mean 'WORKERS'"),
        ({"WORKERS": "2"}, "['WORKERS']"),
        ({"WORKERS": True}, "['WORKERS']"),
        ({"LEASE_SECONDS": 2}, "from 3"),
        ({"RECEIVER_TIMEOUT_SECONDS": 0}, "above 0"),
        ({"POLL_SECONDS": float("nan")}, "['POLL_SECONDS']"),
        ({"KEEP_DAYS": -1}, "['KEEP_DAYS']"),
        ({"COMMANDS": "check"}, "['COMMANDS']"),
        ({"COMMANDS": ["chekc"]}, "'chekc', which is not"),
        ({"ALERT_EMAILS": ["nobody"]}, "['ALERT_EMAILS']"),
        ({"ALERT_ROUTES": ["FINANCE"]}, "['ALERT_ROUTES'] must be a dict"),
        ({"ALERT_ROUTES": {None: {}}}, "code of a category"),
        ({"ALERT_ROUTES": {"X" * 51: {}}}, "code of a category"),
        ({"ALERT_ROUTES": {"FINANCE": ["cfo@example.com"]}}, "['FINANCE'] must be a dict"),
        ({"ALERT_ROUTES": {"FINANCE": {"email": ["cfo@example.com"]}}}, "than 'emails' and 'urls'"),
        ({"ALERT_ROUTES": {"FINANCE": {"emails": "cfo@example.com"}}}, "['FINANCE']['emails']"),
        ({"ALERT_ROUTES": {"FINANCE": {"urls": ["slack"]}}}, "['FINANCE']['urls']"),
        ({"MIDDLEWARE": ["no.such"]}, "cannot be imported"),
    ],
)
def test_a_wrong_setting_is_named(settings, value, message):
    settings.JOBQUEUE = value
    assert message in problems()


def test_a_wrong_secret_is_not_shown(settings):
    settings.JOBQUEUE = {"ALERT_URLS": "slack://hunter2", "MONITOR_TOKEN": b"hunter2"}
    assert "ALERT_URLS" in problems() and "hunter2" not in problems()


@pytest.mark.parametrize(
    "routes",
    [
        ["x://hunter2"],
        {"x://hunter2": {}},
        {"A": "x://hunter2"},
        {"A": {"x://hunter2": []}},
        {"A": {"urls": "x://hunter2"}},
    ],
)
def test_a_url_in_a_wrong_route_is_not_shown(settings, routes):
    settings.JOBQUEUE = {"ALERT_ROUTES": routes}
    assert "ALERT_ROUTES" in problems() and "hunter2" not in problems()


def test_sound_routes_pass(settings):
    settings.JOBQUEUE = {"ALERT_ROUTES": {"A": {}, "B": {"emails": ["b@example.com"], "urls": ("x://y",)}}}
    assert problems() == ""


def test_users_must_share_the_database(settings):
    class Router:
        def db_for_write(self, model, **hints):
            return "accounts" if model._meta.app_label == "auth" else None

    settings.DATABASE_ROUTERS = [Router()]
    assert "auth.User is routed to 'accounts'" in problems()


@pytest.mark.parametrize("defaults", [{"max_attemps": 2}, {"job_timeout": 60}, {"status": "ready"}])
def test_wrong_defaults_are_named(monkeypatch, defaults):
    monkeypatch.setattr(registry, "_objects", {})
    codeunit(1, defaults=defaults)(fail)
    assert f"The defaults of codeunit 1 are wrong: {next(iter(defaults))}" in problems()


@pytest.mark.parametrize(
    "values",
    [
        {"status": "paused"},
        {"priority": 101},
        {"earliest_start": None},
        {"expired": True},
        {"hold_requested": True},
    ],
)
def test_the_database_refuses_an_impossible_entry(queue, values):
    queue.add()
    with pytest.raises(IntegrityError), transaction.atomic():
        JobQueueEntry.objects.update(**values)


def test_the_database_refuses_impossible_runs(queue):
    entry, _run = queue.add(), queue.claim()
    logs = JobQueueLogEntry.objects
    for write in (
        lambda: logs.create(entry=entry, open_for=entry.pk),
        lambda: logs.update(status="success"),
        lambda: logs.update(ended_at=START),
        lambda: logs.update(cause="crash"),
        lambda: JobQueueCategory.objects.bulk_create([JobQueueCategory(code="A", max_concurrency=0)]),
    ):
        with pytest.raises(IntegrityError), transaction.atomic():
            write()


def test_a_dump_loads_as_it_is_and_alerts_nobody(queue, saves, tmp_path):
    failed = queue.add(unique_key="a", parameters={"a": 1})
    queue.run(fail)
    queue.add(recurring=True, starting_time=time(12), run_after=[failed], unique_key="b")
    rows, file = list(JobQueueEntry.objects.order_by("pk").values()), tmp_path / "dump.json"
    call_command("dumpdata", "django_jobqueue.jobqueueentry", output=file, verbosity=0)
    JobQueueEntry.objects.all().delete()
    saves.clear()
    call_command("loaddata", file, verbosity=0)
    assert list(JobQueueEntry.objects.order_by("pk").values()) == rows
    assert [save.is_final_failure() for save in saves] == [False, False]
    assert failed.dependents.count() == 1


def test_a_fixture_needs_only_the_public_fields(queue, tmp_path):
    rows = [
        {"status": "ready"},
        {"status": "ready", "recurring": True, "starting_time": "12:00"},
        {"earliest_start": "2027-03-01T00:00Z"},
    ]
    ids, file = [uuid4() for _ in rows], tmp_path / "entries.json"
    model = "django_jobqueue.jobqueueentry"
    objects = [
        {"model": model, "pk": str(pk), "fields": {"object_id": "noop", **row}}
        for pk, row in zip(ids, rows, strict=True)
    ]
    file.write_text(json.dumps(objects))
    call_command("loaddata", file, verbosity=0)
    now, noon, march = (JobQueueEntry.objects.get(pk=pk) for pk in ids)
    march.set_status_to_ready()
    assert queue.drain() == [now]
    assert (noon.earliest_start, march.earliest_start) == (at("01-04 12:00"), at("03-01 00:00"))
    assert march.description == "Do nothing"


class TestWithoutTimeZoneSupport:
    @pytest.fixture(autouse=True)
    def _naive(self, queue, settings):
        settings.USE_TZ, settings.TIME_ZONE = False, "Europe/Berlin"

    def test_a_whole_cycle(self, queue):
        entry = queue.add(recurring=True, starting_time=time(11), max_attempts=2, rerun_delay=60)
        assert entry.upcoming_runs(1, datetime(2027, 1, 4, 12)) == [datetime(2027, 1, 5, 11)]
        assert "11:00:00" in entry.why_not_starting()
        queue.go_to("01-04 10:00")
        queue.run(fail)
        queue.wait(minutes=1)
        queue.run(fail)
        assert (state(entry), next_start(entry)) == (("error", 2), datetime(2027, 1, 5, 11))
        entry.restart()
        queue.run()
        assert logged(entry, "scheduled_for") == [datetime(2027, 1, 4, 11)] * 3

    def test_aware_input_is_converted(self, queue):
        entry = queue.add(earliest_start=at("01-04 12:00"), expiration=datetime(2027, 1, 4, 14))
        assert fresh(entry).earliest_start == datetime(2027, 1, 4, 13)

    def test_the_repeated_hour_starts_nothing_early(self, queue):
        queue.go_to("10-31 00:00")
        entry = queue.add(recurring=True, minutes_between_runs=30)
        counts = []
        for _ in range(6):
            counts.append(len(queue.drain()))
            queue.wait(minutes=30)
        assert counts == [1, 1, 0, 0, 1, 1]
        assert next_start(entry) - entry.last_run.scheduled_for == timedelta(minutes=30)
