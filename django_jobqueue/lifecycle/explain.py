"""An entry in words and times: what its schedule will do, why it is not starting, and how it last failed."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db, formatting, trouble
from ..models import Cause, JobQueueCategory, JobQueueEntry, LogStatus, Trigger
from ..models.choices import WAITING, MissedRuns, Origin, Status
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..models.runner import JobQueueRunner
from . import (
    concurrency_keys,
    edit,
    finish,
    lanes,
    missed_runs,
    obstacles,
    permissions,
    planning,
    prerequisites,
    rate_limits,
    silent_runs,
    slots,
    validation,
)
from .obstacles import ShowTime

_MOST_NAMES = 5
#: A failure is nearly always among an entry's last few runs, so a few are read first.
_RUNS_SEARCHED = (30, 10_000)


def why_not_starting(entry: JobQueueEntry, show_time: ShowTime = formatting.zoned_timestamp) -> str:
    """`show_time` writes times as the page or message around the text does."""
    if entry.status == Status.IN_PROCESS:
        return " ".join(_silence(_open_run(entry)))
    if entry.cancel_requested:
        return _("Its batch was cancelled.")
    if entry.status == Status.READY:
        return _while_ready(entry, show_time)
    in_the_way = [*_obstacles(entry, show_time), *_silence(_open_run(entry))]
    if entry.status != Status.FINISHED and has_done_its_work(entry, last_run_of_one_off(entry)):
        repeat = _("Its last run succeeded, so another start would repeat all that it did.")
        gave_up = entry.status == Status.ERROR
        standstill = [_("It is still in Error.")] if gave_up else _by_status(entry, show_time)
        return " ".join([*standstill, repeat, *in_the_way])
    if entry.status == Status.ON_HOLD and not in_the_way:
        return _("It is on hold. Set Status to Ready starts it.")
    return " ".join([*_by_status(entry, show_time), *in_the_way])


def has_done_its_work(entry: JobQueueEntry, last_run: JobQueueLogEntry | None) -> bool:
    """Whether it is a one-off that has succeeded. Run Once leaves such an entry On Hold or in Error."""
    if entry.recurring or last_run is None or last_run.status != LogStatus.SUCCESS or last_run.snoozed:
        return False
    return last_run.trigger != Trigger.RUN_ONCE or finish.may_finish_entry(entry, last_run.user_id)


def last_run_of_one_off(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    return None if entry.recurring else JobQueueLogEntry.objects.summaries().of_entry(entry.pk).first()


def _open_run(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    return JobQueueLogEntry.objects.open_for(entry.pk).summaries().first()


def _silence(run: JobQueueLogEntry | None) -> Iterator[str]:
    if run and silent_runs.is_silent(run):
        yield _("Its worker on %s has fallen silent, and no dispatcher has recovered the run.") % run.host


def _by_status(entry: JobQueueEntry, show_time: ShowTime) -> Iterator[str]:
    start = next_start(entry)
    if entry.status == Status.FINISHED:
        if entry.cancelled:
            yield _("It was cancelled.")
        else:
            yield _("It has expired.") if entry.expired else _("It has finished.")
    elif entry.status == Status.ON_HOLD:
        yield _("It is on hold.")
    elif entry.status == Status.ON_HOLD_INACTIVE and entry.earliest_start:
        if entry.snooze_message is None:
            yield _("It had nothing to do, and sleeps until %s.") % show_time(entry.earliest_start)
        else:
            yield _("It is snoozed until %s, or until it is woken.") % show_time(entry.earliest_start)
            yield from filter(None, [entry.snooze_message])
    elif start:
        yield _("It gave up, and starts afresh at its next occurrence, %s.") % show_time(start)
    else:
        yield _("It gave up, and waits for someone to restart it.")


def _obstacles(entry: JobQueueEntry, show_time: ShowTime) -> Iterator[str]:
    """What would keep an entry that is not Ready from running, even if it became Ready."""
    expired = obstacles.passed_expiration(entry, show_time)
    if entry.status != Status.FINISHED:
        owner = permissions.fresh_user(entry.user_id)
        yield from (obstacle.sentence for obstacle in obstacles.of(entry, owner, show_time))
    elif expired:
        yield expired.sentence
    if not expired and entry.status == Status.ON_HOLD_INACTIVE and not next_start(entry):
        yield _("It expires before its next start.")
    if entry.is_batch_member and entry.batch and entry.batch.cancelled_at:
        yield _("Its batch was cancelled, so it cannot run again.")


def _while_ready(entry: JobQueueEntry, show_time: ShowTime) -> str:
    reasons = list(_reasons_to_wait(entry, show_time))
    if not _is_due(entry):
        return " ".join(reasons)
    taken = list(_slots(entry))
    # Read last: if a worker has claimed the entry meanwhile, the slots that are taken are its own.
    run = _open_run(entry)
    if run and run.trigger != Trigger.RUN_ONCE:
        return " ".join(_silence(run))
    if run:
        reasons.append(next(_silence(run), _("It is running in the foreground.")))
    return " ".join([*reasons, *taken])


def _is_due(entry: JobQueueEntry) -> bool:
    return entry.earliest_start is not None and clock.aware(entry.earliest_start) <= clock.now()


def _reasons_to_wait(entry: JobQueueEntry, show_time: ShowTime) -> Iterator[str]:
    state = JobQueueState.current()
    if mismatch := state.environment_mismatch():
        yield mismatch
    if state.paused:
        yield _("The whole queue is paused.")
    yield from _dispatchers(entry)
    if held := obstacles.held_category(entry):
        yield held.sentence
    if unfit := obstacles.unfit_owner(entry, permissions.fresh_user(entry.user_id)):
        yield _("Its run will be refused: %s") % unfit.sentence
    yield from _time(entry, show_time)
    yield from filter(None, [what_it_waits_for(entry)])


def what_it_waits_for(entry: JobQueueEntry) -> str:
    names = [f"“{other}” ({standing(other)})" for other in prerequisites.unmet(entry)]
    return _("It waits for these to succeed: %s.") % some_of(names) if names else ""


def standing(entry: JobQueueEntry) -> str:
    """Its status, or how it ended if Finished would suggest a success."""
    if entry.cancelled:
        return _("Cancelled")
    return _("Expired") if entry.expired else entry.get_status_display()


def _dispatchers(entry: JobQueueEntry) -> Iterator[str]:
    live = JobQueueRunner.live()
    serving = [dispatcher for dispatcher in live if dispatcher.serves(entry.category_id)]
    if not live:
        yield _("No dispatcher is running. Start one with: manage.py run_jobqueue")
    elif not serving:
        yield _("No running dispatcher takes entries of its category.")
    elif not any(dispatcher.knows(entry.object_type, entry.object_id) for dispatcher in serving):
        values = {"type": entry.object_type, "id": entry.object_id}
        yield _("No running dispatcher knows the %(type)s “%(id)s”.") % values
    elif _is_due(entry):
        for dispatcher in serving:
            troubles = dispatcher.present_troubles
            yield from (
                f"{dispatcher}: {troubles[code]}" for code in sorted(trouble.STOPS_WORK & troubles.keys())
            )


def _time(entry: JobQueueEntry, show_time: ShowTime) -> Iterator[str]:
    now = clock.now()
    start = clock.aware(entry.earliest_start)
    try:
        schedule = validation.valid_schedule(entry)
    except ValidationError as error:
        yield _("Its schedule is invalid: %s") % " ".join(error.messages)
        return
    if start is None:
        return
    opening = None if planning.is_forced(entry) else schedule.next_start(max(start, now))
    if expired := obstacles.passed_expiration(entry, show_time):
        yield expired.sentence
    elif schedule.expiration and start > schedule.expiration:
        yield _("It expires before its next start.")
    elif start <= now and missed_runs.is_too_late(entry, schedule, now):
        yield _("Its run of %s is too late to start, and will be skipped.") % show_time(
            entry.scheduled_for or start
        )
    elif opening and opening > start and not schedule.may_start(start, now):
        closed = entry.calendar and entry.calendar.is_closed(schedule.occurrence_at(now).anchor.date())
        if closed and not schedule.is_dated:
            values = {"calendar": entry.calendar, "time": show_time(opening)}
            yield _("Today is closed in the calendar %(calendar)s. It starts at %(time)s.") % values
        else:
            yield _("It is outside its days and times, and starts at %s.") % show_time(opening)
    elif start > now:
        yield (_("It is retried at %s.") if entry.attempts else _("It is not due until %s.")) % show_time(
            start
        )


def _slots(entry: JobQueueEntry) -> Iterator[str]:
    if entry.category:
        yield from limits_reached(entry, entry.category)
    if entry.concurrency_key and not _is_first_in_line(entry):
        yield _("Another entry with the concurrency key “%s” goes first.") % entry.concurrency_key
    yield from filter(None, [key_in_use(entry, "unique_slot")])


def key_in_use(entry: JobQueueEntry, column: str) -> str:
    """Blank unless another entry's run has its key in that column of the log."""
    key = slots.of_keys(entry)[column]
    others = JobQueueLogEntry.objects.open().exclude(open_for=entry.pk)
    return slots.key_is_in_use(column, key) if key and others.filter(**{column: key}).exists() else ""


