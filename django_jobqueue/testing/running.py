"""`run_due`: the dispatcher's and the worker's steps, taken one after another."""

import logging
from datetime import timedelta
from functools import partial

from .. import clock, db, notifications
from ..lifecycle import batch_status, blocking, claim, lanes, maintenance, rate_limits
from ..lifecycle.claim import NoRun
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueState, Status
from . import inline_job, time_travel

logger = logging.getLogger("django_jobqueue")


#: Runs at one point in time, beyond one for each entry that was Ready, before it counts as a loop.
MOST_EXTRA_RUNS = 1000

_INSTANT = timedelta(microseconds=1)


def run_due(advance: timedelta | float | None = None) -> list[JobQueueLogEntry]:
    """Run what is due, and what falls due within `advance`. Returns the new log rows, oldest first.

    A job's failure is recorded as usual; a receiver's error is raised. The time stays advanced until the
    test ends.
    """
    left = _as_duration(advance)
    logs = db.rows(JobQueueLogEntry).order_by("pk")
    last_before = logs.values_list("pk", flat=True).last() or 0
    if mismatch := JobQueueState.current().environment_mismatch():
        logger.error("%s", mismatch)
        return []
    time_travel.begin()
    claimant = lanes.Claimant()
    _run_until_idle(claimant)
    while left:
        # Only the jumps count, so that the time which the test itself takes never cuts off the last run.
        jump = min(_until_next_event(claimant), left)
        time_travel.move_forward(jump)
        left -= jump
        _run_until_idle(claimant)
    return list(logs.filter(pk__gt=last_before))


def _as_duration(advance: timedelta | float | None) -> timedelta:
    if isinstance(advance, bool) or not isinstance(advance, timedelta | int | float | None):
        raise TypeError(f"advance must be a timedelta or a number of seconds, not {advance!r}.")
    duration = advance if isinstance(advance, timedelta) else timedelta(seconds=advance or 0)
    if duration < timedelta():
        raise ValueError("advance must not be negative.")
    return duration


def _run_until_idle(claimant: lanes.Claimant) -> None:
    """Do all that there is to do without moving the time."""
    blocking.clear_outdated()
    most = db.rows(JobQueueEntry).filter(status=Status.READY).count() + MOST_EXTRA_RUNS
    for _ in range(most):
        maintenance.expire_and_resume(inline_job.commit)
        if not (_take_one(claimant) or _settle_batches(claimant)):
            break
    else:
        last = db.rows(JobQueueLogEntry).order_by("pk").last()
        raise AssertionError(
            f"run_due() gave up after {most} runs with work still due; the last was {last}. "
            "Does a job or a receiver enqueue or restart work without end?"
        )
    maintenance.refuse_unknown_objects(inline_job.commit)
    with inline_job.running_commit_callbacks():
        notifications.alert_late_runs()
        notifications.deliver_due()


def _take_one(claimant: lanes.Claimant) -> bool:
    for lane in lanes.due_lanes(claimant, clock.now()):
        claimed = inline_job.commit(partial(claim.start_next, claimant, lane))
        if isinstance(claimed, claim.Run):
            inline_job.run(claimed)
        if claimed is not NoRun.NOTHING_DUE:
            return True
    return False


def _settle_batches(claimant: lanes.Claimant) -> bool:
    """Says whether a callback ran."""
    batch_ids = batch_status.worth_a_look()
    maintenance.settle_batches(batch_ids, inline_job.commit)
    return bool(batch_ids) and _take_one(claimant)


def _until_next_event(claimant: lanes.Claimant) -> timedelta:
    now = clock.now()
    due = maintenance.read_due()
    openings = rate_limits.openings()
    heads = [
        max(lane.head, openings.get(lane.category or "", lane.head))
        for lane in lanes.due_lanes(claimant, now, lanes.HORIZON)
    ]
    waits = [at - now for at in (*heads, due.transition_at, due.delivery_at) if at is not None]
    # What fell due a moment ago is next. For what is stuck, the steps double, so that it stalls nothing.
    return min([lanes.HORIZON, *map(abs, waits)]) or _INSTANT
