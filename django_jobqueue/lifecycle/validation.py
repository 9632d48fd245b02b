"""What an entry must satisfy before it is stored."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db, limits, registry
from ..exceptions import InvalidTransition
from ..models import JobQueueEntry, tracking
from ..models.choices import UniqueUntil
from ..models.defaulted import DefaultedCharField
from ..models.entry import WEEKDAY_FIELDS
from ..scheduling import Schedule, zones
from . import permissions, request_page

#: What a job can do or reveal. Whoever changes one of these becomes the owner.
WHAT_RUNS = frozenset(
    {"object_type", "object_id", "parameter_string", "parameters", "record_type", "record_id", "email_to"}
)
SCHEDULE = frozenset(
    {
        *WEEKDAY_FIELDS,
        "recurring",
        "minutes_between_runs",
        "starting_time",
        "ending_time",
        "next_run_date_formula",
        "cron",
        "time_zone",
        "calendar_id",
        "on_closed_day",
        "earliest_start",
    }
)  # fmt: skip

#: Fields that point at other rows.
REFERENCES = frozenset(
    {"category", "category_id", "calendar", "calendar_id", "user", "user_id", "record", "run_after"}
)
RECURRING_ONLY = ("minutes_between_runs", "next_run_date_formula", "cron")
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
        check_what_runs(entry, obj, allow_no_options=allow_unknown)
    if not {"object_type", "object_id", "object_caption"}.isdisjoint(changed):
        named_after_object = entry.description == tracking.stored(entry).get("object_caption")
        entry.object_caption = str(obj.caption)[:250] if obj else ""
        if named_after_object and "description" not in changed:
            entry.description = ""
    entry.description = entry.description or entry.object_caption
    refuse_recurrence_in_batch(entry)
    check_when_it_runs(entry, changed)
    if entry.unique_until == UniqueUntil.START and entry.unique_for:
        raise ValidationError(
            {"unique_for": _("A key that is held until the start cannot be kept after the end.")}
        )
    if "user_id" in changed and (entry.user_id is not None or "owner_name" not in changed):
        owner = permissions.fresh_user(entry.user_id)
        entry.owner_name = permissions.name_of(owner) if owner else ""
    owned = entry.user_id is not None or (entry.owner_is_gone and not allow_unknown)
    if check_owner and owned and (runs_something_else or "user_id" in changed):
        permissions.require_owner_may_run(entry)


def registered_object(entry: JobQueueEntry) -> registry.RegisteredObject:
    return registry.resolve((entry.object_type, entry.object_id))


def check_what_runs(
    entry: JobQueueEntry, obj: registry.RegisteredObject | None, *, allow_no_options: bool = False
) -> None:
    check_parameters(entry, obj, allow_no_options=allow_no_options)
    if obj and not obj.signature and entry.record_type and not entry._state.adding:
        # It may have been an argument of the object before.
        request_page.follow_first_record(obj, entry)
    if not (entry.record_type or entry.record_id):
        return
    if (record := entry.record) is None:
        message = _("The record %(type)s “%(id)s” does not exist.")
        raise ValidationError({"record_id": message % {"type": entry.record_type, "id": entry.record_id}})
    entry.record = record  # one spelling, so that filters find it


def check_parameters(
    entry: JobQueueEntry, obj: registry.RegisteredObject | None, *, allow_no_options: bool = False
) -> None:
    """`allow_no_options` lets an import keep an entry On Hold whose request page nobody has filled in."""
    if not isinstance(entry.parameters, dict):
        raise ValidationError({"parameters": _("Parameters must be a JSON object.")})
    if obj and obj.has_request_page:
        entry.parameters = request_page.stored_for(obj, entry.parameters)
    if entry.parameters:
        if problem := limits.json_problem(entry.parameters):
            raise ValidationError({"parameters": _("This cannot be stored as JSON: %s.") % problem})
        if limits.json_size(entry.parameters) > limits.JSON_BYTES:
            raise ValidationError({"parameters": _("At most 1 MB is allowed.")})
    if obj and obj.has_request_page:
        try:
            request_page.check(obj, entry)
        except ValidationError:
            unfilled = request_page.stored_for(obj, obj.defaults.get("parameters") or {})
            if not (allow_no_options and entry.parameters in ({}, unfilled)):
                raise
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


def refuse_recurrence_of_one_off(entry: JobQueueEntry) -> None:
    for name in () if entry.recurring else RECURRING_ONLY:
        if getattr(entry, name):
            raise ValidationError({name: _("This needs recurring=True.")})


def refuse_recurrence_in_batch(entry: JobQueueEntry) -> None:
    if entry.batch_id and entry.recurring:
        raise ValidationError({"recurring": _("An entry of a batch cannot be recurring.")})


def check_defaults(fields: Mapping[str, Any]) -> None:
    """Fields that code gives for many entries, as far as they can be checked without a database."""
    check_settable(fields)
    plain = {name: fields[name] for name in fields.keys() - REFERENCES}
    clean_values(JobQueueEntry(**plain), plain)


@cache
def fields_by_name() -> dict[str, Any]:
    fields = JobQueueEntry._meta.concrete_fields
    return {name: field for field in fields for name in (field.name, field.attname)}


def check_settable(names: Iterable[str], *, others: Iterable[str] = ()) -> None:
    fields = fields_by_name()
    for name in names:
        if name in REFERENCES:
            continue
        if name not in fields:
            message = _("An entry has no field “%s”.") % name
            if close := get_close_matches(str(name), [*fields, *others], 1):
                message += " " + _("Did you mean “%s”?") % close[0]
            raise ValidationError({name: message})
        if not fields[name].editable:
            raise ValidationError({name: _("This field is set by the queue.")})


def clean_values(entry: JobQueueEntry, names: Iterable[str]) -> None:
    """Convert and check each named field by itself."""
    errors = {}
    for name in names:
        field = fields_by_name()[name]
        try:
            value = clean_value(field, getattr(entry, field.attname))
        except ValidationError as error:
            errors[field.name] = error
        else:
            setattr(entry, field.attname, value)
    if errors:
        raise ValidationError(errors)


def clean_value(field: Any, value: Any) -> Any:
    if isinstance(field, models.JSONField):
        return {} if value is None and not field.null else value
    if value is None or (isinstance(value, str) and not value):
        if field.null:
            return field.get_default() if isinstance(field, DefaultedCharField) else None
        value = "" if field.empty_strings_allowed else None
    if isinstance(value, str) and not limits.is_storable(value):
        raise ValidationError(_("Text must not hold NUL or unpaired surrogate characters."))
    if isinstance(field, models.DurationField) and _is_bare_number(value):
        if field.name == "unique_for" and value in (0, "0"):
            return timedelta()  # the one number that needs no unit
        raise ValidationError(_("Give a duration, such as 00:30:00 or timedelta(minutes=30), not a number."))
    try:
        return _converted(field, value)
    except (TypeError, ValueError, ArithmeticError):
        raise ValidationError(_("%.100r is not a valid value here.") % (value,)) from None


def _converted(field: Any, value: Any) -> Any:
    if field.is_relation:
        value = field.to_python(value)
        # As it is stored: MySQL finds a code in any letter case.
        found = db.rows(field.related_model).filter(pk=value).values_list("pk", flat=True).first()
        if found is None:
            what = field.related_model._meta.verbose_name
            raise ValidationError(_("%(what)s “%(key)s” does not exist.") % {"what": what, "key": value})
        return found
    if field.name == "email_to":
        return ", ".join(addresses(value))
    if field.empty_strings_allowed and isinstance(value, Mapping | list | tuple | set | bytes):
        raise TypeError  # Django would store its repr
    if isinstance(field, models.IntegerField) and isinstance(value, float | Decimal) and value != int(value):
        raise ValidationError(_("Give a whole number."))
    if field.name == "object_id":
        value = registry.normal_id(value)
    elif field.name == "time_zone" and isinstance(value, str):
        value = zones.proper_name(value)
    elif field.name == "rerun_delay" and isinstance(value, timedelta):
        value = round(value.total_seconds())
    value = field.clean(value, None)
    if isinstance(value, datetime):
        if not 1970 <= value.year <= 9000:
            raise ValidationError(_("The year must be from 1970 to 9000."))
        return clock.stored(clock.aware(value))
    if isinstance(value, time) and value.tzinfo:
        raise ValidationError(_("Give a time without a zone, and name the zone in Time Zone."))
    if field.name == "parameter_string" and len(value) > limits.PARAMETER_STRING:
        raise ValidationError(_("At most 10,000 characters are allowed."))
    return str.__str__(value) if isinstance(value, str) else value


def _is_bare_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) or bool(
        isinstance(value, str) and re.fullmatch(r"[-+\d.,]+", value.strip())
    )


def addresses(text: str | Iterable[str]) -> list[str]:
    parts = re.split(r"[,;\s]+", text) if isinstance(text, str) else text
    found = list(dict.fromkeys(filter(None, parts)))
    for address in found:
        try:
            validate_email(address)
        except ValidationError:
            raise ValidationError(_("“%s” is not an email address.") % address) from None
    return found
