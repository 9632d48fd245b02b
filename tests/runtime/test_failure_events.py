"""Which ends of a run reach Sentry and the logs, wherever the run takes place."""

import logging
from contextlib import closing

import pytest
import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import lanes
from django_jobqueue.runtime.worker.loop import Worker
from django_jobqueue.testing import run_due
from tests.support import evidence, staging
from tests.support.driver import logged
from tests.support.faults import order
from tests.support.testapp.objects import rules
from tests.support.testapp.objects.basic import always_fails, noop
from tests.support.testapp.objects.long_running import count_and_snooze

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def events():
    """Sentry's events of this process and its forks. Without integrations, which patch modules for good."""

    def note(event, hint):
        evidence.note("event", **event["tags"])

    def read():
        return [(each["jobqueue_entry"], each["jobqueue_cause"]) for each in evidence.notes("event")]

    with sentry_sdk.isolation_scope() as scope:
        scope.set_client(sentry_sdk.Client(default_integrations=False, before_send=note))
        yield read


def stop_itself(job):
    job.entry.stop()
    while True:
        job.check_stop()


def test_a_timeout_and_a_lost_run_are_events_and_a_snooze_and_a_stop_are_none(events, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "django_jobqueue.runs")
    monkeypatch.setitem(rules.script, "step", stop_itself)
    lost = enqueue(noop)
    staging.recover(staging.claim())
    late = order("wait", job_timeout="00:00:00.2")
    snoozed, stopped = enqueue(count_and_snooze), enqueue(rules.scripted)
    with closing(Worker(lanes.Claimant())) as worker:
        worker.take_turn()

    assert (logged(snoozed, "snoozed"), logged(stopped, "cause")) == ([True], ["stopped"])
    assert events() == [(str(lost.pk), "lost"), (str(late.pk), "timeout")]
    ends = [record.jobqueue_entry for record in caplog.records if record.name == "django_jobqueue.runs"]
    assert ends == [str(entry.pk) for entry in (lost, late, snoozed, stopped)]


def test_a_failure_under_run_due_is_one_event(events):
    entry = enqueue(always_fails)
    run_due()
    assert events() == [(str(entry.pk), "exception")]


def test_a_run_under_run_due_is_a_span_in_the_trace_that_enqueued_it(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    with provider.get_tracer("shop").start_as_current_span("request"):
        entry = enqueue(noop)
    run_due()
    request, run = exporter.get_finished_spans()
    assert (run.name, run.kind.name) == ("process codeunit noop", "CONSUMER")
    assert run.parent.span_id == request.context.span_id
    assert {name: value for name, value in run.attributes.items() if name.startswith("messaging.")} == {
        "messaging.system": "django_jobqueue",
        "messaging.operation.type": "process",
        "messaging.operation.name": "process",
        "messaging.destination.name": "codeunit noop",
        "messaging.message.id": str(entry.pk),
    }


def test_a_failed_inline_run_is_one_event_and_one_error_record(events, jobqueue, caplog):
    entry = enqueue(always_fails)
    assert jobqueue("run", entry.pk, "--inline").code == 1
    assert events() == [(str(entry.pk), "exception")]
    assert [record.levelname for record in caplog.records if record.name == "django_jobqueue"] == ["ERROR"]
