"""No `schedule()` here: it would put an entry into every test's database."""

import logging

from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.utils import timezone

from django_jobqueue import codeunit, enqueue
from tests.support import evidence


@codeunit("adoption.talks", "Talk")
def talks(job):
    print("to stdout")
    logging.getLogger("shop").info("to the log")
    job.progress(3, 4, "nearly")
    transaction.on_commit(lambda: evidence.note("job_committed"))
    return timezone.now().isoformat()


def _write_then(job):
    with transaction.atomic(durable=job.parameter_string == "durable"):
        Group.objects.create(name="written")
    match job.parameter_string:
        case "raise":
            raise RuntimeError("After the write.")
        case "duplicate":
            Group.objects.create(name="written")
        case "sql":
            connection.cursor().execute("SELECT * FROM no_such_table")
        case "interrupt":
            raise KeyboardInterrupt


@codeunit("adoption.writes")
def writes(job):
    _write_then(job)


@codeunit("adoption.writes_atomically", atomic=True)
def writes_atomically(job):
    _write_then(job)


@codeunit("adoption.breeds")
def breeds(job):
    enqueue(breeds)


@codeunit("adoption.idles", defaults={"max_attempts": 3})
async def idles(job):
    job.check_stop()
    job.nothing_to_do()
