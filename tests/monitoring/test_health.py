import re

import pytest
from django.core import mail
from prometheus_client.parser import text_string_to_metric_families

from django_jobqueue import db
from django_jobqueue.models import JobQueueCategory, JobQueueRunner, JobQueueState
from django_jobqueue.monitoring import counts, health
from tests.support.commands import ROOT
from tests.support.rows import ago, make_entry, make_notification, make_run

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.api.urls")]


def make_runner(silent_seconds=0, **fields):
    heartbeat = db.DatabaseClock() - float(silent_seconds)
    return JobQueueRunner.objects.create(
        host="elsewhere", process="1:1:1", workers=2, heartbeat=heartbeat, **fields
    )


def codes(findings):
    return [finding.code for finding in findings]


@pytest.fixture
def scrape(client, settings):
    settings.JOBQUEUE = {"MONITOR_TOKEN": "sesame"}
    headers = {"Authorization": "Bearer sesame", "Accept": "text/plain"}
    return lambda path: client.get(f"/api/jobqueue/{path}", headers=headers)


def test_without_a_dispatcher_the_queue_is_unhealthy(jobqueue, scrape):
    make_runner(stopped_at=ago())
    assert (jobqueue("health").code, scrape("health/").status_code) == (1, 503)
    assert jobqueue("health", "--json").json == scrape("health/").json()
    assert (
        jobqueue("health", "--min-dispatchers", 0).code,
        scrape("health/?min_dispatchers=0").status_code,
    ) == (0, 200)
    make_runner()
    assert (jobqueue("health").code, scrape("health/").json()["status"]) == (0, "ok")


def test_a_dead_dispatcher_warns_for_an_hour():
    make_runner(), make_runner(60), make_runner(4000)
    report = health.check()
    assert (report.status, codes(report.warnings), len(report.dispatchers)) == (
        "warning",
        ["dead_dispatcher"],
        1,
    )


def test_the_oldest_overdue_entry_is_one_that_nobody_holds_back():
    make_runner()
    JobQueueCategory.objects.create(code="HELD", on_hold=True)
    JobQueueCategory.objects.create(code="OPEN")
    make_entry(status="ready", earliest_start=ago(days=9), category="HELD")
    make_entry(status="ready", earliest_start=ago(days=9)).run_after.add(
        make_entry(earliest_start=ago(days=9))
    )
    make_entry(status="ready", earliest_start=ago(days=-1))
    assert health.check().oldest_overdue is None
    make_entry(status="ready", earliest_start=ago(minutes=14), priority=5)
    assert health.check().status == "ok"
    late = make_entry(status="ready", earliest_start=ago(minutes=16), priority=-5, category="OPEN")
    report = health.check()
    assert (report.oldest_overdue.id, codes(report.problems)) == (late.pk, ["overdue"])
    assert 960 <= report.oldest_overdue.seconds < 1200
    assert health.check(health.Thresholds(max_overdue=3600)).healthy
    JobQueueState.change(paused=True)
    assert (health.check().healthy, codes(health.check().warnings)) == (True, ["paused", "overdue"])
    JobQueueState.change(paused=False)
    assert health.check().status == "ok"


def test_counts_warn_until_they_pass_their_threshold(jobqueue, make_user):
    make_runner()
    make_entry(status="error")
    (
        make_notification(deliver_at=ago(minutes=-5), delivery_error="Refused"),
        make_notification(deliver_at=ago(hours=1)),
    )
    make_notification(deliver_at=ago()), make_notification(deliver_at=ago(hours=-1)), make_notification()
    ann, bob, cy = make_user("ann"), make_user("bob"), make_user("cy")
    make_entry(user=ann), make_entry(user=ann, status="finished"), make_entry(user=bob), make_entry(user=cy)
    ann.delete()
    bob.is_active = False
    bob.save()
    shown = jobqueue("health", "--json").json
    assert (shown["status"], shown["failed_for_good"]) == ("warning", 1)
    assert (shown["undelivered_notifications"], shown["owner_gone"]) == (2, 2)
    for flag, count in (("--max-failed", 1), ("--max-undelivered", 2), ("--max-owner-gone", 2)):
        assert (jobqueue("health", flag, count).code, jobqueue("health", flag, count - 1).code) == (0, 1)


def test_a_count_that_was_cut_off_passes_any_threshold(monkeypatch):
    monkeypatch.setattr(counts, "MOST", 2)
    for _ in range(3):
        make_entry(status="error")
    report = health.check(health.Thresholds(min_dispatchers=0, max_failed=2))
    assert (report.failed_for_good, report.healthy) == (2, False)


def test_another_environments_database_is_unhealthy():
    make_runner()
    JobQueueState.change(environment="production")
    assert codes(health.check().problems) == ["environment"]


def test_notify_alerts_once_with_no_dispatcher(transactional_db, jobqueue, settings):
    settings.JOBQUEUE = {"ALERT_EMAILS": ["ops@example.com"]}
    late = ago(hours=1)
    make_entry(
        description="Rates", status="ready", earliest_start=late, scheduled_for=late, last_ready_state=late
    )
    assert (jobqueue("health").code, mail.outbox) == (1, [])
    assert [jobqueue("health", "--notify").code for _ in range(2)] == [1, 1]
    assert [(message.to, "Rates" in message.subject) for message in mail.outbox] == [
        (["ops@example.com"], True)
    ]


def samples(response):
    families = text_string_to_metric_families(response.content.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_have_the_same_series_whatever_is_stored(scrape):
    empty = samples(scrape("metrics/"))
    make_runner()
    make_run(make_entry(status="error"), cause="timeout"), make_run(), make_run(at=ago(hours=2))
    make_run(make_entry(status="in_process"), status="in_process")
    make_entry(status="ready", earliest_start=ago(minutes=1))
    full = samples(scrape("metrics/"))
    assert full.keys() == empty.keys()
    assert 60 <= full.pop(("jobqueue_oldest_overdue_seconds",)) < 300
    assert {" ".join(key).removeprefix("jobqueue_"): value for key, value in full.items() if value} == {
        "healthy": 1,
        "dispatchers": 1,
        "workers": 2,
        "failed_for_good": 1,
        "entries ready": 1,
        "entries in_process": 1,
        "entries error": 1,
        "runs_last_hour success": 1,
        "runs_last_hour timeout": 1,
    }
    page = (ROOT / "docs/how-to/monitor.md").read_text()
    section = page.split("\n## Metrics\n")[1].partition("\n## ")[0]
    documented = set(re.findall(r"\bjobqueue_[a-z_]+", section))
    assert documented == {name for name, *_ in empty}
