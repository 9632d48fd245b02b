"""Sentry and OpenTelemetry, with their real SDKs, and the fields of log records."""

import gzip
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.conf import settings
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import run_due
from tests.support import evidence, faults
from tests.support.marks import once_per_django
from tests.support.waiting import wait_for

OBSERVED = {"INSTALLED_APPS": [*settings.INSTALLED_APPS, "tests.support.observed"]}


def order(trick="", **fields):
    """The object is known only to the processes that have the app."""
    entry = JobQueueEntry(object_id="faults.misbehave", parameter_string=trick, **fields)
    entry.save()
    entry.set_status_to_ready()
    JobQueueEntry.objects.filter(pk=entry.pk).update(object_id="observed.work")
    return entry


@pytest.fixture
def sentry():
    """A server that takes envelopes. Yields its DSN and the events."""
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            lines = _decompressed(body, self.headers["Content-Encoding"]).splitlines()
            if json.loads(lines[1])["type"] == "event":
                events.append(json.loads(lines[2]))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://key@127.0.0.1:{server.server_port}/1", events
        server.shutdown()


def _decompressed(body, encoding):
    if encoding == "br":  # the SDK's choice where brotli is installed
        import brotli

        return brotli.decompress(body)
    return gzip.decompress(body)


@pytest.mark.parametrize("with_logging", ["", "1"])
@once_per_django
def test_each_failed_run_is_one_sentry_event_in_a_scope_of_its_own(burst, sentry, with_logging):
    dsn, events = sentry
    entries = {
        "crash": order("crash"),
        "ann": order("fail", parameters={"user": "ann"}, max_attempts=2),
        "fine": order(parameters={"user": "bob"}),
        "nobody": order("fail"),
        "retry": order("retry", max_attempts=2),
        "last": order(),
    }
    burst("--workers", 1, overrides=OBSERVED, env={"OBSERVED_DSN": dsn, "OBSERVED_LOGGING": with_logging})
    names = {str(entry.pk): name for name, entry in entries.items()}
    assert sorted(
        (
            names[event["tags"]["jobqueue_entry"]],
            int(event["tags"]["jobqueue_attempt"]),
            event["tags"]["jobqueue_final"],
            event.get("user", {}).get("username", ""),
            "exception" in event,
        )
        for event in events
    ) == [
        ("ann", 1, "false", "ann", True),
        ("ann", 2, "true", "ann", True),
        ("crash", 1, "true", "", False),
        ("nobody", 1, "true", "", True),
        ("retry", 2, "true", "", True),
    ]
    assert {event["tags"]["jobqueue_object"] for event in events} == {"codeunit observed.work"}
    assert entries["fine"].last_run.result == entries["last"].last_run.result


def spans_of(entry):
    return [(span["name"], span["role"], span["status"]) for span in evidence.notes("span", entry)]


def test_a_run_is_a_span_in_the_trace_that_enqueued_it(burst, monkeypatch):
    provider = TracerProvider()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    with provider.get_tracer("shop").start_as_current_span("request") as request:
        crashed, one_off, failed = order("crash"), order(), order("fail")
        recurring = order(recurring=True, minutes_between_runs=60)
    burst("--workers", 1, overrides=OBSERVED)
    name = "process codeunit observed.work"
    assert spans_of(one_off) == spans_of(recurring) == [(name, "CONSUMER", "UNSET")]
    assert spans_of(crashed) == spans_of(failed) == [(name, "CONSUMER", "ERROR")]
    enqueuing = f"{request.get_span_context().trace_id:032x}"
    traced = [span["entry"] for span in evidence.notes("span") if span["trace"] == enqueuing]
    assert sorted(traced, key=str) == sorted(
        [None, None, *(str(e.pk) for e in (crashed, one_off, failed))], key=str
    )


@once_per_django
def test_spans_are_flushed_after_run_once_and_at_sigterm(manage, runner):
    once = order()
    assert manage("jobqueue", "run", once.pk, overrides=OBSERVED).wait() == 0
    assert len(spans_of(once)) == 1
    queued = order()
    command = runner("--workers", 1, overrides=OBSERVED)
    wait_for(lambda: JobQueueEntry.objects.get(pk=queued.pk).status == "finished", what="the run")
    assert spans_of(queued) == []
    assert command.stop() == 0
    assert len(spans_of(queued)) == 1


def test_log_records_name_the_run(db, caplog):
    caplog.set_level(logging.INFO)
    talking, failing = faults.order("talk"), faults.order("fail", {"text": "no"})
    run_due()
    logging.getLogger("shop").warning("afterwards")
    assert [
        (
            record.name,
            record.levelname,
            *(vars(record).get(f"jobqueue_{name}") for name in ("entry", "object", "attempt")),
        )
        for record in caplog.records
    ] == [
        ("shop", "WARNING", str(talking.pk), "codeunit faults.misbehave", 1),
        ("django_jobqueue.runs", "INFO", str(talking.pk), "codeunit faults.misbehave", 1),
        ("django_jobqueue", "ERROR", str(failing.pk), "codeunit faults.misbehave", 1),
        ("django_jobqueue.runs", "INFO", str(failing.pk), "codeunit faults.misbehave", 1),
        ("shop", "WARNING", None, None, None),
    ]
