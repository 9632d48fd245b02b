"""A package that imports `django_tasks`, on whichever Django."""

import django_tasks
import pytest
from django_tasks import exceptions
from django_tasks import signals as backport_signals

from django_jobqueue.testing import run_due
from tests.tasks.framework import TaskResultDoesNotExist, signals


def count(context):
    return context.attempt


@pytest.mark.parametrize("module", [backport_signals, signals], ids=["the backport's", "the framework's"])
def test_its_task_runs_and_receivers_hear_it_once(db, module, request):
    heard = []

    def receiver(task_result, **kwargs):
        heard.append((task_result.status, task_result.attempts))

    for signal in (module.task_enqueued, module.task_started, module.task_finished):
        signal.connect(receiver)
        request.addfinalizer(lambda signal=signal: signal.disconnect(receiver))
    result = django_tasks.task(takes_context=True, max_attempts=2)(count).enqueue()
    (log,) = run_due()
    result.refresh()
    assert (result.status, result.return_value) == (django_tasks.TaskResultStatus.SUCCESSFUL, 1)
    assert log.entry.max_attempts == 2
    assert heard == [("READY", 0), ("RUNNING", 1), ("SUCCESSFUL", 1)]


@pytest.mark.parametrize("caught", [exceptions.TaskResultDoesNotExist, TaskResultDoesNotExist])
def test_a_missing_result_is_caught_under_either_name(caught):
    with pytest.raises(caught):
        django_tasks.default_task_backend.get_result("nonsense")
