"""Why an action that fits an entry's status would still be refused, so that a page does not offer it.

Nothing here locks or writes. The action itself checks again.
"""

from collections.abc import Callable, Collection

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import Actor
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueState, Status
from ..models.choices import UniqueUntil
from . import explain, permissions, planning, slots, unique_keys, validation

_MAKE_READY = frozenset({"set_status_to_ready", "restart", "run_now"})


def foresee(entry: JobQueueEntry, actions: Collection[str], actor: Actor) -> dict[str, str]:
    """The reason for each of the actions that would be refused."""
    reasons = {}
    # During a run, Set Status to Ready only withdraws a hold.
    if entry.status != Status.IN_PROCESS and actions:
        reasons = dict.fromkeys(_MAKE_READY, _of_new_cycle(entry))
        for action in _without_a_start(entry, actions):
            reasons[action] = reasons.get(action) or _("The schedule has no further start.")
    if "run_once" in actions:
        reasons["run_once"] = _of_run_once(entry, actor)
    return {action: reasons[action] for action in actions if reasons.get(action)}


def _of_new_cycle(entry: JobQueueEntry) -> str:
    try:
        validation.registered_object(entry)
        validation.valid_schedule(entry)
    except ValidationError as error:
        return " ".join(error.messages)
    if reason := explain.why_owner_may_not_run(entry):
        return reason
    if entry.unique_key and entry.unique_until != UniqueUntil.START:
        holders = db.rows(JobQueueEntry).filter(held_key=unique_keys.digest(entry.unique_key))
        holder = holders.exclude(pk=entry.pk).first()
        if holder and not unique_keys.has_lapsed(holder, clock.now()):
            return unique_keys.held_by(holder)
    return ""


def _without_a_start(entry: JobQueueEntry, actions: Collection[str]) -> list[str]:
    now = clock.now()
    schedule = planning.usable_schedule(entry)
    if schedule is None:
        return [action for action in actions if action in (*_MAKE_READY, "wake")]
    starts: dict[str, Callable[[], object]] = {
        "set_status_to_ready": lambda: schedule.first(now),
        "restart": lambda: schedule.next_start(max(now, schedule.earliest_start or now)),
        "wake": lambda: planning.soonest_start(entry, schedule, now),
    }
    return [action for action, start in starts.items() if action in actions and start() is None]


def _of_run_once(entry: JobQueueEntry, actor: Actor) -> str:
    if mismatch := JobQueueState.current().environment_mismatch():
        return mismatch
    try:
        obj = validation.registered_object(entry)
    except ValidationError as error:
        return " ".join(error.messages)
    return permissions.why_user_may_not_run(actor, "", obj) or _of_slots(entry)


def _of_slots(entry: JobQueueEntry) -> str:
    running = JobQueueLogEntry.objects.open()
    keys = slots.of_keys(entry)
    if keys["key_slot"] and running.filter(key_slot=keys["key_slot"]).exists():
        return _("Another entry with the concurrency key “%s” is running.") % keys["key_slot"]
    if keys["unique_slot"] and running.filter(unique_slot=keys["unique_slot"]).exists():
        return _("Another entry with the unique key “%s” is running.") % keys["unique_slot"]
    return next(explain.limits_reached(entry, entry.category), "") if entry.category else ""
