from datetime import timedelta
from itertools import product

import pytest
from django.db import connection
from django.db.models import ProtectedError, signals
from django.test.utils import CaptureQueriesContext

from django_jobqueue.models import (
    JobQueueCategory,
    JobQueueEntry,
    JobQueueEvent,
    JobQueueLogEntry,
    JobQueueNotification,
    JobQueueReport,
    JobQueueState,
)
from django_jobqueue.monitoring import retention
from tests.support.rows import ago, make_entry, make_notification, make_report, make_run

pytestmark = pytest.mark.django_db

MODELS = (JobQueueEntry, JobQueueLogEntry, JobQueueNotification, JobQueueReport)


def finished(days, **fields):
    return make_entry(status="finished", finished_at=ago(days=days), **fields)


def history(days, **fields):
    """A finished entry with its run, notification and report."""
    entry, at = finished(days, **fields), ago(days=days)
    run = make_run(entry, at)
    return {
        entry,
        run,
        make_notification(entry=entry, log_entry=run, created_at=at),
        make_report(log_entry=run, created_at=at),
    }


def everything():
    return {row for model in MODELS for row in model.objects.all()}


def test_old_rows_go_with_their_files(jobqueue, django_capture_on_commit_callbacks):
    old, young = history(91), history(89)
    counts = dict.fromkeys(["entries", "log_entries", "notifications", "reports"], 1) | {
        "events": 0,
        "batches": 0,
    }
    assert jobqueue("prune", "--dry-run", "--json").json == {**counts, "dry_run": True}
    assert everything() == old | young
    with django_capture_on_commit_callbacks(execute=True):
        assert jobqueue("prune", "--json").json == {**counts, "dry_run": False}
    assert everything() == young
    for report in (row for row in old | young if isinstance(row, JobQueueReport)):
        assert report.file.storage.exists(report.file.name) == (report in young)
    assert "entries: 1" in jobqueue("prune", "--days", 0).text


@pytest.mark.parametrize("keep_days", [90, None])
def test_a_category_overrides_the_setting_both_ways(settings, keep_days):
    settings.JOBQUEUE = {"KEEP_DAYS": keep_days}
    for code, days in (("SHORT", 0), ("LONG", 365), ("USUAL", None)):
        JobQueueCategory.objects.create(code=code, keep_days=days)
    history(1, category="SHORT"), history(366, category="LONG")
    kept = history(100, category="LONG") | history(1)
    by_setting = history(100, category="USUAL") | history(100)
    retention.prune()
    assert everything() == kept | (set() if keep_days else by_setting)


def test_what_is_never_pruned():
    long_ago = ago(days=400)
    failed, waiting, busy = make_entry(status="error", created_at=long_ago), make_entry(), finished(400)
    waiting.run_after.add(needed := finished(400))
    superseded = make_run(failed, long_ago, cause="exception")
    make_run(failed, long_ago, cause="exception"), make_run(failed, long_ago, trigger="run_once")
    make_run(busy, long_ago, status="in_process")
    make_run(at=long_ago, ended_at=ago(days=1))
    finished(400, key="declared")
    finished(400, recurring=True, cron="0 6 * * *", expired=True)
    finished(400, unique_key="held", unique_for=timedelta(days=401))
    lapsed = finished(400, unique_key="lapsed", unique_for=timedelta(days=399))
    report = make_report(log_entry=make_run(at=long_ago), created_at=long_ago)
    make_notification(report=report, log_entry=report.log_entry, created_at=long_ago, deliver_at=ago())
    before = everything()
    retention.prune()
    assert before - everything() == {superseded, lapsed}
    JobQueueEntry.objects.filter(pk=waiting.pk).update(status="finished", finished_at=ago())
    retention.prune()
    assert needed not in everything()


def test_batches_pass_rows_that_stay_or_are_protected(monkeypatch):
    monkeypatch.setattr(retention, "PORTION", 10)
    monkeypatch.setattr(retention.sqlite, "PAUSE_SECONDS", 0)
    same = {"status": "finished", "finished_at": ago(days=100)}
    kept = {make_entry(unique_key=str(n), unique_for=timedelta(days=200), **same) for n in range(3)}
    entries = [make_entry(**same) for _ in range(5)]

    def protect(instance, **kwargs):
        if instance == entries[1]:
            raise ProtectedError("The project still needs it.", set())

    signals.pre_delete.connect(protect, JobQueueEntry)
    try:
        assert retention.prune(seconds=-1)["entries"] == 0
        assert retention.prune()["entries"] == 4
    finally:
        signals.pre_delete.disconnect(protect, JobQueueEntry)
    assert everything() == {*kept, entries[1]}


