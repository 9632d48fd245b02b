from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models.signals import post_save
from django.utils import timezone

from django_jobqueue import Snooze, enqueue
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import Cause, JobQueueEntry
from django_jobqueue.tasks import RunAborted
from django_jobqueue.testing import run_due
from tests.support import staging
from tests.tasks.framework import OURS, signals, task

pytestmark = pytest.mark.django_db(transaction=True)

STEPS = []


def follow_steps(context):
    match STEPS.pop(0):
        case "snooze":
            raise Snooze("Not yet.", after=timedelta(minutes=1))
        case "fail":
            raise KeyError
    return context.attempt


@pytest.fixture
def stepper(settings):
    settings.TASKS = {"default": OURS | {"OPTIONS": {"max_attempts": 2, "rerun_delay": 60}}}
    STEPS.clear()
    return task(takes_context=True)(follow_steps)


@pytest.fixture
def finished():
    heard = []

    def receiver(task_result, **kwargs):
        heard.append(task_result.status)

    signals.task_finished.connect(receiver)
    yield heard
    signals.task_finished.disconnect(receiver)


def seen(result):
    result.refresh()
    return result.status, [error.exception_class for error in result.errors]


@pytest.mark.parametrize("steps", [[], ["snooze"], ["fail"], ["fail", "fail"]], ids=str)
def test_a_cancelled_task_has_failed_and_finishes_once(stepper, finished, steps):
    result = stepper.enqueue()
    for number, step in enumerate(steps):
        STEPS.append(step)
        run_due(advance=90 * number)
    for _twice in range(2):
        JobQueueEntry.objects.get().cancel()
    assert seen(result) == ("FAILED", [*[KeyError] * steps.count("fail"), RunAborted])
    assert (result.errors[-1].traceback, finished) == ("The entry was cancelled.", ["FAILED"])
    assert result.finished_at


@pytest.mark.parametrize(
    ("cause", "expected"), [(Cause.STOPPED, ("FAILED", [RunAborted])), ("", ("SUCCESSFUL", []))]
)
def test_a_running_task_ends_when_its_run_closes(stepper, finished, cause, expected):
    result = stepper.enqueue()
    claimer = staging.claimer()
    run = claimer.claim()
    JobQueueEntry.objects.get().cancel()
    assert (seen(result), finished) == (("RUNNING", []), [])
    claimer.record(run, Outcome(cause=cause), and_claim=False)
    assert (seen(result), finished) == (expected, [expected[0]])


@pytest.mark.parametrize("at_attempt", [1, 2])
def test_a_receiver_that_cancels_a_failed_task_finishes_it_once(stepper, finished, at_attempt, request):
    def cancel(instance, **kwargs):
        if (instance.status, instance.attempts) == ("error", at_attempt):
            instance.cancel()

    post_save.connect(cancel, JobQueueEntry)
    request.addfinalizer(lambda: post_save.disconnect(cancel, JobQueueEntry))
    STEPS[:] = ["fail", "fail"]
    result = stepper.enqueue()
    run_due(advance=90)
    assert (seen(result), finished) == (("FAILED", [*[KeyError] * at_attempt, RunAborted]), ["FAILED"])


def test_a_cancel_that_rolls_back_finishes_nothing(stepper, finished):
    result = stepper.enqueue()
    with transaction.atomic():
        JobQueueEntry.objects.get().cancel()
        transaction.set_rollback(True)
    assert (seen(result), finished) == (("READY", []), [])


@pytest.mark.parametrize("recurrence", [{}, {"recurring": True, "minutes_between_runs": 600}], ids=str)
def test_a_snoozed_task_is_ready_and_spends_no_attempt(stepper, finished, recurrence):
    STEPS[:] = ["snooze", "fail", "snooze", "succeed"]
    entry = enqueue(stepper, max_attempts=2, rerun_delay=60, **recurrence)
    run_due()
    result = stepper.get_result(str(entry.pk))
    assert (seen(result), result.attempts, result.finished_at, finished) == (("READY", []), 0, None, [])
    assert [log.result for log in run_due(advance=600)][-1] == 2
    assert (seen(result)[1], result.attempts, finished) == ([KeyError], 2, ["SUCCESSFUL"])


def test_a_task_that_expires_while_snoozed_was_aborted(stepper, finished):
    STEPS[:] = ["fail", "snooze"]
    result = stepper.enqueue()
    run_due(advance=90)
    JobQueueEntry.objects.update(expiration=timezone.now())
    run_due()
    assert (seen(result), finished) == (("FAILED", [KeyError, RunAborted]), ["FAILED"])
