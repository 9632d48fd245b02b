"""The month's billing as one batch, with a summary each time it stops."""

from typing import Any

from django_jobqueue import GiveUp, Job, codeunit, enqueue_batch
from django_jobqueue.models import JobQueueBatch

from .models import Bill, Subscriber

RETRIED: Any = {"max_attempts": 10, "rerun_delay": 1}


@codeunit(50400, "Bill a subscriber", defaults=RETRIED)
def bill(job: Job, subscriber: Subscriber, month: str) -> None:
    # The messages name no subscriber, so that the batch's page groups them.
    if subscriber.blocked:
        raise GiveUp("The account is blocked.")
    if not subscriber.has_mandate:
        raise GiveUp("There is no direct debit mandate.")
    # An attempt that was killed may have written the bill already.
    Bill.objects.get_or_create(
        subscriber=subscriber, month=month, defaults={"amount": subscriber.monthly_fee}
    )


@codeunit(50410, "Sum up the billing", defaults=RETRIED)
def sum_up(job: Job) -> str:
    assert job.batch is not None
    return "{succeeded} of {total} billed, {failed} failed, {cancelled} cancelled.".format(
        **job.batch.counts()
    )


@codeunit(50420, "Release the month's bills", defaults=RETRIED)
def release_bills(job: Job, month: str) -> None:
    Bill.objects.filter(month=month).update(released=True)


def bill_month(month: str, user: Any) -> JobQueueBatch:
    """The bills are released only once every subscriber has one."""
    return enqueue_batch(
        (
            bill.using(description=f"Bill subscriber {subscriber}").prepare(subscriber, month)
            for subscriber in Subscriber.objects.iterator()
        ),
        description=f"Billing for {month}",
        on_complete=sum_up.prepare(),
        on_success=release_bills.prepare(month),
        user=user,
    )
