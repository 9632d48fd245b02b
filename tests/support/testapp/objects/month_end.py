"""How the example's billing is made to go wrong at the worst moments."""

import fcntl
import os
import re
import signal
import time
from functools import partial

from django.db import transaction
from django.db.models.signals import post_save

from django_jobqueue import codeunit
from django_jobqueue.models import JobQueueEntry
from tests.support import evidence

KILL_AT_CALLBACKS = "JOBQUEUE_TEST_KILL_AT_CALLBACKS"
HOLD_FROM = "JOBQUEUE_TEST_HOLD_FROM"
LOCK_FILE = "JOBQUEUE_TEST_LOCK_FILE"


@codeunit("month_end.other_work")
def other_work(job):
    time.sleep(0.05)


def note_members(call):
    def middleware(job):
        if job.entry.is_batch_member:
            evidence.note("member", entry=job.entry.pk, pid=os.getpid())
            while not evidence.is_open("gate"):
                time.sleep(0.02)
            # Or a small batch would be over before anything could happen to it.
            time.sleep(0.02)
        return call(job)

    return middleware


def hold_members(call):
    """For each number in `HOLD_FROM`, the subscribers from that one on wait at a gate of that name."""

    def middleware(job):
        if job.entry.is_batch_member:
            subscriber = int(re.search(r"S(\d+)", job.entry.description)[1])
            for gate in os.environ[HOLD_FROM].split():
                if subscriber >= int(gate) and not evidence.is_open(gate):
                    evidence.note("held", gate=gate, run=job.entry.last_run.pk, pid=os.getpid())
                    while not evidence.is_open(gate):
                        time.sleep(0.02)
        return call(job)

    return middleware


def end_together(call):
    """Members end when the test lets go of its lock, which wakes all of them at once."""

    def middleware(job):
        try:
            return call(job)
        finally:
            if job.entry.is_batch_member:
                with open(os.environ[LOCK_FILE]) as file:
                    evidence.note("at the end", batch=job.entry.batch_id)
                    fcntl.flock(file, fcntl.LOCK_SH)

    return middleware


def _die(moment):
    evidence.note("died", moment=moment)
    os.kill(os.getpid(), signal.SIGKILL)


def kill_whoever_completes(instance, created, **kwargs):
    """By turns just before the commit that enqueues `on_complete`, and just after it."""
    if created and instance.batch_callback == "on_complete":
        if len(evidence.notes("died")) % 2 == 0:
            _die("before")
        transaction.on_commit(partial(_die, "after"))


if os.environ.get(KILL_AT_CALLBACKS):
    post_save.connect(kill_whoever_completes, JobQueueEntry)
