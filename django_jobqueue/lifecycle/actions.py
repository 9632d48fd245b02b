"""What people and programs can do to an entry. Each action checks the locked row, not the instance."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps

from django.db import transaction
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import Actor
from ..db import pipelines, run_notes, transactions
from ..exceptions import InvalidTransition
from ..models import tracking
from ..models.choices import WAITING, Origin, Status, Trigger
from ..models.entry import JobQueueEntry
from ..models.event import JobQueueEvent, record_event
from ..models.log_entry import JobQueueLogEntry
from ..scheduling import Schedule
from . import batch_status, permissions, planning, prerequisites, status, unique_keys, validation

Change = Callable[[JobQueueEntry, datetime], bool]

_RESTARTABLE = (Status.ERROR, Status.ON_HOLD, Status.ON_HOLD_INACTIVE)


def available(entry: JobQueueEntry, *, running: bool | None = None) -> list[str]:
    """The names of the actions that would do something now, for showing buttons."""
    running = entry.status == Status.IN_PROCESS or (entry.is_running if running is None else running)
    is_barred = entry.is_batch_member and entry.batch is not None and entry.batch.cancelled_at is not None
    in_time = not (is_barred or planning.is_past_expiration(entry, clock.now()))
    fits = {
        "set_status_to_ready": (entry.hold_requested and not entry.cancel_requested)
        or (in_time and entry.status not in (Status.READY, Status.IN_PROCESS)),
        "set_on_hold": entry.status not in (Status.ON_HOLD, Status.FINISHED)
        and not (entry.hold_requested or entry.cancel_requested or is_barred),
        "restart": in_time and entry.status in _RESTARTABLE,
        "run_once": not (running or is_barred),
        "run_now": in_time and not running,
        "stop": running,
        "cancel": entry.status != Status.FINISHED and not entry.cancel_requested,
    }
    return [name for name, allowed in fits.items() if allowed]


def _action(change: Change, name: str = "") -> Callable[[JobQueueEntry, Actor], bool]:
    """`change` alters the locked row's instance. It says, as the action does, whether it did anything."""

    @wraps(change)
    def act(instance: JobQueueEntry, actor: Actor) -> bool:
        permissions.require(actor, permissions.OPERATE)
        with transactions.write():
            entry = status.lock(instance.pk)
            if has_changed := change(entry, clock.now()):
                # Webhooks would flood the history.
                if actor is not None or change.__name__ != JobQueueEvent.Action.WAKE:
                    record_event(entry.pk, name or change.__name__, actor)
                entry = _store(entry)
                db.wake_dispatchers()
                batch_status.follow([entry])
        tracking.refresh_from(instance, entry)
        return has_changed

    return act


def _store(entry: JobQueueEntry) -> JobQueueEntry:
    """Returns the entry as its row is afterwards. A receiver that made a query may have changed it too."""
    with pipelines.joined(db.backend()) as pipeline:
        status.store(entry)
    return (status.lock_if_present(entry.pk) or entry) if pipeline.was_interrupted else entry


def _refuse(entry: JobQueueEntry, action: JobQueueEvent.Action) -> InvalidTransition:
    values = {"action": action.label, "status": entry.get_status_display()}
    return InvalidTransition(_("%(action)s is not possible while the status is %(status)s.") % values)


def _begin_cycle(entry: JobQueueEntry, now: datetime) -> Schedule:
    """The checks and resets that every way of becoming Ready by hand shares."""
    if planning.is_past_expiration(entry, now):
        raise InvalidTransition(_("The entry is past its expiration. Change or clear that first."))
    obj = validation.registered_object(entry)
    if not entry.object_caption:  # it was imported before its object was registered
        entry.object_caption = str(obj.caption)[:250]
        entry.description = entry.description or entry.object_caption
    schedule = validation.valid_schedule(entry)
    permissions.require_owner_may_run(entry)
    batch_status.admit(entry)
    if holder := unique_keys.take(entry):
        raise InvalidTransition(unique_keys.held_by(holder))
    entry.attempts = 0
    entry.snooze_message = None
    return schedule


def _never() -> InvalidTransition:
    return InvalidTransition(_("The schedule has no further start."))


@_action
def set_status_to_ready(entry: JobQueueEntry, now: datetime) -> bool:
    if entry.status == Status.READY:
        return False
    if entry.status == Status.IN_PROCESS:
        if entry.cancel_requested or not entry.hold_requested:
            raise _refuse(entry, JobQueueEvent.Action.SET_STATUS_TO_READY)
        entry.hold_requested = False
        return True
    first = _begin_cycle(entry, now).first(now)
    if first is None:
        raise _never()
    if entry.recurring and entry.failed_finally:
        prerequisites.count_from_last_run(entry)
    planning.plan(entry, first)
    status.move(entry, Status.READY, now)
    return True


@_action
def set_on_hold(entry: JobQueueEntry, now: datetime) -> bool:
    if entry.status == Status.FINISHED:
        raise _refuse(entry, JobQueueEvent.Action.SET_ON_HOLD)
    if entry.status == Status.ON_HOLD or entry.hold_requested or entry.cancel_requested:
        return False
    if entry.status == Status.IN_PROCESS:
        entry.hold_requested = True
    else:
        batch_status.admit(entry)
        status.move(entry, Status.ON_HOLD, now)
    return True


