"""A call with arguments, from its enqueueing to its result."""

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

from django_jobqueue import Snooze, codeunit
from django_jobqueue.lifecycle import results
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.testing import run_due
from tests.db.test_replicas import dead_replica  # noqa: F401
from tests.support.driver import state
from tests.support.testapp.objects.arguments import send_note


def snooze(job):
    raise Snooze(after=60)


def test_the_function_itself_enqueues_from_async_code(note):
    entry = async_to_sync(send_note.aenqueue)(note, cc=["a"])
    assert (entry.status, entry.parameters) == ("ready", {"note": note.pk, "cc": ["a"]})


def test_an_instance_is_read_from_the_primary(note, settings, dead_replica):  # noqa: F811
    settings.DATABASE_ROUTERS = [dead_replica]
    entry = send_note.enqueue(note)
    run_due()
    assert entry.get_result()["text"] == "first"


def test_the_result_is_awaited_through_a_snooze(queue, monkeypatch):
    entry = queue.add()
    steps = [lambda: queue.run(snooze), lambda: queue.wait(minutes=1), lambda: queue.run(lambda job: "done")]
    monkeypatch.setattr(results.time, "sleep", lambda seconds: steps.pop(0)())
    assert (entry.get_result(), steps) == ("done", [])
    with transaction.atomic():
        assert entry.get_result(5) == "done"


@pytest.mark.parametrize("cause", ["timeout", "crash", "lost"])
def test_retry_on_makes_no_other_failure_final(queue, cause):
    entry = codeunit(retry_on=[], give_up_on=[Exception])(snooze).using(max_attempts=2).enqueue()
    queue.record(queue.claim(), Outcome(cause=cause))
    assert state(entry) == ("ready", 1)
