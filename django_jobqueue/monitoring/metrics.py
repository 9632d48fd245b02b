"""Prometheus gauges, read from the database at each scrape. No label's value comes from a user."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from .. import clock, db
from ..models import Cause, JobQueueBatch, JobQueueLogEntry, LogStatus, Status
from . import counts, health

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def as_text() -> bytes:
    return generate_latest(QueueCollector())


class QueueCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = health.check()
        batches = db.rows(JobQueueBatch).filter(completed_at=None)
        late = state.oldest_overdue
        for name, text, value in (
            ("healthy", "1 unless `jobqueue health` finds a problem.", state.healthy),
            ("paused", "1 while the whole queue is paused.", state.paused),
            ("dispatchers", "Live run_jobqueue processes.", len(state.dispatchers)),
            (
                "dead_dispatchers",
                "Dispatchers that fell silent in the last hour.",
                len(state.dead_dispatchers),
            ),
            ("workers", "Workers of the live dispatchers.", sum(each.workers for each in state.dispatchers)),
            ("oldest_overdue_seconds", "The longest wait of a due entry.", late.seconds if late else 0),
            ("failed_for_good", "Entries in Error.", state.failed_for_good),
            ("undelivered_notifications", "Notifications that are stuck.", state.undelivered_notifications),
            ("owner_gone", "Unfinished entries whose owner is deleted or inactive.", state.owner_gone),
            ("running_batches", "Batches that are running.", counts.up_to_most(batches)),
        ):
            yield GaugeMetricFamily(f"jobqueue_{name}", text, value=value)
        unfinished = {status: counts.entries(status) for status in Status.values if status != Status.FINISHED}
        yield _labelled("entries", "Unfinished entries.", "status", unfinished)
        yield _labelled("runs_last_hour", "Ended runs that started in the last hour.", "outcome", _outcomes())


def _outcomes() -> dict[str, int]:
    since = clock.stored(clock.now() - timedelta(hours=1))
    recent = db.rows(JobQueueLogEntry).filter(started_at__gte=since)
    causes = Counter(recent.filter(status=LogStatus.ERROR).values_list("cause", flat=True)[: counts.MOST])
    without_error = recent.filter(status=LogStatus.SUCCESS)
    return {
        "success": counts.up_to_most(without_error.filter(snoozed=False)),
        "snoozed": counts.up_to_most(without_error.filter(snoozed=True)),
        **{cause: causes[cause] for cause in Cause.values},
    }


def _labelled(name: str, text: str, label: str, values: Mapping[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"jobqueue_{name}", f"{text} Counted up to {counts.MOST}.", labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
