"""The dispatcher's and the worker's steps, one at a time, in this process and on a clock that tests move."""

from datetime import UTC, datetime, timedelta

from django_jobqueue import clock, enqueue
from django_jobqueue.lifecycle import claim, finish, lanes, maintenance, receivers
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.runtime.job import call
from tests.testapp.objects import rules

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
        self.watcher = Watcher()

    def go_to(self, moment):
        self._traveller.move_to(at(moment) if isinstance(moment, str) else moment)

    def wait(self, **duration):
        self._traveller.shift(timedelta(**duration))

    def add(self, **fields):
        return enqueue(rules.scripted, **fields)

    def upkeep(self):
        duties = [
            (maintenance.due_to_resume, maintenance.resume),
            (maintenance.due_to_expire, maintenance.expire),
        ]
        for find, transition in duties:
            for entry_id in list(find(clock.now()).values_list("pk", flat=True)):
                receivers.commit_despite_receivers(lambda: transition(entry_id))  # noqa: B023

    def claim(self):
        """The next run, now In Process; `None` if nothing may start."""
        self.upkeep()
        claimant = lanes.Claimant()
        for _ in range(50):
            for lane in lanes.due_lanes(claimant, clock.now()):
                claimed = receivers.commit_despite_receivers(lambda: claim.start_next(claimant, lane))  # noqa: B023
                if isinstance(claimed, claim.Run):
                    return claimed
                if claimed:
                    break
            else:
                return None
        raise AssertionError("The same entry is put aside over and over.")

    def complete(self, run, step=None):
        """Let the claimed job do `step`, and record what came of it."""
        rules.script["step"] = step
        try:
            outcome, _error = call.perform(run.entry, run.info, self.watcher)
        finally:
            rules.script["step"] = None
        return self.record(run, outcome)

    def record(self, run, outcome):
        return receivers.commit_despite_receivers(
            lambda: finish.record(run.entry.pk, run.info.log_id, outcome)
        )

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
