"""Enqueues and cancels the jobs while the faults go on, as a web process would."""

import queue
import threading
import time
from dataclasses import asdict
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection, transaction

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import JobQueueEntry
from tests.soak.app import jobs
from tests.soak.journal import note
from tests.soak.workload import OWNER, Plan


class Feeder(threading.Thread):
    """A thread, because a frozen database blocks it."""

    def __init__(self):
        super().__init__(daemon=True)
        #: A list of plans to enqueue, or one plan to cancel.
        self.batches = queue.SimpleQueue()

    def run(self):
        while batch := self.batches.get():
            if isinstance(batch, Plan):
                _despite_outages(_cancel, batch)
                continue
            if free := [plan for plan in batch if not plan.after]:
                _despite_outages(_store, free)
            # One by one, so that a prerequisite may end just as an entry begins to wait for it.
            for plan in batch:
                if plan.after:
                    _despite_outages(_store, [plan])
            note("enqueued", jobs=[plan.name for plan in batch])
            # Enqueueing the same night twice must post once.
            for plan in batch:
                if plan.category == "POSTING":
                    _despite_outages(lambda plan, retry: enqueue(jobs.post, **_fields(plan)), plan)
                if plan.cancel == "enqueued":
                    _despite_outages(_cancel, plan)
        connection.close()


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


def _store(batch, retry):
    # A commit may have gone through just as the connection broke.
    if retry and JobQueueEntry.objects.filter(description=batch[0].name).exists():
        return
    with transaction.atomic():
        enqueue_many(jobs.work, [_fields(plan) for plan in batch if not plan.company])
        enqueue_many(jobs.post, [_fields(plan) for plan in batch if plan.company])


def _fields(plan):
    fields = {
        "description": plan.name,
        "parameters": asdict(plan) | {"after": list(plan.after)},
        "max_attempts": plan.max_attempts,
        "category": plan.category,
        "priority": plan.priority,
        "rerun_delay": plan.rerun_delay,
        "recurring": plan.recurring,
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
