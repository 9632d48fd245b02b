"""Jobs for the tests of the REST API and the command line."""

import os
import signal
import time

from django import forms
from django.contrib.auth.models import User
from django.db import transaction

from django_jobqueue import codeunit
from tests.support import evidence
from tests.support.testapp.models import Note


class DunningForm(forms.Form):
    level = forms.TypedChoiceField(choices=[(1, "First"), (2, "Final")], coerce=int, initial=1)
    due_before = forms.DateField(help_text="Older invoices are dunned.")
    clerk = forms.ModelChoiceField(User.objects.all(), required=False)


@codeunit("api.dunning", "Dunning", form=DunningForm, defaults={"max_attempts": 3})
def dunning(job):
    """Sends dunning letters."""
    return job.parameters["level"]


@codeunit("api.talkative", "Talkative")
def talkative(job):
    """Reports 40%, waits at the gate named by the parameter string, if any, and ends."""
    print("first line", flush=True)
    job.progress(2, 5, "[bold]page\x1b[2J two")
    evidence.note("started", entry=job.entry.pk, pid=os.getpid())
    while job.parameter_string and not evidence.is_open(job.parameter_string):
        time.sleep(0.02)
    print("second line")
    return {"pages": 5}


@codeunit("api.locking", "Hold the write lock")
def locking(job):
    with transaction.atomic():
        Note.objects.create(text="uncommitted")
        job.progress(1, 2)
        evidence.note("started", entry=job.entry.pk)
        while not evidence.is_open("gate"):
            time.sleep(0.02)


@codeunit("api.suspended", "Suspend every thread, as a debugger does")
def suspended(job):
    evidence.note("started", entry=job.entry.pk, pid=os.getpid())
    os.kill(os.getpid(), signal.SIGSTOP)
    return "continued"
