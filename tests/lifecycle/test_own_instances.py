"""What one receiver does to its instance, or how it fails, is nothing to the next."""

import pytest
from django.db.models.signals import post_save

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally
from django_jobqueue.testing import run_due

FAILS = ("codeunit", 70101)


@pytest.fixture
def connect(db):
    connected = []

    def connect(signal, *receivers):
        for receiver in receivers:
            connected.append((signal, receiver))
            signal.connect(receiver, JobQueueEntry)

    yield connect
    for signal, receiver in connected:
        signal.disconnect(receiver, JobQueueEntry)


def test_under_run_due_a_hold_does_not_hide_the_final_failure(connect):
    heard = []

    def hold(instance, **kwargs):
        if instance.is_final_failure():
            instance.set_on_hold()

    connect(post_save, hold, lambda instance, **kwargs: heard.append(instance.is_final_failure()))
    entry = enqueue(FAILS)
    run_due()
    entry.refresh_from_db()
    assert (entry.status, heard.count(True)) == ("on_hold", 1)


def test_nor_does_an_action_hide_an_enqueue(connect):
    heard = []

    def hold(instance, created, **kwargs):
        if created:
            instance.set_on_hold()

    connect(post_save, hold, lambda instance, created, **kwargs: heard.append((created, instance.status)))
    enqueue(FAILS)
    assert heard == [(False, "on_hold"), (True, "ready")]


def test_each_receiver_of_job_failed_finally_sees_the_failure(connect):
    heard = []
    connect(
        job_failed_finally,
        lambda entry, **kwargs: entry.set_on_hold(),
        lambda entry, **kwargs: heard.append((entry.status, entry.is_final_failure())),
    )
    enqueue(FAILS)
    run_due()
    assert heard == [("error", True)]


BROKEN_RECEIVER = """
import logging, sys
from django.core.management import call_command
from django_jobqueue.signals import job_failed_finally

def broken(**kwargs):
    raise ValueError("A bug in the " + "receiver.")

logging.getLogger().addHandler(logging.StreamHandler(sys.stderr))
logging.getLogger("django").handlers.clear()
job_failed_finally.connect(broken)
call_command("run_jobqueue", "--burst", "--workers", "1")
"""


def test_a_failing_receiver_of_job_failed_finally_is_logged_once(manage):
    enqueue(FAILS)
    command = manage("shell", "-v0", "-c", BROKEN_RECEIVER)
    assert command.wait() == 0
    assert command.output.count("ValueError: A bug in the receiver.") == 1
