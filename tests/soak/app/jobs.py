import os
import signal
import time
from unittest import mock
from uuid import uuid4

import psutil
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from django_q.signals import post_spawn

from django_jobqueue import Snooze, StopRequested, codeunit
from django_jobqueue.lifecycle import blocking
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally
from tests.soak.app import sabotage
from tests.soak.app.models import LedgerLine, Verdict
from tests.soak.journal import note
from tests.soak.workload import (
    BUSY_RECEIVER,
    LINES_PER_POSTING,
    NO_RECEIVER,
    SNOOZE_MESSAGE,
    Plan,
    added_member,
    cycle_name,
)

#: A running job says this often that it is still there.
TICK_SECONDS = 0.05
RECEIVER = os.environ.get("SOAK_RECEIVER", BUSY_RECEIVER)

#: A job process inherits this from its worker.
_worker_pids = []

# The soak's queues on a key are too short for the real number.
mock.patch.object(blocking, "MANY", 3).start()

if os.environ.get("SOAK_WITHOUT_FENCING"):
    sabotage.remove_fencing()


@codeunit("work")
def work(job):
    plan, run = Plan(**job.parameters), uuid4().hex
    fails = job.attempt <= plan.failures
    cycle = _cycle(job.entry, job.scheduled_for)
    note("start", run=run, job=plan.name, cycle=cycle, attempt=job.attempt, runner=os.environ["SOAK_RUNNER"])
    if plan.snoozes and job.entry.snooze_message is None:
        note("snoozing", run=run)
        raise Snooze(SNOOZE_MESSAGE, after=0.2)
    if plan.adds and not job.state:
        _add_member(job, added_member(plan.adds))
    for number in range(LINES_PER_POSTING if plan.company else 0):
        LedgerLine.objects.create(job=plan.name, number=number)
    seconds = plan.seconds if job.attempt == 1 else min(plan.seconds, 0.1)
    until = time.monotonic() + (3600 if fails and plan.failure == "hang" else seconds)
    try:
        if plan.steps:
            _take_steps(job, plan, run, fails)
        while (left := until - time.monotonic()) > 0:
            note("tick", run=run)
            if plan.polite:
                job.check_stop()
            time.sleep(min(left, TICK_SECONDS))
    except StopRequested:
        note("left", run=run)
        raise
    if fails:
        _fail(plan, run)
    note("done", run=run)


def _add_member(job, plan):
    fields = {"description": plan.name, "max_attempts": plan.max_attempts, "rerun_delay": plan.rerun_delay}
    with transaction.atomic():
        job.batch.add([work.using(**fields, parameters=plan.as_parameters()).prepare()])
        job.checkpoint(True)


def _take_steps(job, plan, run, fails):
    if first := job.state or 0:
        note("resumed", job=plan.name)
    for number in range(first, plan.steps):
        with transaction.atomic():
            LedgerLine.objects.create(job=plan.name, number=number)
            job.checkpoint(number + 1)
            note("tick", run=run)
            if fails and number == plan.steps // 2:
                _fail(plan, run)
            # Time for a fault to come before the commit.
            time.sleep(0.01)
        job.check_stop()


def _fail(plan, run):
    note("fail", run=run)
    if plan.failure == "crash":
        # For a posting or a step, this is between its last write and its commit.
        os.kill(os.getpid(), signal.SIGKILL)
    if plan.failure == "kill worker":
        _kill_own_worker()
    raise RuntimeError("Failed as planned.")


@codeunit("post", atomic=True)
def post(job):
    work(job)


@codeunit("call back", defaults={"max_attempts": 20, "rerun_delay": 0})
def call_back(job):
    assert job.entry.description.startswith(f"{job.batch.description} ")


@receiver(post_spawn)
def remember_worker(**kwargs):
    _worker_pids.append(os.getpid())


def _kill_own_worker():
    """A kill from outside would rarely hit the few milliseconds in which it holds runs claimed ahead."""
    for ancestor in psutil.Process().parents():
        if ancestor.pid in _worker_pids:
            note("fault", fault="kill worker from its job")
            ancestor.kill()


def _cycle(entry, scheduled_for):
    return cycle_name(scheduled_for if entry.recurring else None)


def note_verdict(instance, **kwargs):
    before = instance.previous
    if before is None:
        return
    if instance.is_final_failure():
        verdict = "final failure"
    elif instance.status == "error" and before.status != "error":
        verdict = "failure"
    elif instance.succeeded_at != before.succeeded_at:
        verdict = "success"
    else:
        return
    facts = {
        "job": instance.description,
        "cycle": _cycle(instance, before.scheduled_for),
        "attempt": before.attempts + 1,
        "verdict": verdict,
        "runner": os.environ["SOAK_RUNNER"],
    }
    token = uuid4().hex if RECEIVER == BUSY_RECEIVER or verdict == "final failure" else None
    note("heard", token=token, **facts)
    if token:
        Verdict.objects.create(token=token)
        transaction.on_commit(lambda: note("committed", token=token))


def note_signal(entry, log_entry, **kwargs):
    note("signal", job=entry.description, cycle=_cycle(entry, log_entry.scheduled_for))


if RECEIVER != NO_RECEIVER:
    post_save.connect(note_verdict, sender=JobQueueEntry)
    job_failed_finally.connect(note_signal)
