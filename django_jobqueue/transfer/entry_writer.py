"""One row into one entry, through the same `save()` and actions as every other edit."""

from collections.abc import Collection
from functools import cache
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry
from ..conf import Actor
from ..db import portions
from ..exceptions import InvalidTransition
from ..lifecycle import edit, permissions, validation
from ..lifecycle.status import lock
from ..models import JobQueueEntry, Status, tracking
from ..scheduling.kinds import MINUTES_PER_DAY, Kind, kind_of
from . import activity, changes, object_defaults
from .exporting import values_of
from .rows import ImportFile, Outcome, Row, shown
from .sources import own_format

_NOT_GOING_TO_RUN = (Status.ON_HOLD, Status.FINISHED)


class EntryWriter:
    def __init__(self, import_file: ImportFile, actor: Actor, ready: bool) -> None:
        self.actor = actor
        self.ready = ready
        self.is_trusted = actor is None or permissions.is_superuser(actor)
        self.is_own_format = import_file.source == own_format.NAME
        self.defaults_of = cache(object_defaults.Defaults)
        # Business Central writes user names in capitals.
        self.find_user = cache(lambda name: _user_named(name, any_case=not self.is_own_format))
        self.stored_ids = _existing_ids(
            [row.values["id"] for row in import_file.rows if row.values.get("id")]
        )
        #: For a declared entry that has another ID here than in the file.
        self.local_ids: dict[UUID, UUID] = {}

    def write(self, row: Row) -> Outcome:
        fields = _cleaned(row)
        entry = self._existing(row)
        is_new = entry is None
        object_type = fields.get("object_type", entry.object_type if entry else "codeunit")
        defaults = self.defaults_of(object_type, fields["object_id"])
        if entry and row.is_in_table and self.is_own_format:
            former = self.defaults_of(entry.object_type, entry.object_id)
            object_defaults.follow_object(fields, entry, defaults, former)
        object_defaults.fill_in(row, fields, defaults)
        row.resolved["owner"] = self._owner(row, entry)
        fields |= row.resolved["owner"]
        if entry is None:
            entry = self._create(row, fields)
        else:
            if row.active is False and activity.is_active(entry):
                self._hold(row, entry)
            self._update(row, entry, fields)
        if "run_after" in row.values:
            self._link(row, entry, is_new=is_new)
        # A mistake in what a person typed refuses the row. One in exported values only gets a note.
        typed = set(row.values if is_new and row.is_typed else row.changed) if self.is_own_format else set()
        restores_one_off = "recurring" in row.changed and not row.is_typed
        _check_recurrence(row, entry, () if restores_one_off else typed)
        has_object_and_owner = self._note_obstacles(row, entry)
        has_options = _has_its_options(row, entry, typed)
        if (is_new and row.is_typed) or "object_id" in row.changed:
            object_defaults.note_departures(row, entry, defaults, defaults.names)
        elif "category" in row.changed or (is_new and not self.is_own_format):
            object_defaults.note_departures(row, entry, defaults, ["category"])
        self.local_ids[row.values["id"]] = entry.pk
        if self.ready and row.active and has_object_and_owner and has_options:
            entry = self._start(row, entry)
        if row.started and not is_new:
            row.changes.append(changes.start())
            # The row may name little of what is now going to run.
            row.resolved |= values_of(entry, sorted(map(str, _prerequisites_of(entry)))) | {
                "user": entry.user_id
            }
        row.name = str(entry)
        row.schedule = entry.schedule_in_words()
        if entry.status == Status.READY and entry.earliest_start:
            row.next_start = clock.aware(entry.earliest_start).astimezone(timezone.get_default_timezone())
        return Outcome.CREATED if is_new else Outcome.UPDATED if row.changes else Outcome.UNCHANGED

    def _existing(self, row: Row) -> JobQueueEntry | None:
        entries = db.rows(JobQueueEntry)
        key = row.values.get("key")
        declared = entries.filter(key=key).first() if key else None
        if declared or row.values["id"] not in self.stored_ids:
            return declared
        return entries.filter(pk=row.values["id"]).first()

    def _owner(self, row: Row, entry: JobQueueEntry | None) -> dict[str, Any]:
        name = row.values.get("user")
        if name is None or (entry and name == entry.owner_label and not entry.owner_is_gone):
            return {}
        if self.actor is not None and not self.is_trusted:
            if name != self.actor.get_username() and not (entry and name == entry.owner_name):
                row.note(_("The owner in the file is not taken over: only a superuser can name one."))
            return {}
        if not name:
            return {"user_id": None, "owner_name": ""}
        if user := self.find_user(name):
            return {"user_id": user.pk}
        if entry and not entry.owner_is_gone:
            row.note(_("No active user is named “%s”, so the entry keeps its owner.") % shown(name))
            return {}
        return {"user_id": None, "owner_name": name}

    def _create(self, row: Row, fields: dict[str, Any]) -> JobQueueEntry:
        # The key is stored without being held, or later calls of enqueue() would return this entry.
        unique_key = fields.get("unique_key")
        if unique_key:
            fields["unique_key"] = ""
        if not self.is_trusted and fields.pop("key", None):
            row.note(_("Not imported: %s.") % "key")
        entry = JobQueueEntry(id=row.values["id"], **fields)
        edit.save(entry, actor=self.actor, expect={}, allow_unknown=True)
        if unique_key:
            db.rows(JobQueueEntry).filter(pk=entry.pk).update(unique_key=unique_key)
        return entry

    def _hold(self, row: Row, entry: JobQueueEntry) -> None:
        if self.actor is not None and not permissions.has(self.actor, permissions.OPERATE):
            row.note(_("It stays active: putting it On Hold needs the permission to operate entries."))
            return
        tracking.refresh_from(entry, lock(entry.pk))
        if activity.is_active(entry):
            entry.set_on_hold(self.actor)
            row.changes.append(changes.hold())

    def _update(self, row: Row, entry: JobQueueEntry, fields: dict[str, Any]) -> None:
        fields.pop("key", None)
        if not fields.get("description") and entry.description == entry.object_caption:
            fields.pop("description", None)
        if fields.get("earliest_start", entry.not_before) == entry.not_before:
            fields.pop("earliest_start", None)
        if "parameters" in fields and not changes.differs(fields["parameters"], entry.parameters):
            del fields["parameters"]
        for name, value in fields.items():
            setattr(entry, name, value)
        if "earliest_start" in fields:
            # It may equal the time that the queue planned, and must still count as typed.
            tracking.mark_changed(entry, "earliest_start")
        if tracking.changes(entry):
            # Under a lock, so that the values shown as old are those that are overwritten.
            before = lock(entry.pk)
            # An entry that is going to run must stay able to.
            edit.save(entry, actor=self.actor, expect={}, allow_unknown=entry.status in _NOT_GOING_TO_RUN)
            row.changes += changes.of_entry(before, entry)

    def _link(self, row: Row, entry: JobQueueEntry, *, is_new: bool) -> None:
        wanted = self._prerequisites(row)
        if is_new:
            if wanted:
                edit.set_prerequisites(entry, wanted, self.actor, is_new=True)
            return
        present = _prerequisites_of(entry)
        if wanted != present:
            edit.change_prerequisites(entry, self.actor, add=wanted - present, remove=present - wanted)
            row.changes.append(changes.of_prerequisites(present, wanted))

    def _prerequisites(self, row: Row) -> set[UUID]:
        wanted = {self.local_ids.get(other, other) for other in row.values["run_after"]}
        if missing := wanted - _existing_ids(list(wanted)):
            raise ValidationError({"run_after": _("No entry has the ID %s.") % min(missing)})
        return wanted

    def _note_obstacles(self, row: Row, entry: JobQueueEntry) -> bool:
        """Returns whether its object and its owner exist."""
        is_known = registry.find(entry.object_type, entry.object_id) is not None
        if not is_known:
            reason = registry.not_registered(entry.object_type, entry.object_id)
            row.note(_("%s Until it is, the entry cannot be set to Ready.") % reason)
        if entry.owner_is_gone:
            message = _(
                "No active user is named “%s”. The entry needs an owner before it can be set to Ready."
            )
            row.note(message % entry.owner_name)
        if entry.status == Status.ON_HOLD and _counts_from_first_run(entry):
            row.note(_("It takes its day or time from its first run here. An Earliest Start chooses that."))
        return is_known and not entry.owner_is_gone

    def _start(self, row: Row, entry: JobQueueEntry) -> JobQueueEntry:
        entry = lock(entry.pk)
        # Never from Finished or Error: importing a file again must not run a job again.
        if entry.status == Status.ON_HOLD:
            try:
                entry.set_status_to_ready(self.actor)
            except ValidationError as error:
                row.note(_("It stays On Hold: %s") % validation.as_text(error))
            except (InvalidTransition, PermissionDenied) as error:
                row.note(_("It stays On Hold: %s") % error)
            row.started = entry.status == Status.READY
        return entry