def limits_reached(entry: JobQueueEntry, category: JobQueueCategory) -> Iterator[str]:
    limit = category.max_concurrency
    if limit and JobQueueLogEntry.objects.open().filter(category_code=category.code).count() >= limit:
        yield slots.category_is_full(category.code, limit)
    limit = category.max_per_partition
    if limit and entry.partition and len(slots.of_partition(category.code, entry.partition)) >= limit:
        yield slots.partition_is_full(category.code, entry.partition, limit)
    if category.rate_limit and rate_limits.holds_back(category):
        yield rate_limits.why_not_now(category)


def _is_first_in_line(entry: JobQueueEntry) -> bool:
    connection = db.connection()
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT 1 FROM {lanes.ENTRIES} e WHERE e.id = %s AND {concurrency_keys.first_in_line_sql()}",
            [entry._meta.pk.get_db_prep_value(entry.pk, connection), db.time_parameter(clock.now())],
        )
        return cursor.fetchone() is not None


def upcoming_runs(instance: JobQueueEntry, count: int, after: datetime) -> list[datetime]:
    entry = edit.as_edited(instance)
    schedule = validation.valid_schedule(entry)
    if entry.start_within and (first := schedule.first(after)) and after - first.at > entry.start_within:
        return []  # only a one-off can be overdue from the start
    return [clock.stored(run) for run in schedule.upcoming(count, after)]


