"""Claiming what is due for one recipient as a message, and recording what became of it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID, uuid4

from django.db.models import F, Min, Q, QuerySet

from .. import clock, db, limits
from ..db import transactions
from ..models import JobQueueNotification, LogStatus
from . import digests, recipients
from .failures import ContentRefused, NotDelivered

Kind = JobQueueNotification.Kind

#: After this long, the claim of a sender that died is over. It outlasts the longest wait for a send.
CLAIM = timedelta(minutes=3)
LONGEST_BACKOFF = timedelta(minutes=15)
#: For a message whose content was refused for good. Frequent tries would harm the sender's reputation.
_LONGEST_REFUSAL_BACKOFF = timedelta(days=1)
#: A refused address may be a mistake in the mail server's set-up, which someone needs time to mend.
UNDELIVERABLE_AFTER = timedelta(days=7)
#: With alerts about more entries than this, a recipient gets one digest.
MOST_SEPARATE = 5
#: Past so many messages in an hour, a recipient gets one per `_SLOW_PACE`.
MESSAGES_PER_HOUR = 10
_SLOW_PACE = timedelta(minutes=5)
_MOST_ROWS = 5000
#: When a refused digest has been split into this many parts, a neutral message tests the server again.
_PARTS_BEFORE_TEST = 16
_HOUR = timedelta(hours=1)
_ERROR_LENGTH = 500
_TRIED = {"claim": None, "delivery_attempts": F("delivery_attempts") + 1}


class Delivery(NamedTuple):
    claim: UUID
    #: From old to new, all for one destination.
    rows: list[JobQueueNotification]
    #: The recipient has lately refused one message and taken another.
    is_known_to_filter: bool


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
    same_route = Q()
    if recipients.is_replaced_url(destination):
        # Routes that shared this URL may each have another in its place.
        same_route = Q(recipient=due.values_list("recipient", flat=True).first() or "")
    alerts = _alerts_to_send(destination, due, same_route, clock.now())
    if not (wanted := alerts or _sent_by_itself(due.filter(same_route))):
        return None
    token = uuid4()
    with transactions.write():
        # Another process that chose the same rows waits here, and then counts this claim among the messages.
        list(db.locked_rows(JobQueueNotification).filter(pk=min(wanted)).values_list("pk"))
        now = clock.now()
        if alerts and _next_allowed_at(_sent_lately(destination, now), now) > now:
            return None
        waits = Q(deliver_at__isnull=False, claim=None) & ~Q(kind=Kind.REPORT)
        _rows().filter(Q(deliver_at__lte=clock.stored(now)) | waits, pk__in=wanted).update(
            claim=token, deliver_at=clock.stored_start(now + CLAIM)
        )
    rows = list(_rows().filter(pk__in=wanted, claim=token).select_related("report").order_by("pk"))
    if not rows:
        return None
    return Delivery(token, rows, _is_known_to_filter(rows, now))


def _is_known_to_filter(rows: Sequence[JobQueueNotification], now: datetime) -> bool:
    set_apart = _waiting(rows[0].destination).filter(part__isnull=False)
    if rows[0].part is None:
        return set_apart.filter(created_at__gt=clock.stored(now - _HOUR)).exists()
    # Each halving adds one part. With so many, the server may be refusing everything.
    return (
        len(rows) == 1
        or set_apart.filter(refused=None).values("part").distinct().count() != _PARTS_BEFORE_TEST
    )


def _waiting(destination: str) -> QuerySet[JobQueueNotification]:
    return _rows().filter(destination=destination, deliver_at__isnull=False).exclude(kind=Kind.REPORT)


def _alerts_to_send(
    destination: str, due: QuerySet[JobQueueNotification], same_route: Q, now: datetime
) -> Collection[int]:
    """The rows of the next alert or digest. If the recipient must wait for it, they are put off instead."""
    may_merge = same_route & Q(part=None) & ~Q(kind=Kind.REPORT)
    alerts = dict(due.filter(may_merge).values_list("pk", "entry")[:_MOST_ROWS])
    if not alerts:
        return ()
    sent = _sent_lately(destination, now)
    if (allowed_at := _next_allowed_at(sent, now)) > now:
        still_due = _rows().filter(pk__in=alerts, deliver_at__lte=clock.stored(now))
        with transactions.write():
            still_due.update(deliver_at=clock.stored_start(allowed_at), claim=None)
        return ()
    return _one_message(alerts, _waiting(destination).filter(may_merge, claim=None), len(sent))


def _sent_by_itself(due: QuerySet[JobQueueNotification]) -> Collection[int]:
    """A report, or a part of a refused digest. Neither is merged with other rows, or held back."""
    apart = due.filter(Q(kind=Kind.REPORT) | Q(part__isnull=False)).order_by("delivery_attempts", "pk")
    if (first := apart.values_list("pk", "part").first()) is None:
        return ()
    key, part = first
    return list(due.filter(part=part).values_list("pk", flat=True)) if part else [key]


def _one_message(
    alerts: Mapping[int, UUID | None], waiting: QuerySet[JobQueueNotification], sent_lately: int
) -> Collection[int]:
    subjects = {entry or key for key, entry in alerts.items()}
    if len(subjects) <= MOST_SEPARATE and sent_lately + len(subjects) <= MESSAGES_PER_HOUR:
        oldest = next(iter(alerts))
        alerts = {key: entry for key, entry in alerts.items() if (entry or key) == (alerts[oldest] or oldest)}
    # What waits for these entries goes along, so that an older alert never arrives after a newer one.
    waiting = waiting.filter(entry__in={*alerts.values()} - {None})
    return {*alerts, *waiting.order_by("pk").values_list("pk", flat=True)[:_MOST_ROWS]}


def _sent_lately(destination: str, now: datetime) -> list[datetime]:
    """When the hour's latest messages went out, the newest first. The rows of a digest share their time."""
    sent = _rows().filter(destination=destination, delivered_at__gt=clock.stored(now - _HOUR))
    times = sent.exclude(kind=Kind.REPORT).order_by("-delivered_at").values_list("delivered_at", flat=True)
    # Those that another process is sending count too. They are read first, or one could slip between.
    under_way = _waiting(destination).filter(claim__isnull=False, deliver_at__gt=clock.stored(now))
    return [now] * under_way.values("claim").distinct().count() + [
        clock.aware(moment) for moment in times.distinct()[:MESSAGES_PER_HOUR] if moment
    ]