def _check_recurrence(row: Row, entry: JobQueueEntry, typed: Collection[str]) -> None:
    if entry.recurring:
        return
    for name in validation.RECURRING_ONLY:
        if not getattr(entry, name):
            continue
        if name in typed:
            message = _("The entry would run only once. Set “%s” to Yes, or clear this cell.")
            raise ValidationError({name: message % row.columns.get("recurring", "recurring")})
        caption = changes.caption(validation.fields_by_name()[name])
        row.note(_("The entry is not recurring, so its %s has no effect.") % caption)


def _has_its_options(row: Row, entry: JobQueueEntry, typed: Collection[str]) -> bool:
    """Business Central's files hold no options, and a save lets that pass only for an import."""
    obj = registry.find(entry.object_type, entry.object_id)
    if obj is None or not obj.has_request_page or entry.status not in _NOT_GOING_TO_RUN:
        return True
    try:
        validation.check_parameters(tracking.draft(entry), obj)
    except ValidationError as error:
        if "object_id" in typed or "parameters" in typed:
            raise
        message = _("Fill in its request page before you set it to Ready: %s")
        row.note(message % " ".join(error.messages))
        return False
    return True


def _prerequisites_of(entry: JobQueueEntry) -> set[UUID]:
    return set(db.rows(JobQueueEntry).filter(dependents=entry.pk).values_list("pk", flat=True))


