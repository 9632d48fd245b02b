import logging
import os

import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from sentry_sdk.integrations.logging import LoggingIntegration

from django_jobqueue import Retry, codeunit
from tests.support import evidence


class Exporter(SpanExporter):
    def export(self, spans):
        for span in spans:
            evidence.note(
                "span",
                name=span.name,
                role=span.kind.name,
                entry=span.attributes.get("messaging.message.id"),
                trace=f"{span.context.trace_id:032x}",
                status=span.status.status_code.name,
            )
        return SpanExportResult.SUCCESS


provider = TracerProvider()
# So long that only a flush sends anything.
provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)

if dsn := os.environ.get("OBSERVED_DSN"):
    logs = [LoggingIntegration(event_level=logging.ERROR)] if os.environ.get("OBSERVED_LOGGING") else []
    sentry_sdk.init(dsn, integrations=logs)


@codeunit("observed.work")
def work(job):
    if name := job.parameters.get("user"):
        sentry_sdk.set_user({"username": name})
    with trace.get_tracer("shop").start_as_current_span("inner"):
        match job.parameter_string:
            case "fail":
                raise ValueError("No paper.")
            case "retry":
                raise Retry("Not yet.")
            case "crash":
                os._exit(3)
    return os.getpid()
