"""Drives the real claimer and maintenance step by step, in this process and on a clock that tests move."""

from datetime import UTC, datetime, timedelta
from itertools import count

from django_jobqueue import enqueue
from django_jobqueue.lifecycle import maintenance
from django_jobqueue.lifecycle.claim import NoRun
from django_jobqueue.models import JobQueueEntry, tracking
from django_jobqueue.runtime.job import call
from django_jobqueue.runtime.worker import claimer
from tests.support import staging
from tests.support.testapp.objects import rules

#: A Monday.
START = datetime(2027, 1, 4, 9, tzinfo=UTC)


def at(text):
    """A time of 2027 in UTC, written as 01-04 09:00."""
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


def fresh(entry):
    return JobQueueEntry.objects.get(pk=entry.pk)


def state(entry):
    entry = fresh(entry)
    return entry.status, entry.attempts


def next_start(entry):
    return fresh(entry).earliest_start


def logged(entry, field):
    return list(entry.log_entries.order_by("pk").values_list(field, flat=True))


def fail(job):
    raise RuntimeError("No paper.")


def idle(job):
    job.nothing_to_do()


class Watcher:
    def __init__(self):
        self.progress, self.stopping = [], False

    def report(self, progress):
        self.progress.append(tuple(progress))

    def stop_requested(self):
        return self.stopping


class Queue:
    def __init__(self, traveller):
        self._traveller = traveller
        self._workers = {}
        self._numbers = count()
        self.watcher = Watcher()

    def go_to(self, moment):
        self._traveller.move_to(at(moment) if isinstance(moment, str) else moment)

    def wait(self, **duration):
        self._traveller.shift(timedelta(**duration))

    def add(self, **fields):
        return enqueue(rules.scripted, **fields)

    def maintain(self):
        maintenance.expire_and_resume()

    def claim(self):
        """The next run, now In Process and held by a worker of its own; `None` if nothing may start."""
        self.maintain()
        worker = staging.claimer(f"worker {next(self._numbers)}")
        for _ in range(50):
            claimed = worker.claim()
            if claimed is NoRun.NOTHING_DUE:
                return None
            if claimed is not NoRun.PUT_ASIDE:
                self._workers[claimed.info.log_id] = worker
                return claimed
        raise AssertionError("The same entry is put aside over and over.")

    def complete(self, run, step=None):
        """Let the claimed job do `step`, and record what came of it."""
        rules.script["step"] = step
        try:
            outcome, _error = call.perform(tracking.snapshot(run.entry), run.info, self.watcher)
        finally:
            rules.script["step"] = None
        return self.record(run, outcome)

    def record(self, run, outcome):
        if worker := self._workers.get(run.info.log_id):
            return worker.record(run, outcome, and_claim=False)[0]
        return claimer.record(run, outcome)  # as Run Once does

    def run(self, step=None):
        """Exactly one run."""
        run = self.claim()
        assert run, "Nothing is due."
        self.complete(run, step)
        return run.entry

    def drain(self, step=None):
        """The entries that ran, in order, until none was due."""
        ran = []
        while run := self.claim():
            self.complete(run, step)
            ran.append(run.entry)
            assert len(ran) < 200, "The queue does not come to rest."
        return ran


def edit(entry, actor=None, expect=None, **fields):
    entry = fresh(entry)
    for name, value in fields.items():
        setattr(entry, name, value)
    entry.save(user=actor, expect=expect)
    return entry
