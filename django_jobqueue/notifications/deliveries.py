"""Claiming what is due for one recipient as a message, and recording what became of it."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID, uuid4

from django.db.models import F, Min, Q, QuerySet

from .. import clock, db, limits
from ..db import transactions
from ..models import JobQueueNotification, LogStatus

Kind = JobQueueNotification.Kind

#: After this long, the claim of a sender that died is over. It outlasts the longest wait for a send.
CLAIM = timedelta(minutes=3)
LONGEST_BACKOFF = timedelta(minutes=15)
#: A refused address may be a mistake in the mail server's set-up, which someone needs time to mend.
UNDELIVERABLE_AFTER = timedelta(days=7)
#: With news of more entries than this, a recipient gets one digest.
MOST_SEPARATE = 5
#: Past so many messages in an hour, a recipient gets one per `_SLOW_PACE`.
MESSAGES_PER_HOUR = 10
_SLOW_PACE = timedelta(minutes=5)
_MOST_ROWS = 5000


class Delivery(NamedTuple):
    claim: UUID
    #: From old to new, all for one destination.
    rows: list[JobQueueNotification]


def _rows() -> QuerySet[JobQueueNotification]:
    return db.rows(JobQueueNotification)


def _due(since: datetime) -> QuerySet[JobQueueNotification]:
    """What has failed after `since` is left to a later round, so that each round ends."""
    is_fresh = Q(delivery_attempts=0) | Q(deliver_at__lte=clock.stored(since))
    unfinished = Q(kind=Kind.REPORT, log_entry__status__in=[LogStatus.IN_PROCESS, LogStatus.ERROR])
    return _rows().filter(is_fresh, deliver_at__lte=clock.stored_now()).exclude(unfinished)


def due_destinations(since: datetime) -> list[str]:
    """Those that have not failed yet come first."""
    destinations = _due(since).values("destination").annotate(failures=Min("delivery_attempts"))
    return [row["destination"] for row in destinations.order_by("failures", "destination")]


def claim(destination: str, since: datetime) -> Delivery | None:
    """`None` if someone else was faster, or if the recipient has had too many messages lately."""
    due = _due(since).filter(destination=destination).order_by("pk")
    now = clock.now()
    token = uuid4()
    alerts = dict(due.exclude(kind=Kind.REPORT).values_list("pk", "entry")[:_MOST_ROWS])
    if alerts and (next_allowed_at := _next_allowed_at(destination, now)) > now:
        with transactions.write():
            still_due = _rows().filter(pk__in=alerts, deliver_at__lte=clock.stored(now))
            still_due.update(deliver_at=clock.stored_start(next_allowed_at), claim=None)
        alerts = {}
    wanted = _one_message(destination, alerts, now) if alerts else list(due.values_list("pk", flat=True)[:1])
    is_free = Q(deliver_at__lte=clock.stored(now)) | Q(deliver_at__isnull=False, claim=None) & ~Q(
        kind=Kind.REPORT
    )
    with transactions.write():
        _rows().filter(is_free, pk__in=wanted).update(
            claim=token, deliver_at=clock.stored_start(clock.now() + CLAIM)
        )
    rows = list(_rows().filter(pk__in=wanted, claim=token).select_related("report").order_by("pk"))
    return Delivery(token, rows) if rows else None


def _one_message(destination: str, alerts: Mapping[int, UUID | None], now: datetime) -> Collection[int]:
    subjects = {entry or key for key, entry in alerts.items()}
    if (
        len(subjects) <= MOST_SEPARATE
        and len(_sent_lately(destination, now)) + len(subjects) <= MESSAGES_PER_HOUR
    ):
        oldest = next(iter(alerts))
        alerts = {key: entry for key, entry in alerts.items() if (entry or key) == (alerts[oldest] or oldest)}
    # What waits for these entries goes along, so that older news never arrives after newer.
    waiting = _rows().filter(destination=destination, deliver_at__isnull=False, claim=None)
    waiting = waiting.filter(entry__in={*alerts.values()} - {None}).exclude(kind=Kind.REPORT)
    return {*alerts, *waiting.order_by("pk").values_list("pk", flat=True)[:_MOST_ROWS]}


def _sent_lately(destination: str, now: datetime) -> list[datetime]:
    """When the hour's latest messages went out, the newest first. The rows of a digest share their time."""
    sent = _rows().filter(destination=destination, delivered_at__gt=clock.stored(now - timedelta(hours=1)))
    times = sent.exclude(kind=Kind.REPORT).order_by("-delivered_at").values_list("delivered_at", flat=True)
    return [clock.aware(moment) for moment in times.distinct()[:MESSAGES_PER_HOUR] if moment]


def _next_allowed_at(destination: str, now: datetime) -> datetime:
    sent = _sent_lately(destination, now)
    return sent[0] + _SLOW_PACE if len(sent) == MESSAGES_PER_HOUR else now


def record(delivery: Delivery, error: str, *, undeliverable: bool = False) -> None:
    """Without an error it was delivered. After an outage it is tried again, however often it has failed."""
    rows = _rows().filter(pk__in=[row.pk for row in delivery.rows])
    tried = {"claim": None, "delivery_attempts": F("delivery_attempts") + 1}
    with transactions.write():
        if error:
            failures = max(row.delivery_attempts for row in delivery.rows) + 1
            retry_at = clock.now() + min(timedelta(seconds=2 ** min(failures, 20)), LONGEST_BACKOFF)
            ours = rows.filter(claim=delivery.claim)
            failed = {"delivery_error": limits.bounded(error, 500)}
            if undeliverable:
                old = ours.filter(created_at__lt=clock.stored(clock.now() - UNDELIVERABLE_AFTER))
                old.update(deliver_at=None, **failed, **tried)
            ours.update(deliver_at=clock.stored_start(retry_at), **failed, **tried)
        else:
            rows.update(deliver_at=None, delivered_at=clock.stored_now(), delivery_error="", **tried)