def schedule_in_words(instance: JobQueueEntry, needed: Sequence[JobQueueEntry] | None = None) -> str:
    """`needed` takes the place of its prefetched prerequisites."""
    try:
        entry = edit.as_edited(instance)
        when = validation.valid_schedule(entry).describe(str(entry.calendar or ""))
    except ValidationError as error:
        return _("Invalid schedule: %(problems)s") % {"problems": " ".join(error.messages)}
    if needed is None:
        needed = list(getattr(instance, "_prefetched_objects_cache", {}).get("run_after", ()))
    return "; ".join([when, *_conditions(entry, needed)])


def _conditions(entry: JobQueueEntry, needed: Sequence[JobQueueEntry]) -> Iterator[str]:
    if needed:
        yield _("after %s") % some_of([f"“{other}”" for other in needed])
    if entry.recurring and entry.missed_runs == MissedRuns.ALL:
        yield _("each missed run is made up")
    if entry.start_within:
        yield _("skipped if more than %s late") % formatting.exact_duration(entry.start_within)
    elif entry.recurring and entry.missed_runs == MissedRuns.SKIP:
        yield _("missed runs are skipped")
    if entry.concurrency_key:
        yield _("one at a time for “%s”") % entry.concurrency_key


def some_of(names: Sequence[str]) -> str:
    more = [_("%d more") % (len(names) - _MOST_NAMES)] if len(names) > _MOST_NAMES else []
    return ", ".join([*names[:_MOST_NAMES], *more])


def planned_runs(
    entry: JobQueueEntry, count: int, until: datetime | None = None, apart: timedelta = timedelta()
) -> list[datetime]:
    """The next start and those that follow on its grid. Runs less than `apart` after another are left out."""
    schedule = validation.valid_schedule(entry)
    now = clock.now()
    if entry.earliest_start is None:
        return []
    at: datetime | None = max(clock.aware(entry.earliest_start), now)
    last = planning.current_occurrence(entry, schedule)
    limits = [limit for limit in (until, schedule.expiration) if limit]
    runs: list[datetime] = []
    while at and len(runs) < count and all(at <= limit for limit in limits):
        runs.append(at)
        if not entry.recurring or entry.origin == Origin.RUN_NOW_FROM_HOLD:
            break
        # After a restart or Run Now, the stored occurrence is still to come.
        if not (last and last.at > at + apart):
            last = schedule.following(last or schedule.occurrence_at(at), at + apart)
        at = last.at if last else None
    return runs


def next_start(entry: JobQueueEntry) -> datetime | None:
    """The Earliest Start, if the entry will start then without anyone's help."""
    starts_afresh = entry.status == Status.ERROR and entry.recurring
    start = entry.earliest_start if entry.status in WAITING or starts_afresh else None
    expires_first = start and planning.is_past_expiration(entry, max(clock.aware(start), clock.now()))
    return None if expires_first else start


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


def waiting_since(entry: JobQueueEntry, *holds_ended: datetime | None) -> datetime:
    """From when a Ready entry counts as overdue: never from before it was Ready, or from during a hold."""
    moments = (entry.earliest_start, entry.last_ready_state, *holds_ended)
    return max((clock.aware(moment) for moment in moments if moment), default=clock.now())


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
