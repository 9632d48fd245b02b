"""Final failures with chosen errors."""

from django_jobqueue import enqueue_many
from django_jobqueue.models import JobQueueNotification
from django_jobqueue.testing import run_due
from tests.support.testapp.objects.outbox import fails_with

rows = JobQueueNotification.objects


def enqueue_failing(*errors, **fields):
    return enqueue_many(fails_with, [{"parameters": {"error": error}, **fields} for error in errors])


def fail(*errors, **fields):
    entries = enqueue_failing(*errors, **fields)
    run_due()
    return entries