def test_an_entry_that_is_restarted_meanwhile_stays(monkeypatch):
    entry, delete = finished(100), retention._delete
    monkeypatch.setattr(retention, "_delete", lambda *batch: entry.set_status_to_ready() or delete(*batch))
    retention.prune()
    assert (entry.status, everything()) == ("ready", {entry})


def test_with_nothing_to_do_it_only_reads(django_assert_num_queries):
    history(1)
    with django_assert_num_queries(7):
        retention.prune()


def test_another_environments_database_is_left_alone(jobqueue):
    old = history(100)
    JobQueueState.change(environment="production")
    assert (jobqueue("prune").code, everything()) == (4, old)


def test_a_dispatcher_prunes_when_it_starts(burst):
    history(100)
    burst()
    assert everything() == set()


def test_a_report_that_is_still_being_stored_stays():
    unfinished = make_report(log_entry=make_run(make_entry(), status="in_process"), created_at=ago(hours=1))
    make_report(created_at=ago(hours=1))
    assert retention.prune(days=0)["reports"] == 1
    assert JobQueueReport.objects.get() == unfinished


@pytest.mark.parametrize("keep_days", [90, None])
def test_wake_and_skip_events_go_and_the_audit_trail_stays(settings, keep_days):
    settings.JOBQUEUE = {"KEEP_DAYS": keep_days}
    for code, days in (("SHORT", 5), ("LONG", 365), ("USUAL", None)):
        JobQueueCategory.objects.create(code=code, keep_days=days)
    kept = set()
    for category, limit in (("SHORT", 5), ("LONG", 365), ("USUAL", keep_days), (None, keep_days)):
        entry = make_entry(category=category)
        for days, action in product((1, 400, 10, 100), JobQueueEvent.Action):
            event = entry.events.create(action=action, created_at=ago(days=days))
            if action not in ("wake", "skip") or limit is None or days < limit:
                kept.add(event)
    old = JobQueueEvent.objects.count() - len(kept)
    assert retention.prune(dry_run=True)["events"] == retention.prune()["events"] == old
    assert set(JobQueueEvent.objects.all()) == kept


def test_one_search_for_old_events_serves_many_batches(monkeypatch, make_user):
    monkeypatch.setattr(retention, "PORTION", 10)
    monkeypatch.setattr(retention, "_EVENTS_PER_SEARCH", 20)
    monkeypatch.setattr(retention.sqlite, "PAUSE_SECONDS", 0)
    entry = make_entry(status="in_process")
    hook = make_user("hook", "operate_jobqueueentry")
    for _ in range(45):
        entry.wake(hook)
    entry.events.update(created_at=ago(days=91))
    assert retention.prune(dry_run=True)["events"] == 45
    with CaptureQueriesContext(connection) as queries:
        assert retention.prune()["events"] == 45
    assert sum("jobqueueevent" in each["sql"] and "LIMIT 20" in each["sql"] for each in queries) == 3


def test_one_offs_that_failed_long_ago_go_only_if_asked(settings):
    def failed(days, **fields):
        entry = make_entry(status="error", created_at=ago(days=50), **fields)
        make_run(entry, ago(days=days), cause="exception")
        return entry

    failed(40)
    needed = failed(40)
    dependent = make_entry()
    dependent.run_after.add(needed)
    kept = {needed, dependent, failed(20), failed(40, key="declared"), failed(40, held_key="held")}
    kept |= {failed(40, recurring=True, minutes_between_runs=5), failed(40, expiration=ago(days=1))}
    assert retention.prune()["entries"] == 0
    settings.JOBQUEUE = {"KEEP_DAYS": None, "KEEP_FAILED_DAYS": 30}
    assert retention.prune(dry_run=True)["entries"] == retention.prune()["entries"] == 1
    assert set(JobQueueEntry.objects.all()) == kept
