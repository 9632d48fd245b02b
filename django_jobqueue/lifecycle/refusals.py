"""Why an action that fits an entry's status would still be refused, so that a page does not offer it.

Nothing here locks or writes. The action itself checks again.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import clock, db, limits
from ..conf import Actor
from ..models import JobQueueEntry, JobQueueState, Status
from ..models.choices import UniqueUntil
from . import explain, obstacles, permissions, planning, unique_keys, validation

_MAKE_READY = frozenset({"set_status_to_ready", "restart", "run_now"})


def foresee(entry: JobQueueEntry, actions: Collection[str], actor: Actor) -> dict[str, str]:
    """The reason for each of the actions that would be refused."""
    if not actions:
        return {}
    owner = permissions.fresh_user(entry.user_id)
    reasons = of_starting(entry, actions, owner, key_holders([entry]))
    if "run_once" in actions:
        reasons["run_once"] = _of_run_once(entry, actor)
    return {action: reasons[action] for action in actions if reasons.get(action)}


def key_holders(entries: Iterable[JobQueueEntry]) -> dict[str, JobQueueEntry]:
    """By key, whoever holds the unique keys that these entries would have to take."""
    keys = {entry.unique_key for entry in entries if entry.unique_until != UniqueUntil.START}
    digests = list(filter(None, map(unique_keys.digest, keys)))
    holders = db.rows(JobQueueEntry).filter(held_key__in=digests).defer(*limits.BULKY_ENTRY_FIELDS)
    return {each.unique_key: each for each in holders if not unique_keys.has_lapsed(each, clock.now())}


def of_starting(
    entry: JobQueueEntry, actions: Collection[str], owner: Actor, holders: Mapping[str, JobQueueEntry]
) -> dict[str, str]:
    """`foresee` without Run Once, for a list that has read its rows' owners and `key_holders` at once."""
    # During a run, Set Status to Ready only withdraws a hold.
    if entry.status == Status.IN_PROCESS:
        return {}
    reasons = dict.fromkeys(_without_a_start(entry, actions), _("The schedule has no further start."))
    if reason := _of_new_cycle(entry, owner, holders):
        reasons |= dict.fromkeys(_MAKE_READY.intersection(actions), reason)
    return reasons


def _of_new_cycle(entry: JobQueueEntry, owner: Actor, holders: Mapping[str, JobQueueEntry]) -> str:
    try:
        validation.registered_object(entry)
        validation.valid_schedule(entry)
    except ValidationError as error:
        return " ".join(error.messages)
    if unfit := obstacles.unfit_owner(entry, owner):
        return unfit.sentence
    holder = None if entry.unique_until == UniqueUntil.START else holders.get(entry.unique_key)
    return unique_keys.held_by(holder) if holder and holder.pk != entry.pk else ""


def _without_a_start(entry: JobQueueEntry, actions: Collection[str]) -> list[str]:
    now = clock.now()
    schedule = planning.usable_schedule(entry)
    if schedule is None:
        return [action for action in actions if action in (*_MAKE_READY, "wake")]
    starts: dict[str, Callable[[], object]] = {
        "set_status_to_ready": lambda: schedule.first(now),
        "restart": lambda: planning.restart_start(schedule, now),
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
    if in_use := explain.key_in_use(entry, "key_slot") or explain.key_in_use(entry, "unique_slot"):
        return in_use
    return next(explain.limits_reached(entry, entry.category), "") if entry.category else ""
