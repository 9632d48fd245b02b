"""Jobs for the tests that drive the queue inside their own process."""

import asyncio
import sys
from datetime import timedelta

from django import forms
from django.db.models.signals import post_save
from django.dispatch import receiver

from django_jobqueue import codeunit
from django_jobqueue.models import JobQueueEntry
from tests.support.testapp.models import Note

#: What `scripted` does, set by a test. It gets the job.
script = {"step": None}

BREAKS_A_RECEIVER = "Breaks a receiver"


@codeunit("scripted", "Do as the test says")
def scripted(job):
    return script["step"] and script["step"](job)


@codeunit("scripted.atomic", "Do as the test says, atomically", atomic=True)
def scripted_atomic(job):
    return scripted(job)


@codeunit
def tidy_up_notes(job):
    return None


@codeunit("rules.async")
async def count_notes(job):
    await asyncio.sleep(0)
    return await Note.objects.acount()


@codeunit("rules.generator")
def generator(job):
    yield


@codeunit("rules.exits")
def exits(job):
    sys.exit(int(job.parameter_string))


@codeunit("rules.guarded", permissions=["testapp.change_note"])
def guarded(job):
    return job.user and job.user.username


@codeunit(
    "rules.defaults",
    defaults={"max_attempts": 4, "job_timeout": timedelta(minutes=2), "parameters": {"lines": []}},
)
def with_defaults(job):
    return None


class Options(forms.Form):
    posting_date = forms.DateField(input_formats=["%d.%m.%Y"])
    limit = forms.DecimalField(initial="10.5", localize=True)
    note = forms.ModelChoiceField(Note.objects.all(), required=False)
    named = forms.ModelMultipleChoiceField(Note.objects.all(), to_field_name="text", required=False)
    until = forms.SplitDateTimeField(required=False)
    pause = forms.DurationField(required=False)
    extra = forms.JSONField(required=False)
    preview = forms.BooleanField(initial=True, required=False)


@codeunit("rules.form", form=Options)
def with_form(job):
    return scripted(job)


@receiver(post_save, sender=JobQueueEntry)
def break_on_request(instance, created, **kwargs):
    if instance.description == BREAKS_A_RECEIVER and not created:
        raise ValueError("A bug in the receiver.")
