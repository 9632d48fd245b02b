"""No `schedule()` here: it would put an entry into every test's database."""

import logging
import os

from django import forms
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.utils import timezone

from django_jobqueue import GiveUp, codeunit, enqueue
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


class DayForm(forms.Form):
    day = forms.DateField()
    group = forms.ModelChoiceField(Group.objects.all(), required=False)


@codeunit("adoption.with_form", form=DayForm)
def with_form(job):
    pass


def _note_step(job, step):
    evidence.note("middleware", entry=job.entry.pk, step=step, pid=os.getpid())


def outer_middleware(run):
    def middleware(job):
        _note_step(job, "outer")
        try:
            result = run(job)
        except Exception as error:
            _note_step(job, f"outer saw {type(error).__name__}")
            raise
        _note_step(job, "outer done")
        return result

    return middleware


class InnerMiddleware:
    def __init__(self, run):
        self.run = run

    def __call__(self, job):
        _note_step(job, "inner")
        if job.parameter_string == "veto":
            raise GiveUp("No such tenant.")
        return self.run(job)
