"""What an entry must satisfy before it is stored."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import limits, registry
from ..exceptions import InvalidTransition
from ..models.entry_fields import WEEKDAY_FIELDS
from . import permissions, request_page
from .field_values import REFERENCES as REFERENCES
from .field_values import addresses as addresses
from .field_values import check_settable as check_settable
from .field_values import clean_value as clean_value
from .field_values import clean_values as clean_values
from .field_values import fields_by_name as fields_by_name

if TYPE_CHECKING:
    from ..models.entry import JobQueueEntry
    from ..scheduling import Schedule

#: What a job can do or reveal. Whoever changes one of these becomes the owner.
WHAT_RUNS = frozenset(
    {"object_type", "object_id", "parameter_string", "parameters", "record_type", "record_id", "email_to"}
)
SCHEDULE = frozenset(
    {
        *WEEKDAY_FIELDS,
        *("recurring", "minutes_between_runs", "starting_time", "ending_time", "next_run_date_formula"),
        *("cron", "time_zone", "calendar_id", "on_closed_day", "earliest_start"),
    }
)
#: Not for people to type, but the package's own features set them through `save()`.
_BOOKKEEPING = frozenset({"id", "owner_name", "key", "declaration", "object_caption"})


def as_text(error: ValidationError) -> str:
    if not hasattr(error, "error_dict"):
        return " ".join(error.messages)
    return " ".join(f"{name}: {' '.join(messages)}" for name, messages in error.message_dict.items())


def refuse_queue_fields(changed: Iterable[str]) -> None:
    for name in sorted(changed):
        if not fields_by_name()[name].editable and name not in _BOOKKEEPING:
            message = _(
                "“%s” belongs to the queue. Use an action such as set_status_to_ready(), set_on_hold() or "
                "restart(); in tests, django_jobqueue.testing.entry_change()."
            )
            raise InvalidTransition(message % name)


def validate(
    entry: JobQueueEntry, changed: Collection[str], *, allow_unknown: bool = False, check_owner: bool = True
) -> None:
    """Check what changed, so that a broken entry can be mended one field at a time."""
    clean_values(entry, changed)
    if "earliest_start" in changed:
        entry.not_before = entry.earliest_start
    obj = registry.find(entry.object_type, entry.object_id)
    runs_something_else = not WHAT_RUNS.isdisjoint(changed)
    if runs_something_else:
        if not allow_unknown:
            registered_object(entry)
        check_what_runs(entry, obj)
    if not {"object_type", "object_id", "object_caption"}.isdisjoint(changed):
        named_after_object = entry.description == entry._loaded.get("object_caption")
        entry.object_caption = str(obj.caption)[:250] if obj else ""
        if named_after_object and "description" not in changed:
            entry.description = ""
    entry.description = entry.description or entry.object_caption
    check_when_it_runs(entry, changed)
    if "user_id" in changed and (entry.user_id is not None or "owner_name" not in changed):
        owner = permissions.fresh_user(entry.user_id)
        entry.owner_name = str(owner.get_username() or owner.pk)[:255] if owner else ""
    owned = entry.user_id is not None or (entry.owner_is_gone and not allow_unknown)
    if check_owner and owned and (runs_something_else or "user_id" in changed):
        permissions.require_owner_may_run(entry)


def registered_object(entry: JobQueueEntry) -> registry.RegisteredObject:
    return registry.resolve((entry.object_type, entry.object_id))


def check_what_runs(entry: JobQueueEntry, obj: registry.RegisteredObject | None) -> None:
    check_parameters(entry, obj)
    if not (entry.record_type or entry.record_id):
        return
    if (record := entry.record) is None:
        message = _("The record %(type)s “%(id)s” does not exist.")
        raise ValidationError({"record_id": message % {"type": entry.record_type, "id": entry.record_id}})
    entry.record = record  # one spelling, so that filters find it


def check_parameters(entry: JobQueueEntry, obj: registry.RegisteredObject | None) -> None:
    if not isinstance(entry.parameters, dict):
        raise ValidationError({"parameters": _("Parameters must be a JSON object.")})
    if obj and obj.form:
        entry.parameters = request_page.stored_for(obj, entry.parameters)
    if entry.parameters:
        if problem := limits.json_problem(entry.parameters):
            raise ValidationError({"parameters": _("This cannot be stored as JSON: %s.") % problem})
        if limits.json_size(entry.parameters) > limits.JSON_BYTES:
            raise ValidationError({"parameters": _("At most 1 MB is allowed.")})
    if obj and obj.form:
        request_page.cleaned(obj, entry.parameters)
    if obj and obj.type == "command":
        command_arguments(entry.parameter_string)


def command_arguments(parameter_string: str) -> list[str]:
    try:
        return shlex.split(parameter_string)
    except ValueError as error:
        message = _("The command's arguments cannot be read: %s.") % error
        raise ValidationError({"parameter_string": message}) from None


def valid_schedule(entry: JobQueueEntry) -> Schedule:
    try:
        schedule = entry._schedule()
    except ValidationError as error:
        raise ValidationError({"calendar": error.messages}) from None
    return _checked(schedule)


@lru_cache(maxsize=1024)
def _checked(schedule: Schedule) -> Schedule:
    """Equal schedules share one instance, and with it the rule that it has worked out."""
    if problems := schedule.problems():
        raise ValidationError(dict(problems))
    return schedule


def check_when_it_runs(entry: JobQueueEntry, changed: Collection[str]) -> None:
    if not SCHEDULE.isdisjoint(changed) or "rerun_delay" in changed:
        valid_schedule(entry)
    typed_either = "expiration" in changed or "earliest_start" in changed
    if typed_either and entry.expiration and entry.not_before and entry.expiration < entry.not_before:
        raise ValidationError({"expiration": _("The expiration is before the earliest start.")})
