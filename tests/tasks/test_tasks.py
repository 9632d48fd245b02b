import sys
from datetime import timedelta
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from django_jobqueue import GiveUp, declarations, enqueue, schedule
from django_jobqueue.declarations.syncing import sync
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from django_jobqueue.tasks import RunAborted
from django_jobqueue.testing import assert_enqueued, run_due
from tests.support import evidence
from tests.support.shop.tasks import Shop, add, echo, flaky, misbehave
from tests.support.testapp.objects.basic import noop
from tests.tasks.framework import (
    IMMEDIATE,
    OURS,
    InvalidTask,
    TaskResultDoesNotExist,
    TaskResultMismatch,
    default_task_backend,
    task_backends,
)


def signalled(result_id):
    return [(n["status"], n["stored"]) for n in evidence.notes("task") if n["id"] == str(result_id)]


def test_a_task_is_an_entry_and_has_a_result(db):
    result = add.enqueue(1, b=2)
    entry = assert_enqueued(add, parameters={"args": [1], "kwargs": {"b": 2}}, category=None)
    assert (result.id, result.status, result.attempts, entry.description) == (
        str(entry.pk),
        "READY",
        0,
        "Add",
    )
    run_due()
    result.refresh()
    assert (result.status, result.return_value, result.errors, result.attempts) == ("SUCCESSFUL", 3, [], 1)
    assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
    assert add.get_result(result.id) == result
    assert signalled(result.id) == [(status, status) for status in ("READY", "RUNNING", "SUCCESSFUL")]
    assert {note["sender"] for note in evidence.notes("task")} == {"JobQueueBackend"}


def test_async_all_the_way(db):
    result = async_to_sync(echo.aenqueue)({1: (b"a", None)})
    run_due()
    assert async_to_sync(echo.aget_result)(result.id).return_value == {"1": ["a", None]}


def test_priority_defer_and_queue(db):
    later = add.using(run_after=timezone.now() + timedelta(hours=1), priority=99, queue_name="mail")
    deferred = later.enqueue(1)
    add.enqueue(2)
    add.using(priority=5).enqueue(3)
    assert [log.result for log in run_due()] == [3, 2]
    assert [(log.result, log.category_code) for log in run_due(advance=3600)] == [(1, "mail")]
    assert add.get_result(deferred.id).task == later
    with pytest.raises(InvalidTask):
        add.using(queue_name="unlisted")


def test_options_give_retries_and_the_context_counts_them(db, settings):
    settings.TASKS = {"default": OURS | {"OPTIONS": {"max_attempts": 3, "rerun_delay": 60}}}
    result = flaky.enqueue()
    run_due()
    result.refresh()
    assert (result.status, result.finished_at, result.attempts) == ("READY", None, 1)
    run_due(advance=120)
    result.refresh()
    assert (result.return_value, result.attempts) == (result.id, 3)
    assert [error.exception_class for error in result.errors] == [Shop.Closed] * 2
    assert [status for status, _ in signalled(result.id)] == ["READY", *["RUNNING"] * 3, "SUCCESSFUL"]


@pytest.mark.parametrize(
    ("how", "raised"),
    [
        ("chained", ValueError),
        ("object", TypeError),
        ("huge", GiveUp),
        ("group", ExceptionGroup),
        ("give up", GiveUp),
        ("quote", OSError),
    ],
)
def test_a_failure_names_its_exception(db, how, raised):
    result = misbehave.enqueue(how)
    run_due()
    result.refresh()
    (error,) = result.errors
    assert (result.status, error.exception_class) == ("FAILED", raised)
    assert "Traceback" in error.traceback
    assert result.finished_at
    assert signalled(result.id)[-1] == ("FAILED", "FAILED")


def test_an_expired_task_failed(db):
    result = add.enqueue(1)
    JobQueueEntry.objects.update(expiration=timezone.now())
    run_due()
    result.refresh()
    assert (result.status, result.errors[0].exception_class) == ("FAILED", RunAborted)
    assert signalled(result.id)[-1] == ("FAILED", "FAILED")


def test_results_that_do_not_exist(db):
    for result_id in ("nonsense", "", str(uuid4()), str(enqueue(noop).pk)):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(result_id)
    with pytest.raises(TaskResultMismatch):
        echo.get_result(add.enqueue(1).id)


def test_bad_arguments_and_a_rollback_leave_nothing(db):
    with pytest.raises(TypeError):
        add.enqueue(timezone.now())
    with pytest.raises(ValidationError, match="1 MB"):
        add.enqueue("x" * 2**21)
    with transaction.atomic():
        add.enqueue(1)
        transaction.set_rollback(True)
    assert not JobQueueEntry.objects.exists()


def test_a_stored_path_is_never_imported(db):
    result = misbehave.enqueue("chained")
    run_due()
    JobQueueLogEntry.objects.update(call_stack="  File\nthis.Error: x")
    result.refresh()
    with pytest.raises(ValueError, match="has loaded"):
        _ = result.errors[0].exception_class
    JobQueueEntry.objects.update(object_id="this.task", status="ready")
    assert run_due() == []
    with pytest.raises(TaskResultDoesNotExist, match="not registered"):
        result.refresh()
    assert "this" not in sys.modules


def test_parameters_of_another_shape_fail_the_run(db):
    enqueue(add.using(), parameters={"a": 1})
    assert '{"args": [...]' in run_due()[0].error_message


def test_a_task_on_a_schedule_signals_each_cycle(db, request):
    request.addfinalizer(declarations.declared.clear)
    schedule("sum", add.using(), recurring=True, minutes_between_runs=10, parameters={"args": [1, 2]})
    sync()
    logs = run_due(advance=timedelta(minutes=15))
    assert [log.result for log in logs] == [3, 3]
    assert [status for status, _ in signalled(logs[0].entry_id)] == ["RUNNING", "SUCCESSFUL"] * 2
    assert add.get_result(str(logs[0].entry_id)).attempts == 1


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"OPTIONS": {"max_atempts": 1}}, "Did you mean"),
        ({"OPTIONS": {"priority": 1}}, "up to each task"),
        ({"QUEUES": ["q" * 51]}, "cannot be a category"),
    ],
)
def test_wrong_settings_are_check_errors(settings, wrong, cause):
    assert task_backends["default"].check() == []
    settings.TASKS = {"default": OURS | wrong}
    (error,) = task_backends["default"].check()
    assert cause in error.msg


def test_real_workers_discover_tasks_of_any_backend_and_report_a_crash(burst, settings, with_shop):
    settings.TASKS = {"default": IMMEDIATE, "queue": OURS}
    fine, crashes = (
        echo.using(backend="queue").enqueue("hi"),
        misbehave.using(backend="queue").enqueue("crash"),
    )
    burst(overrides=with_shop | {"TASKS": settings.TASKS})
    fine.refresh()
    crashes.refresh()
    assert (fine.return_value, fine.backend) == ("hi", "queue")
    assert crashes.errors[0].exception_class is RunAborted
    assert signalled(crashes.id) == [(status, status) for status in ("READY", "RUNNING", "FAILED")]
