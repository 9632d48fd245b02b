"""A task costs the queries of a codeunit, unless someone is shown its result."""

import logging

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue import enqueue_many
from django_jobqueue.lifecycle import receivers
from django_jobqueue.lifecycle.claim import Run
from django_jobqueue.runtime.job import call
from django_jobqueue.runtime.worker import claimer as claimer_module
from tests.support import staging
from tests.support.shop import tasks
from tests.support.testapp.objects.basic import noop
from tests.tasks.framework import signals

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _nobody_listens(monkeypatch):
    # The backport's logger is not below Django's, whose set-up these tests vary.
    monkeypatch.setattr(signals, "logger", logging.getLogger("django.tasks"))
    monkeypatch.setattr(claimer_module, "SAME_LANE_SECONDS", 3600)
    everyone = receivers.connected
    monkeypatch.setattr(
        receivers, "connected", lambda signal: list(filter(receivers.is_own, everyone(signal)))
    )
    for signal in (signals.task_started, signals.task_finished):
        others = [each for each in signal.receivers if each[1]() is not tasks.note_signal]
        monkeypatch.setattr(signal, "receivers", others)


def queries_to_run(obj, count=3, args=(1,)):
    enqueue_many(obj if obj is noop else obj.using(), [{"parameters": {"args": list(args)}}] * count)
    claimer = staging.claimer()
    with CaptureQueriesContext(connection) as queries:
        while isinstance(run := claimer.claim(), Run):
            while run:
                outcome, _error = call.perform(run.entry, run.info, None)
                run = claimer.record(run, outcome, and_claim=True)[1]
    return len([query for query in queries if "PREPARE" not in query["sql"]])


def test_a_task_takes_the_statements_of_a_codeunit(monkeypatch):
    # Django's default logging, without pytest's handlers, or the Sentry of an earlier test.
    django = logging.getLogger("django")
    monkeypatch.setattr(django, "propagate", False)
    monkeypatch.setattr(django, "handlers", [each for each in django.handlers if each.filters])
    monkeypatch.setattr(logging.Logger.callHandlers, "__module__", "logging")
    queries_to_run(noop)
    assert queries_to_run(tasks.add) == queries_to_run(noop)


@pytest.mark.parametrize("how", ["a handler", "DEBUG"])
def test_djangos_own_lines_are_logged_wherever_they_would_show(how, settings, monkeypatch):
    lines = []
    handler = logging.Handler() if how == "a handler" else logging.getLogger("django").handlers[0]
    monkeypatch.setattr(handler, "emit", lambda record: lines.append(record.getMessage().split()[-1]))
    monkeypatch.setattr(logging.getLogger("django"), "handlers", [handler])
    monkeypatch.setattr(logging.getLogger("django"), "propagate", False)
    settings.DEBUG = how == "DEBUG"
    queries_to_run(tasks.add, 1)
    assert lines == ["state=RUNNING", "state=SUCCESSFUL"]


def test_a_failure_is_always_logged(monkeypatch):
    lines = []
    monkeypatch.setattr(
        signals.logger, "handle", lambda record: lines.append(record.getMessage().split()[-1])
    )
    queries_to_run(tasks.misbehave, 1, ["give up"])
    assert lines[-1] == "state=FAILED"


@pytest.mark.parametrize("name", ["task_started", "task_finished"])
@pytest.mark.parametrize("is_async", [False, True])
def test_one_receiver_is_enough_for_the_whole_result(name, is_async):
    heard = []

    def receiver(task_result, **kwargs):
        heard.append((task_result.attempts, bool(task_result.started_at), task_result._return_value))

    async def async_receiver(**kwargs):
        receiver(**kwargs)

    getattr(signals, name).connect(async_receiver if is_async else receiver)
    queries_to_run(tasks.add, 1)
    assert heard == [(1, True, 1 if name == "task_finished" else None)]
