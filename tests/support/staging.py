"""A worker's steps, one at a time and in this process, so that a test can choose their order."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from django_jobqueue import db
from django_jobqueue.lifecycle import lanes, maintenance
from django_jobqueue.lifecycle.claim import NoRun, Run
from django_jobqueue.models import JobQueueLogEntry
from django_jobqueue.runtime.worker.claimer import Claimer


class StagedClaimer(Claimer):
    """No job starts, so the receivers' callbacks follow a claim at once."""

    def claim(self):
        claimed = super().claim()
        self.run_callbacks()
        return claimed

    def record(self, run, outcome, *, and_claim):
        """The entry as the outcome left it, and the next run if one came with the same commit."""
        (entry,), runs = self.record_all([(run, outcome)], claim_up_to=int(and_claim))
        self.run_callbacks()
        return entry, next(iter(runs), None)


def claimer(name="worker"):
    return StagedClaimer(lanes.Claimant(holder=name), lambda: True)


def claim(worker=None):
    """The next run, or `None`."""
    worker = worker or claimer()
    while (claimed := worker.claim()) is NoRun.PUT_ASIDE:
        pass
    return claimed if isinstance(claimed, Run) else None


def lapse(run):
    JobQueueLogEntry.objects.filter(pk=run.info.log_id).update(lease_until=0)


def recover(run):
    lapse(run)
    maintenance.recover_runs([run.info.log_id])


def race(first, second):
    """`second` starts once `first` has done all but commit. Returns the result of each.

    `first` commits when `second` has ended or has had time to run into its locks.
    """
    written, may_commit = threading.Event(), threading.Event()

    def late(ending):
        def end():
            written.set()
            may_commit.wait(60)
            ending()

        return end

    def hold_back_the_commit():
        own = db.connection()
        own.commit, own.rollback = late(own.commit), late(own.rollback)
        own.execute_wrappers.append(commit_apart)

    def commit_apart(execute, sql, *arguments):
        """On PostgreSQL the queue sends it with its last statements."""
        return execute(sql.removesuffix(";COMMIT"), *arguments)

    def in_a_thread(step, prepare=lambda: None):
        try:
            prepare()
            return step()
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as threads:
        try:
            leader = threads.submit(in_a_thread, first, hold_back_the_commit)
            assert written.wait(30), leader.result(0)
            follower = threads.submit(in_a_thread, second)
            follower.add_done_callback(lambda _: may_commit.set())
            may_commit.wait(0.4)
        finally:
            may_commit.set()
        return leader.result(60), follower.result(60)
