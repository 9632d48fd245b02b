from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models.signals import post_save
from django.utils import timezone

from django_jobqueue import InvalidTransition, clock, declarations, enqueue, schedule
from django_jobqueue.declarations.syncing import sync
from django_jobqueue.lifecycle import adoption, claim, lanes
from django_jobqueue.models import JobQueueEntry, JobQueueNotification, JobQueueState
from django_jobqueue.testing import run_due
from tests.support import evidence
from tests.support.testapp.objects.basic import always_fails, gated, noop
from tests.support.waiting import wait_for, wait_for_status

MIDDLEWARE = [
    f"tests.support.testapp.objects.adoption.{name}" for name in ("outer_middleware", "InnerMiddleware")
]
OPS = {"ALERT_EMAILS": ["ops@example.com"]}


def test_pause_holds_back_a_busy_worker_and_changes_no_entry(runner, jobqueue_json):
    first, second = enqueue(gated, priority=1), enqueue(noop)
    runner("--workers", 1)
    wait_for(lambda: evidence.notes("started"))
    before = JobQueueEntry.objects.values().get(pk=second.pk)
    assert jobqueue_json("pause") == {"paused": True, "changed": True}
    assert jobqueue_json("pause") == {"paused": True, "changed": False}
    evidence.open_gate()
    wait_for_status(first, "finished")
    assert runner("--burst").wait() == 0
    assert JobQueueEntry.objects.values().get(pk=second.pk) == before
    assert "paused" in second.why_not_starting()
    assert jobqueue_json("resume")["changed"]
    wait_for_status(second, "finished")
    assert JobQueueState.current().resumed_at <= second.last_run.started_at


def test_a_long_pause_fails_nothing_and_alerts_nobody(jobqueue_json, settings, mailoutbox):
    settings.JOBQUEUE = OPS
    enqueue(noop)
    jobqueue_json("pause")
    assert run_due(advance=timedelta(hours=2)) == []
    jobqueue_json("resume")
    assert (len(run_due()), mailoutbox) == (1, [])


def test_a_restored_database_does_nothing_until_it_is_adopted(burst, jobqueue_json, settings):
    settings.JOBQUEUE = OPS | {"ENVIRONMENT": "production"}
    JobQueueState.remember_environment()
    failed, done = enqueue(always_fails), enqueue(noop)
    run_due()
    JobQueueNotification.objects.update(deliver_at=timezone.now(), delivered_at=None)
    running = enqueue(noop)
    with transaction.atomic():
        claim.start_next(lanes.Claimant(), lanes.due_lanes(lanes.Claimant(), clock.now())[0])
    running.log_entries.update(lease_until=0)
    ready = enqueue(noop)
    before = [list(model.objects.order_by("pk").values()) for model in (JobQueueEntry, JobQueueNotification)]

    settings.JOBQUEUE = OPS | {"ENVIRONMENT": "staging"}
    assert "jobqueue adopt" in burst().output
    assert run_due() == []
    with pytest.raises(InvalidTransition, match="“production”"):
        ready.run_once()
    assert before == [list(m.objects.order_by("pk").values()) for m in (JobQueueEntry, JobQueueNotification)]

    assert jobqueue_json("adopt") == {
        "adopted": True,
        "environment": "staging",
        "previous_environment": "production",
        "held": 3,
        "dropped_notifications": 1,
    }
    statuses = dict(JobQueueEntry.objects.values_list("pk", "status"))
    assert statuses == {done.pk: "finished", **dict.fromkeys((failed.pk, running.pk, ready.pk), "on_hold")}
    assert (running.last_run.cause, JobQueueNotification.objects.count()) == ("stopped", 0)
    assert evidence.notes("saved", ready)[-1]["status"] == "on_hold"
    ready.set_status_to_ready()
    assert not jobqueue_json("adopt")["adopted"]
    assert [log.entry for log in run_due()] == [ready]


def test_a_project_without_a_name_is_another_environment_too(jobqueue_json):
    enqueue(noop)
    JobQueueState.change(environment="production")
    assert run_due() == []
    assert jobqueue_json("adopt")["environment"] == ""
    assert not JobQueueState.current().environment_mismatch()


def test_neither_receivers_nor_sync_undo_an_adoption(db, monkeypatch, request):
    def revive(instance, **kwargs):
        if instance.status == "on_hold":
            instance.set_status_to_ready()

    request.addfinalizer(declarations.declared.clear)
    monkeypatch.setattr(adoption, "_PORTION", 2)
    schedule("returns", noop)
    sync()
    declarations.declared.clear()
    sync()
    for _ in range(3):
        enqueue(noop)
    JobQueueState.change(environment="production")
    post_save.connect(revive, sender=JobQueueEntry)
    try:
        adoption.adopt()
    finally:
        post_save.disconnect(revive, sender=JobQueueEntry)
    schedule("returns", noop)
    sync()
    assert list(JobQueueEntry.objects.values_list("status", flat=True)) == ["on_hold"] * 4


def test_middleware_wraps_each_run_in_the_job_process(burst):
    evidence.open_gate()
    works, fails = enqueue(gated), enqueue(always_fails)
    vetoed = enqueue(gated, parameter_string="veto")
    burst(jobqueue={"MIDDLEWARE": MIDDLEWARE, "ENVIRONMENT": "first"})
    steps = evidence.notes("middleware", works)
    assert [step["step"] for step in steps] == ["outer", "inner", "outer done"]
    assert {step["pid"] for step in steps} == {evidence.notes("started", works)[0]["pid"]}
    assert evidence.notes("middleware", fails)[-1]["step"] == "outer saw RuntimeError"
    assert (vetoed.last_run.error_message, evidence.notes("started", vetoed)) == ("No such tenant.", [])
    assert JobQueueState.current().environment == "first"


def test_run_due_applies_middleware_and_delivers_alerts(db, settings, mailoutbox):
    settings.JOBQUEUE = OPS | {"MIDDLEWARE": MIDDLEWARE}
    entry = enqueue(always_fails)
    run_due()
    assert len(evidence.notes("middleware", entry)) == 3
    assert [mail.to for mail in mailoutbox] == [["ops@example.com"]]
