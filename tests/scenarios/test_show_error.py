"""The admin, the API and the command line name the same run."""

from io import StringIO

import pytest
from django.core.management import call_command

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from django_jobqueue.testing import run_due

pytestmark = pytest.mark.django_db(transaction=True)

FAILS = ("codeunit", 70101)


def labelled(run, label):
    JobQueueLogEntry.objects.filter(pk=run.pk).update(call_stack=f"stack of {label}")
    return run


def shown(client, entry):
    page = client.get(f"/admin/django_jobqueue/jobqueueentry/{entry.pk}/error/").context["run"]
    answer = client.get(f"/api/jobqueue/entries/{entry.pk}/error/").json()
    call_command("jobqueue", "show", str(entry.pk), stdout=(out := StringIO()))
    assert answer["error_message"] == page.error_message
    return {page.call_stack, answer["call_stack"], out.getvalue().splitlines()[-1]}


def test_a_failed_run_once_does_not_explain_the_entrys_error(admin_client):
    entry = enqueue(FAILS)
    labelled(*run_due(), "the scheduled run")
    assert labelled(entry.run_once(), "Run Once").status == "error"
    assert shown(admin_client, entry) == {"stack of the scheduled run"}


def test_it_is_shown_if_the_entry_has_no_error_of_its_own(admin_client):
    entry = JobQueueEntry.objects.create(object_id=70101)
    labelled(entry.run_once(), "Run Once")
    assert shown(admin_client, entry) == {"stack of Run Once"}
