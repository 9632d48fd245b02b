import os
import signal
import time
from uuid import uuid4

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from django_jobqueue import StopRequested, codeunit
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally
from tests.soak.app import sabotage
from tests.soak.app.models import LedgerLine, Verdict
from tests.soak.journal import note
from tests.soak.workload import LINES_PER_POSTING, Plan

#: A running job says this often that it is still there.
TICK_SECONDS = 0.05

if os.environ.get("SOAK_WITHOUT_FENCING"):
    sabotage.remove_fencing()


@codeunit("work")
def work(job):
    plan, run = Plan(**job.parameters), uuid4().hex
    fails = job.attempt <= plan.failures
    cycle = _cycle(job.entry, job.scheduled_for)
    note("start", run=run, job=plan.name, cycle=cycle, attempt=job.attempt, runner=os.environ["SOAK_RUNNER"])
    for number in range(LINES_PER_POSTING if plan.company else 0):
        LedgerLine.objects.create(job=plan.name, number=number)
    seconds = plan.seconds if job.attempt == 1 else min(plan.seconds, 0.1)
    until = time.monotonic() + (3600 if fails and plan.failure == "hang" else seconds)
    try:
        while (left := until - time.monotonic()) > 0:
            note("tick", run=run)
            if plan.polite:
                job.check_stop()
            time.sleep(min(left, TICK_SECONDS))
    except StopRequested:
        note("left", run=run)
        raise
    note("fail" if fails else "done", run=run)
    if fails and plan.failure == "crash":
        # For a posting, this is between its last write and its commit.
        os.kill(os.getpid(), signal.SIGKILL)
    if fails:
        raise RuntimeError("Failed as planned.")


@codeunit("post", atomic=True)
def post(job):
    work(job)


def _cycle(entry, scheduled_for):
    return f"{scheduled_for.timestamp():.6f}" if entry.recurring else ""


@receiver(post_save, sender=JobQueueEntry)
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
    token, cycle = uuid4().hex, _cycle(instance, before.scheduled_for)
    facts = {"job": instance.description, "cycle": cycle, "attempt": before.attempts + 1}
    note("verdict", token=token, verdict=verdict, error=instance.error_message, **facts)
    Verdict.objects.create(token=token)
    transaction.on_commit(lambda: note("committed", token=token))


@receiver(job_failed_finally)
def note_signal(entry, log_entry, **kwargs):
    note("signal", job=entry.description, cycle=_cycle(entry, log_entry.scheduled_for))