def _next_allowed_at(sent: list[datetime], now: datetime) -> datetime:
    return sent[0] + _SLOW_PACE if len(sent) >= MESSAGES_PER_HOUR else now


def record_success(delivery: Delivery, remark: str) -> None:
    first = delivery.rows[0]
    with transactions.write():
        _rows_of(delivery.rows).update(
            deliver_at=None,
            delivered_at=clock.stored_now(),
            delivery_error=limits.bounded(remark, _ERROR_LENGTH),
            **_TRIED,
        )
        if first.kind == Kind.REPORT and remark:
            _tell_report_owner(first)
        elif first.part and first.refused:
            # The server now takes what it refused, so the others may share a digest again.
            others = _waiting(first.destination).filter(part__isnull=False, refused=True, claim=None)
            others.update(part=None, refused=None, deliver_at=F("created_at"))


def record_failure(delivery: Delivery, failure: NotDelivered) -> None:
    """After an outage it is tried again, however often it has failed."""
    rows = delivery.rows
    ours = _rows_of(rows).filter(claim=delivery.claim)
    failed = {"delivery_error": limits.bounded(str(failure), _ERROR_LENGTH), **_TRIED}
    now = clock.now()
    retry_at = clock.stored_start(now + _backoff(rows, failure, now))
    with transactions.write():
        if isinstance(failure, ContentRefused) and len(rows) > 1:
            # Each half is due at once, and is halved in turn until the refused row is alone.
            for half in digests.halves(rows):
                _rows_of(half).filter(claim=delivery.claim).update(
                    part=uuid4(), deliver_at=F("created_at"), **failed
                )
            return
        if isinstance(failure, ContentRefused):
            ours.update(part=uuid4(), refused=True)
        elif rows[0].part and not rows[0].refused:
            # The content is not the reason, so the parts are one digest again.
            parts = _waiting(rows[0].destination).filter(part__isnull=False, refused=None)
            parts.filter(claim=None).update(part=None, deliver_at=retry_at)
            ours.update(part=None)
        if failure.permanent:
            if rows[0].kind == Kind.REPORT:
                _tell_report_owner(rows[0])
            ours.filter(created_at__lt=clock.stored(now - UNDELIVERABLE_AFTER)).update(
                deliver_at=None, **failed
            )
        ours.update(deliver_at=retry_at, **failed)


def _rows_of(rows: Sequence[JobQueueNotification]) -> QuerySet[JobQueueNotification]:
    return _rows().filter(pk__in=[row.pk for row in rows])


def _backoff(rows: Sequence[JobQueueNotification], failure: NotDelivered, now: datetime) -> timedelta:
    doubled = timedelta(seconds=2 ** min(max(row.delivery_attempts for row in rows) + 1, 20))
    if isinstance(failure, ContentRefused) and failure.permanent:
        until_given_up = clock.aware(rows[0].created_at) + UNDELIVERABLE_AFTER - now
        return min(doubled, _LONGEST_REFUSAL_BACKOFF, max(until_given_up, LONGEST_BACKOFF))
    return min(doubled, LONGEST_BACKOFF)


def _tell_report_owner(mail: JobQueueNotification) -> None:
    """The row becomes the owner's, and new to them, once."""
    owner = mail.report.user_id if mail.report else None
    _rows_of([mail]).filter(refused=None).update(refused=True, user=owner, read_at=None)
