"""How the stories of the closing app are made to happen on another day, and to go wrong."""

import os
import random
import signal
from datetime import timedelta

from django.db import transaction

from django_jobqueue import clock
from tests.support import evidence
from tests.support.waiting import wait_for

CLOCK_VARIABLE = "JOBQUEUE_TEST_CLOCK_OFFSET"

if CLOCK_VARIABLE in os.environ:
    clock.offset = timedelta(seconds=float(os.environ[CLOCK_VARIABLE]))


def kill_at_random(call_job):
    """Middleware: kill -9 some first attempts, before the writes, before the commit or just after it."""

    def run(job):
        def die(moment):
            if moment == fate:
                evidence.note("killed", moment=moment)
                os.kill(os.getpid(), signal.SIGKILL)

        moments = ["before the writes", "before the commit", "after the commit"] + [None] * 12
        fate = job.attempt == 1 and random.Random(job.entry.unique_key).choice(moments)
        die("before the writes")
        result = call_job(job)
        die("before the commit")
        transaction.on_commit(lambda: die("after the commit"))
        return result

    return run


def pause_before_the_commit(call_job):
    """Middleware: the job has done its work, and its run stays open until the gate opens."""

    def run(job):
        result = call_job(job)
        evidence.note("paused", entry=job.entry.pk)
        wait_for(lambda: evidence.is_open("gate"), 120)
        return result

    return run
