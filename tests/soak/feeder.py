"""Enqueues and cancels the jobs while the faults go on, as a web process would."""

import queue
import threading
import time
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import InterfaceError, OperationalError, connection, transaction

from django_jobqueue import enqueue, enqueue_batch, enqueue_many
from django_jobqueue.models import JobQueueBatch, JobQueueEntry
from tests.soak.app import jobs
from tests.soak.journal import note
from tests.soak.workload import CALLBACKS, OWNER


class Feeder(threading.Thread):
    """A thread, because a frozen database blocks it."""

    def __init__(self):
        super().__init__(daemon=True)
        self._orders = queue.SimpleQueue()

    def run(self):
        while order := self._orders.get():
            order()
        connection.close()

    def end(self):
        self._orders.put(None)

    def enqueue(self, plans):
        self._orders.put(lambda: _enqueue(plans))

    def cancel(self, plan):
        self._orders.put(lambda: _despite_outages(_cancel, plan))

    def enqueue_batch(self, batch):
        self._orders.put(lambda: _despite_outages(_store_batch, batch))

    def restart_batch(self, batch):
        self._orders.put(lambda: _despite_outages(_restart_batch, batch))

    def cancel_batch(self, batch):
        self._orders.put(lambda: _despite_outages(_cancel_batch, batch))


def _enqueue(plans):
    if free := [plan for plan in plans if not plan.after]:
        _despite_outages(_store, free)
    # One by one, so that a prerequisite may end just as an entry begins to wait for it.
    for plan in plans:
        if plan.after:
            _despite_outages(_store, [plan])
    note("enqueued", jobs=[plan.name for plan in plans])
    # Enqueueing the same night twice must post once.
    for plan in plans:
        if plan.category == "POSTING":
            _despite_outages(lambda plan, retry: enqueue(jobs.post, **_fields(plan)), plan)
        if plan.cancel == "enqueued":
            _despite_outages(_cancel, plan)


def _despite_outages(write, what):
    retry = False
    while True:
        try:
            return write(what, retry)
        except (OperationalError, InterfaceError):
            connection.close()
            retry = True
            time.sleep(0.2)


def _cancel(plan, retry):
    JobQueueEntry.objects.get(description=plan.name).cancel()
    note("cancel returned", job=plan.name)


def _store(plans, retry):
    # A commit may have gone through just as the connection broke.
    if retry and JobQueueEntry.objects.filter(description=plans[0].name).exists():
        return
    with transaction.atomic():
        enqueue_many(jobs.work, [_fields(plan) for plan in plans if not plan.company])
        enqueue_many(jobs.post, [_fields(plan) for plan in plans if plan.company])


def _store_batch(batch, retry):
    if not (retry and JobQueueBatch.objects.filter(description=batch.name).exists()):
        enqueue_batch(
            (
                (jobs.post if plan.company else jobs.work).using(**_fields(plan)).prepare()
                for plan in batch.members
            ),
            description=batch.name,
            user=User.objects.get(pk=OWNER),
            **{
                name: jobs.call_back.using(description=batch.callback_name(name)).prepare()
                for name in CALLBACKS
            },
        )
    note("enqueued", jobs=[plan.name for plan in batch.plans])


@transaction.atomic
def _restart_batch(batch, retry):
    """Under new names, so that the checker can tell the second cycle from the first."""
    stored = JobQueueBatch.objects.get(description=batch.name)
    for name, plan in batch.mended.items():
        stored.entries.filter(description=name).update(
            description=plan.name, parameters=plan.as_parameters(), max_attempts=plan.max_attempts
        )
    stored.restart_failed()


def _cancel_batch(batch, retry):
    JobQueueBatch.objects.get(description=batch.name).cancel(stop=batch.stop)


def _fields(plan):
    fields = {
        "description": plan.name,
        "parameters": plan.as_parameters(),
        "max_attempts": plan.max_attempts,
        "category": plan.category,
        "priority": plan.priority,
        "rerun_delay": plan.rerun_delay,
        "recurring": plan.recurring,
        "partition": plan.partition,
    }
    if plan.name.endswith(("0", "5")):
        fields["user_id"] = OWNER
    if plan.company:
        fields |= {"unique_key": plan.name, "unique_for": timedelta(days=1)}
    if plan.concurrency_key:
        fields["concurrency_key"] = plan.concurrency_key
    if plan.after:
        fields["run_after"] = list(JobQueueEntry.objects.filter(description__in=plan.after))
    if plan.failure == "hang":
        fields["job_timeout"] = timedelta(seconds=1)
    return fields