@_action
def restart(entry: JobQueueEntry, now: datetime) -> bool:
    if entry.status not in _RESTARTABLE:
        raise _refuse(entry, JobQueueEvent.Action.RESTART)
    is_resting = entry.status == Status.ON_HOLD_INACTIVE and entry.snooze_message is None
    schedule = _begin_cycle(entry, now)
    start = planning.restart_start(schedule, now)
    if start is None:
        raise _never()
    fell_due = entry.scheduled_for is not None and clock.aware(entry.scheduled_for) <= start
    if fell_due and not is_resting:
        planning.plan_extra(entry, schedule, start, Origin.EXTRA)
    else:
        planning.plan_own_cycle(entry, schedule, start, Origin.EXTRA)
    status.move(entry, Status.READY, now)
    return True


@_action
def run_now(entry: JobQueueEntry, now: datetime) -> bool:
    if entry.status == Status.IN_PROCESS or entry.is_running:
        raise InvalidTransition(_("The entry is already running."))
    from_hold = entry.status == Status.ON_HOLD or (
        entry.status in (Status.READY, Status.ERROR) and entry.origin == Origin.RUN_NOW_FROM_HOLD
    )
    due_since = clock.aware(entry.earliest_start)
    fell_due = entry.scheduled_for
    schedule = _begin_cycle(entry, now)
    planning.plan_own_cycle(entry, schedule, now, Origin.RUN_NOW_FROM_HOLD if from_hold else Origin.RUN_NOW)
    entry.scheduled_for = entry.earliest_start = clock.stored(now)
    if entry.status == Status.READY and due_since and due_since <= now:
        # It is waiting already: it keeps its place in the queue, and the occurrence that it is for.
        entry.earliest_start = clock.stored(due_since)
        entry.scheduled_for = fell_due or entry.scheduled_for
    status.move(entry, Status.READY, now)
    return True


@_action
def wake(entry: JobQueueEntry, now: datetime) -> bool:
    # A Run Once that succeeds would finish a Ready one-off.
    may_finish = entry.status == Status.READY and not entry.recurring and entry.is_running
    if entry.status == Status.IN_PROCESS or may_finish:
        entry.wake_requested = True
    if entry.status not in WAITING or entry.cancel_requested:
        return entry.wake_requested
    schedule = planning.usable_schedule(entry)
    start = planning.soonest_start(entry, schedule, now) if schedule else None
    if schedule is None or start is None:
        return may_finish
    if entry.status == Status.READY and start >= (clock.aware(entry.earliest_start) or now):
        return may_finish
    if entry.attempts or entry.snooze_message is not None:
        entry.earliest_start = clock.stored_start(start)
    else:
        planning.plan_own_cycle(entry, schedule, start, Origin.EXTRA)
    if entry.status != Status.READY:
        status.move(entry, Status.READY, now)
    return True


def stop(instance: JobQueueEntry, actor: Actor) -> None:
    permissions.require(actor, permissions.OPERATE)
    run = JobQueueLogEntry.objects.open_for(instance.pk).only("pk").first()
    noted = run is not None and leave_stop_note(run.pk)
    with transactions.write():
        entry = status.lock(instance.pk)
        open_run = JobQueueLogEntry.objects.open_for(entry.pk)
        if open_run.update(stop_requested=True):
            # Should the job end by itself first, the person still wants no further start.
            entry.hold_requested = open_run.exclude(trigger=Trigger.RUN_ONCE).exists()
            status.store(entry)
        elif run is not None and noted:
            run_notes.discard(run.pk)
        else:
            raise InvalidTransition(_("The entry is not running."))
        record_event(entry.pk, JobQueueEvent.Action.STOP, actor)
    tracking.refresh_from(instance, entry)


def cancel(instance: JobQueueEntry, actor: Actor) -> bool:
    permissions.require(actor, permissions.OPERATE)
    noted = None
    if db.backend().has_one_writer:
        run = JobQueueLogEntry.objects.open_for(instance.pk).exclude(entry__status=Status.FINISHED).first()
        noted = run.pk if run and leave_stop_note(run.pk, cancel=True) else None
    has_changed = _cancel(instance, actor)
    if noted and not JobQueueLogEntry.objects.open().filter(pk=noted).exists():
        run_notes.discard(noted)
        if instance.cancelled and not has_changed:
            # The worker got the write lock first, and acted on the note.
            with transactions.write():
                record_event(instance.pk, JobQueueEvent.Action.CANCEL, actor)
            return True
    return has_changed


@partial(_action, name=JobQueueEvent.Action.CANCEL)
def _cancel(entry: JobQueueEntry, now: datetime) -> bool:
    run = JobQueueLogEntry.objects.open_for(entry.pk)
    # A batch's cancel lets a running member finish.
    if entry.status == Status.FINISHED or (
        entry.cancel_requested and run.filter(stop_requested=True).exists()
    ):
        return False
    is_running = run.update(stop_requested=True)
    if is_running and entry.status == Status.IN_PROCESS:
        entry.cancel_requested = True
    else:
        status.move_to_cancelled(entry, now)
    return True


def leave_stop_note(log_id: int, *, cancel: bool = False) -> bool:
    """On SQLite the job may hold the write lock, which only its end sets free."""
    if db.backend().holds_write_lock():
        # The caller has that lock. A note that outlived its rollback would stop some later run.
        transaction.on_commit(partial(run_notes.request_stop, log_id), db.alias())
        return False
    return run_notes.request_stop(log_id, cancel=cancel)