def _existing_ids(ids: list[UUID]) -> set[UUID]:
    """Asking for each new row by itself would double the time of an import."""
    entries = db.rows(JobQueueEntry).values_list("pk", flat=True)
    return {pk for portion in portions.of_count(ids, 500) for pk in entries.filter(pk__in=portion)}


def _counts_from_first_run(entry: JobQueueEntry) -> bool:
    """Whether a job that ran at night, or on Sundays, would move to whenever it is set to Ready."""
    schedule = entry._schedule()
    if kind_of(schedule) is not Kind.WHOLE_DAYS or (
        schedule.earliest_start and schedule.earliest_start > clock.now()
    ):
        return False
    days = schedule.minutes_between_runs // MINUTES_PER_DAY
    return schedule.starting_time is None or not (days == 1 or (days == 7 and len(schedule.days) == 1))


def _cleaned(row: Row) -> dict[str, Any]:
    """By column name and in the stored spelling, so that a value that is the same compares equal."""
    fields = {}
    errors = {}
    for name, value in row.values.items():
        if name not in ("id", "run_after"):
            field = validation.fields_by_name()["owner_name" if name == "user" else name]
            try:
                fields[field.attname] = validation.clean_value(field, value)
            except ValidationError as error:
                errors[name] = error
    if problem := limits.json_problem(fields.get("parameters")):
        errors["parameters"] = ValidationError(_("This cannot be stored as JSON: %s.") % problem)
    if errors:
        raise ValidationError(errors)
    fields.pop("owner_name", None)
    return fields


def _user_named(name: str, *, any_case: bool) -> Any:
    model: Any = get_user_model()
    try:
        found = list(db.rows(model).filter(**{f"{model.USERNAME_FIELD}__iexact": name})[:50])
    except (ValueError, ValidationError):  # user names need not be text
        return None
    exact = [user for user in found if str(user.get_username()) == name]
    found = exact or (found if any_case else [])
    return found[0] if len(found) == 1 and found[0].is_active else None
