"""What an entry's runs tell: whether it has done its work, its attempts, and how it last failed."""

from ..models import Cause, JobQueueEntry, LogStatus, Trigger
from ..models.choices import Status
from ..models.log_entry import JobQueueLogEntry
from . import finish

#: A failure is nearly always among an entry's last few runs, so a few are read first.
_RUNS_SEARCHED = (30, 10_000)


def has_done_its_work(entry: JobQueueEntry, last_run: JobQueueLogEntry | None) -> bool:
    """Whether it is a one-off that has succeeded. Run Once leaves such an entry On Hold or in Error."""
    if entry.recurring or last_run is None or last_run.status != LogStatus.SUCCESS or last_run.snoozed:
        return False
    return last_run.trigger != Trigger.RUN_ONCE or finish.may_finish_entry(entry, last_run.user_id)


def last_run_of_one_off(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    return None if entry.recurring else JobQueueLogEntry.objects.summaries().of_entry(entry.pk).first()


def attempts_made(entry: JobQueueEntry, last_run: JobQueueLogEntry | None = None) -> int | None:
    """In its present cycle; `None` if the log no longer tells. Pass its last run to save a query.

    Giving up raises `attempts` to the maximum, so only the log row has the true number.
    """
    if entry.status != Status.ERROR:
        return entry.attempts
    if last_run is None or last_run.trigger == Trigger.RUN_ONCE:
        runs = JobQueueLogEntry.objects.of_entry(entry.pk).exclude(trigger=Trigger.RUN_ONCE)
        return runs.values_list("attempt", flat=True).first()
    return last_run.attempt


def last_failure(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    """The run that Show Error shows. While the entry has an `error_message`, it is the run behind that.

    Run Once and Stop set no message. So without one, it is the last failed run, or else the last stopped one.
    """
    runs = JobQueueLogEntry.objects.of_entry(entry.pk)
    for size in _RUNS_SEARCHED:
        stopped = None
        for key, outcome, cause, trigger in runs.values_list("pk", "status", "cause", "trigger")[:size]:
            if cause == Cause.STOPPED:
                stopped = stopped or key
            elif outcome == LogStatus.ERROR and not (entry.error_message and trigger == Trigger.RUN_ONCE):
                return runs.filter(pk=key).first()
        if stopped and not entry.error_message:
            return runs.filter(pk=stopped).first()
    return None


def uncleared_failure(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    """`last_failure`, for scripts: not once a later run has cleared it, and never a stop."""
    if entry.error_message:
        return last_failure(entry)
    run = entry.last_run
    return run if run and run.status == LogStatus.ERROR and run.cause != Cause.STOPPED else None
