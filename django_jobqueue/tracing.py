"""Sentry, OpenTelemetry and the fields of log records. An SDK is used only if the project has set it up."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from .exceptions import Retry
from .registry import object_name

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from .models import JobQueueEntry

_FLUSH_SECONDS = 2


def log_fields(entry: JobQueueEntry, attempt: int) -> dict[str, Any]:
    return {
        "jobqueue_entry": str(entry.pk),
        "jobqueue_object": object_name(entry),
        "jobqueue_attempt": attempt,
    }


@contextmanager
def fields_on_log_records(entry: JobQueueEntry, attempt: int) -> Iterator[None]:
    # Not a record factory: `extra` raises KeyError for a field that the factory has set.
    usual = logging.Logger.makeRecord

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = usual(*args, **kwargs)
        for name, value in log_fields(entry, attempt).items():
            vars(record).setdefault(name, value)
        return record

    logging.Logger.makeRecord = make_record  # type: ignore[method-assign]
    try:
        yield
    finally:
        logging.Logger.makeRecord = usual  # type: ignore[method-assign]


def trace_context() -> dict[str, str]:
    """`traceparent` and `tracestate` of the present span, if there is one."""
    carrier: dict[str, str] = {}
    if _tracer_provider():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier


class Run(ExitStack):
    """One run's own Sentry scope, and its span. `started_ns` is for a run whose process has died."""

    def __init__(self, entry: JobQueueEntry, attempt: int, started_ns: int | None = None) -> None:
        super().__init__()
        self._entry = entry
        self._attempt = attempt
        self._started_ns = started_ns
        self._span: Span | None = None

    def __enter__(self) -> Self:
        if sentry := _sentry():
            scope = self.enter_context(sentry.isolation_scope())
            scope.clear_breadcrumbs()
            scope.set_new_propagation_context()
            scope.set_tags(log_fields(self._entry, self._attempt))
        if provider := _tracer_provider():
            self._span = self.enter_context(self._open_span(provider))
        return self

    def ended(self, cause: str, message: str, error: BaseException | None = None) -> None:
        if self._span and cause:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", type(error).__qualname__ if error else str(cause))
            self._span.set_status(StatusCode.ERROR, message)
            if error:
                # It formats the exception, which the job's own class can make fail.
                with suppress(Exception):
                    self._span.record_exception(error)

    def _open_span(self, provider: Any) -> Any:
        from opentelemetry.context import Context
        from opentelemetry.trace import SpanKind
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        entry = self._entry
        # A recurring entry would make its creator's trace grow for ever.
        parent = TraceContextTextMapPropagator().extract({} if entry.recurring else entry.context, Context())
        attributes = {
            "messaging.system": "django_jobqueue",
            "messaging.operation.type": "process",
            "messaging.operation.name": "process",
            "messaging.destination.name": object_name(entry),
            "messaging.message.id": str(entry.pk),
            "jobqueue.attempt": self._attempt,
        }
        return provider.get_tracer("django_jobqueue").start_as_current_span(
            f"process {object_name(entry)}",
            parent,
            SpanKind.CONSUMER,
            attributes,
            start_time=self._started_ns,
        )


@contextmanager
def failure_reported(
    entry: JobQueueEntry,
    attempt: int,
    cause: str,
    message: str,
    error: BaseException | None,
    *,
    is_final: Callable[[], bool],
) -> Iterator[None]:
    """Send Sentry the failed run's one event. What is logged inside the block makes no second."""
    if not (sentry := _sentry()):
        yield
        return
    with sentry.new_scope() as scope:
        scope.set_tags(log_fields(entry, attempt))
        scope.set_tags({"jobqueue_cause": str(cause), "jobqueue_final": str(is_final()).lower()})
        if error is None:
            scope.fingerprint = ["django_jobqueue", object_name(entry), str(cause)]
            sentry.capture_message(f"{object_name(entry)}: {message}", "error")
        elif is_final() or not isinstance(error, Retry):
            sentry.capture_exception(error)
        scope.add_event_processor(lambda event, hint: None)
        yield


def flush() -> None:
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush(timeout=_FLUSH_SECONDS)
    if force_flush := getattr(_tracer_provider(), "force_flush", None):
        force_flush(_FLUSH_SECONDS * 1000)


def after_fork() -> None:
    """Sentry's transport has the parent's socket and unsent events, which the child would send again."""
    if (sentry := _sentry()) and (client := sentry.get_client()).transport:
        client.transport = sentry.transport.make_transport(client.options)


def _sentry() -> Any:
    sdk = sys.modules.get("sentry_sdk")
    # Version 1 has no `is_initialized`, and no scopes of this kind.
    return sdk if sdk and hasattr(sdk, "is_initialized") and sdk.is_initialized() else None


def _tracer_provider() -> Any:
    if trace := sys.modules.get("opentelemetry.trace"):
        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return provider
    return None
