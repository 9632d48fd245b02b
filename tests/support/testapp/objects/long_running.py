"""Jobs that snooze and keep checkpoints, and middleware that halts the example's at the worst moments."""

import os
import time
from functools import partial

from django.db import connection, transaction

from django_jobqueue import Snooze, codeunit
from tests.support import evidence
from tests.support.testapp.models import Note


def _halt(job, until=lambda: False):
    evidence.note("halted", entry=job.entry.pk, pid=os.getpid())
    while not until():
        time.sleep(0.02)


def halt_the_import(call):
    """After each quarter of the rows: until a shutdown, then before a commit, then just after one."""
    quarter = int(os.environ["JOBQUEUE_TEST_IMPORT_ROWS"]) // 4

    def middleware(job):
        write = job.checkpoint

        def checkpoint(done):
            write(done)
            halts = len(evidence.notes("halted"))
            if done < quarter * (halts + 1):
                return
            if halts == 0:
                _halt(job, job._supervision.stop_requested)
            elif halts == 1:
                _halt(job)
            elif halts == 2:
                transaction.on_commit(partial(_halt, job))

        job.checkpoint = checkpoint
        return call(job)

    return middleware


def halt_before_the_first_write(call):
    """The first run has read what it needs by then."""

    def middleware(job):
        def halt(execute, sql, *arguments):
            if sql.startswith("UPDATE") and not evidence.notes("halted"):
                _halt(job, partial(evidence.is_open, "gate"))
            return execute(sql, *arguments)

        with connection.execute_wrapper(halt):
            return call(job)

    return middleware


@codeunit("long.uncommitted")
def hang_before_the_commit(job):
    job.checkpoint("committed")
    with transaction.atomic():
        Note.objects.create(text="uncommitted")
        job.checkpoint("uncommitted")
        _halt(job)


@codeunit("long.atomic", atomic=True)
def hang_with_the_write_lock(job):
    Note.objects.create(text="uncommitted")
    _halt(job)


@codeunit("long.count")
def count_and_snooze(job):
    before = job.state
    job.checkpoint((before or 0) + 1)
    raise Snooze(f"From {before} to {job.state}.", after=3600)


@codeunit("long.write_and_snooze", atomic=True)
def write_and_snooze(job):
    Note.objects.create(text="undone")
    raise Snooze
