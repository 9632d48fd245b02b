"""Applying declarations: a three-way merge of the code, the declaration as last applied, and the entry.

Beside "fields", the `declaration` column may hold "removed" (no code declares the entry any more) and
"held_after_event" (the hold is `sync`'s own, and is lifted unless someone has acted since that event).
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid5

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import DatabaseError, transaction
from django.utils.translation import gettext as _

from .. import clock, db
from ..db import transactions
from ..exceptions import InvalidTransition
from ..lifecycle import planning, prerequisites, status, validation
from ..models import JobQueueCategory, JobQueueEntry, JobQueueEvent, JobQueueState, Status, tracking
from ..models.choices import Origin
from . import reading, set_up
from .reading import Wanted

#: A key gives the same ID in every database, so that `loaddata` replaces the entry that `migrate` made.
_NAMESPACE = UUID("5d1c0f0e-7b0a-4a57-9a3e-6a0b9c1d2e70")

_HELD = "held_after_event"


class Change(NamedTuple):
    key: str
    action: Literal["create", "update", "remove", "restore", "fail", "unknown_object"]
    #: The fields that take a new value.
    fields: tuple[str, ...] = ()
    #: The fields whose declaration changed, but which keep a person's edit.
    kept: tuple[str, ...] = ()
    error: str = ""


def sync(*, dry_run: bool = False) -> list[Change]:
    """One declaration that cannot be applied holds up no other."""
    wanted, mistakes = reading.read_all()
    keyed = db.rows(JobQueueEntry).filter(key__isnull=False)
    if not (wanted or mistakes or keyed.exists()):
        return []
    changes: list[Change | None] = [Change(key, "fail", error=text) for key, text in mistakes.items()]
    with transactions.write(), prerequisites.remembering_links():
        # The lock makes two deploys take turns.
        spent = (JobQueueState.current() if dry_run else JobQueueState.lock()).spent_keys
        ids = dict(keyed.order_by("key").values_list("key", "pk"))
        for each in wanted:
            changes.append(
                _attempt(each.key, partial(_apply, each, ids.get(each.key), wanted, spent, dry_run))
            )
        known = {each.key for each in wanted} | mistakes.keys()
        for key, entry_id in ids.items():
            if key is not None and key not in known:
                changes.append(_attempt(key, partial(_remove, entry_id, dry_run)))
    return [change for change in changes if change]


def _attempt(key: str, step: Callable[[], Change | None]) -> Change | None:
    try:
        with transactions.write():
            return step()
    except ValidationError as error:
        return Change(key, "fail", error=validation.as_text(error))
    except (PermissionDenied, InvalidTransition, DatabaseError) as error:
        if transaction.get_rollback(db.alias()):
            # As after a deadlock on MySQL: the earlier changes are undone too, and must not be reported.
            raise
        return Change(key, "fail", error=str(error))


def _apply(
    wanted: Wanted, entry_id: UUID | None, others: list[Wanted], spent: list[str], dry_run: bool
) -> Change | None:
    entry = status.lock_if_present(entry_id) if entry_id else None
    if entry is None and wanted.key in spent and not wanted.set_up["recurring"]:
        return None
    needed = wanted.set_up["run_after"]
    missing = set(needed) - set(db.rows(JobQueueEntry).filter(key__in=needed).values_list("key", flat=True))
    if not dry_run and (failed := missing - set(spent)):
        raise ValidationError({"run_after": _("The entry %s does not exist.") % min(failed)})
    fields = wanted.set_up | {"run_after": [key for key in needed if key not in missing or key not in spent]}
    if entry is not None:
        return _merge(entry, fields, others, dry_run)
    if not dry_run:
        entry = JobQueueEntry(key=wanted.key, declaration={"fields": fields})
        # An import by someone who may not name keys can have brought in a plain entry with this ID.
        if not db.rows(JobQueueEntry).filter(pk=(usual_id := uuid5(_NAMESPACE, wanted.key))).exists():
            entry.id = usual_id
        # The object's defaults are in the set-up already, and must not replace a value that overrides them.
        tracking.mark_given(entry, fields)
        _create_groups(fields, others)
        set_up.write(entry, fields)
        if planning.is_past_expiration(entry, clock.now()):
            _store_notes(entry, {"fields": fields, _HELD: 0})
        elif entry.status == Status.ON_HOLD:
            entry.set_status_to_ready()
    return Change(wanted.key, "create")


def _merge(entry: JobQueueEntry, fields: set_up.SetUp, others: list[Wanted], dry_run: bool) -> Change | None:
    notes = set_up.notes(entry)
    was_removed = set_up.is_removed(entry)
    actual = set_up.of_entry(entry)
    applied = set_up.last_applied(entry)
    # An entry that came by its key in another way, such as an import, counts as edited.
    changed = set_up.differing(applied or fields, fields)
    edited = set_up.differing(applied or fields, actual)
    apart = set_up.differing(fields, actual)
    taken = tuple(name for name in changed if name not in edited)
    kept = tuple(name for name in changed if name in edited and name in apart)
    if applied is not None and not changed and not was_removed:
        return None
    if not dry_run:
        if values := {name: fields[name] for name in taken}:
            _create_groups(values, others)
            set_up.write(entry, values)
        renewed = (
            entry.recurring and entry.status == Status.FINISHED and {"recurring", "expiration"} & {*taken}
        )
        hold = {_HELD: notes[_HELD]} if _is_held_by_sync(entry) else {}
        if (hold or renewed) and not entry.cancelled and not planning.is_past_expiration(entry, clock.now()):
            entry.set_status_to_ready()
            hold = {}
        _store_notes(entry, {"fields": fields, **hold})
    return Change(str(entry.key), "restore" if was_removed else "update", taken, kept)


def _remove(entry_id: UUID, dry_run: bool) -> Change | None:
    entry = status.lock_if_present(entry_id)
    if entry is None or not (notes := set_up.notes(entry)) or set_up.is_removed(entry):
        return None
    if not dry_run:
        would_run = _would_run_by_itself(entry)
        if entry.status != Status.FINISHED:
            entry.set_on_hold()
        if would_run:
            events = db.rows(JobQueueEvent).filter(entry=entry.pk)
            last = events.order_by("pk").values_list("pk", flat=True).last() or 0
            events.filter(pk=last).update(detail=_("The code no longer declares this entry."))
            notes = notes | {_HELD: last}
        _store_notes(entry, notes | {"removed": True})
    return Change(str(entry.key), "remove")


def _would_run_by_itself(entry: JobQueueEntry) -> bool:
    if entry.status == Status.ERROR:
        return entry.recurring and entry.earliest_start is not None
    active = (Status.READY, Status.IN_PROCESS, Status.ON_HOLD_INACTIVE)
    is_ending = entry.hold_requested or entry.cancel_requested
    return entry.status in active and not is_ending and entry.origin != Origin.RUN_NOW_FROM_HOLD


def _is_held_by_sync(entry: JobQueueEntry) -> bool:
    since = set_up.notes(entry).get(_HELD)
    if since is None or not (entry.status == Status.ON_HOLD or entry.hold_requested):
        return False
    later = db.rows(JobQueueEvent).filter(entry=entry.pk, pk__gt=since)
    # Wakes and skips say nothing about the hold, and their events are pruned.
    actions = JobQueueEvent.Action
    return not later.exclude(action__in=(actions.EDIT, actions.WAKE, actions.SKIP)).exists()


def _store_notes(entry: JobQueueEntry, notes: dict[str, Any]) -> None:
    entry.declaration = notes
    status.store(entry)


def _create_groups(values: set_up.SetUp, declarations: list[Wanted]) -> None:
    """Create the category and calendar if they are missing. Those that exist are the operator's."""
    for name in ("category", "calendar"):
        model = validation.fields_by_name()[name].related_model
        code = values.get(name)
        if code and not db.rows(model).filter(pk=code).exists():
            described = (group for each in declarations for group in each.groups)
            plain = JobQueueCategory(code=code) if name == "category" else None
            if group := next((g for g in described if isinstance(g, model) and g.pk == code), plain):
                copy(group).save(using=db.alias(), force_insert=True)


def describe(change: Change, *, done: bool = True) -> str:
    sentences = {
        "create": (_("Would create “%s”."), _("Created “%s”.")),
        "update": (_("Would update “%s”."), _("Updated “%s”.")),
        "remove": (_("Would retire “%s”: no code declares it."), _("Retired “%s”: no code declares it.")),
        "restore": (_("“%s” is declared again."),) * 2,
        "fail": (_("Cannot apply “%s”."), _("Could not apply “%s”.")),
    }
    planned, past = sentences[change.action]
    parts = [(past if done else planned) % change.key, change.error]
    if change.fields:
        parts.append(_("Changed: %s.") % ", ".join(change.fields))
    if change.kept:
        parts.append(_("Kept as edited: %s.") % ", ".join(change.kept))
    return " ".join(filter(None, parts))
