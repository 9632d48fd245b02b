import os
import time

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from django_jobqueue import codeunit
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally
from tests.support import evidence


@codeunit("noop", "Do nothing")
def noop(job):
    return job.parameters.get("result")


@codeunit(70101, "Always fails")
def always_fails(job):
    raise RuntimeError("The printer is on fire.")


@codeunit("gated", "Run until let go")
def gated(job):
    """Runs until the test opens the gate named by the parameter string."""
    evidence.note("started", entry=job.entry.pk, pid=os.getpid(), attempt=job.attempt)
    while not evidence.is_open(job.parameter_string or "gate"):
        if job.parameters.get("polite"):
            job.check_stop()
        time.sleep(0.02)
    evidence.note("ended", entry=job.entry.pk)
    if job.parameters.get("fail"):
        raise RuntimeError("Failed after the gate.")


@receiver(post_save, sender=JobQueueEntry)
def note_committed_saves(instance, **kwargs):
    facts = {
        "entry": instance.pk,
        "status": instance.status,
        "previous": instance.previous and instance.previous.status,
        "attempts": instance.attempts,
        "final": instance.is_final_failure(),
    }
    transaction.on_commit(lambda: evidence.note("saved", **facts), instance._state.db)


@receiver(job_failed_finally)
def note_final_failures(entry, log_entry, **kwargs):
    evidence.note("failed_finally", entry=entry.pk, log_entry=log_entry.pk)
