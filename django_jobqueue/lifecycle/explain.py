"""Why an entry is not starting, in words."""

from collections.abc import Iterator

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db, formatting, trouble
from ..models import JobQueueCategory, JobQueueEntry, Trigger
from ..models.choices import Status
from ..models.log_entry import JobQueueLogEntry
from ..models.queue_state import JobQueueState
from ..models.runner import JobQueueRunner
from . import (
    concurrency_keys,
    forecast,
    lanes,
    missed_runs,
    obstacles,
    past_runs,
    permissions,
    planning,
    prerequisites,
    rate_limits,
    silent_runs,
    slots,
    validation,
)
from .obstacles import ShowTime


def why_not_starting(entry: JobQueueEntry, show_time: ShowTime = formatting.zoned_timestamp) -> str:
    """`show_time` writes times as the page or message around the text does."""
    if entry.status == Status.IN_PROCESS:
        return " ".join(_silence(_open_run(entry)))
    if entry.cancel_requested:
        return _("Its batch was cancelled.")
    if entry.status == Status.READY:
        return _while_ready(entry, show_time)
    in_the_way = [*_obstacles(entry, show_time), *_silence(_open_run(entry))]
    if entry.status != Status.FINISHED and past_runs.has_done_its_work(
        entry, past_runs.last_run_of_one_off(entry)
    ):
        repeat = _("Its last run succeeded, so another start would repeat all that it did.")
        gave_up = entry.status == Status.ERROR
        standstill = [_("It is still in Error.")] if gave_up else _by_status(entry, show_time)
        return " ".join([*standstill, repeat, *in_the_way])
    if entry.status == Status.ON_HOLD and not in_the_way:
        return _("It is on hold. Set Status to Ready starts it.")
    return " ".join([*_by_status(entry, show_time), *in_the_way])


def _open_run(entry: JobQueueEntry) -> JobQueueLogEntry | None:
    return JobQueueLogEntry.objects.open_for(entry.pk).summaries().first()


def _silence(run: JobQueueLogEntry | None) -> Iterator[str]:
    if run and silent_runs.is_silent(run):
        yield _("Its worker on %s has fallen silent, and no dispatcher has recovered the run.") % run.host


def _by_status(entry: JobQueueEntry, show_time: ShowTime) -> Iterator[str]:
    start = forecast.next_start(entry)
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
    if not expired and entry.status == Status.ON_HOLD_INACTIVE and not forecast.next_start(entry):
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
    return _("It waits for these to succeed: %s.") % formatting.some_of(names) if names else ""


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
