"""What a row changes, as people read it."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from .. import db, formatting
from ..models import JobQueueEntry
from ..notifications.masking import Masker
from .exporting import values_of
from .rows import Change, printable

_LONGEST = 200
#: Of a long text, this much is shown before the first difference.
_LEAD = 40
_MOST_NAMES = 20


def differs(one: object, other: object) -> bool:
    """In Python True equals 1, and databases change the order of keys."""
    return json.dumps(one, sort_keys=True, default=str) != json.dumps(other, sort_keys=True, default=str)


def of_entry(before: JobQueueEntry, after: JobQueueEntry) -> list[Change]:
    old = values_of(before, [])
    new = values_of(after, [])
    found: list[Change] = []
    for name in old:
        has_new_owner = name == "user" and before.user_id != after.user_id
        if name == "active" or not (has_new_owner or differs(old[name], new[name])):
            continue
        field = JobQueueEntry._meta.get_field(name)
        if name == "parameters" and isinstance(old[name], dict) and isinstance(new[name], dict):
            found += _of_parameters(before, after)
        elif name == "parameter_string":
            texts = Masker(before).text(old[name]), Masker(after).text(new[name])
            found.append(_change(name, caption(field), *texts, exact=(old[name], new[name])))
        elif name == "user":
            owners = [(entry.user_id, entry.owner_label) for entry in (before, after)]
            found.append(_change(name, caption(field), _owner(before), _owner(after), exact=owners))
        else:
            found.append(of_field(field, old[name], new[name]))
    return found


def of_field(field: Any, old: Any, new: Any) -> Change:
    return _change(field.name, caption(field), in_words(field, old), in_words(field, new), exact=(old, new))


def of_prerequisites(old: set[UUID], new: set[UUID]) -> Change:
    field = JobQueueEntry._meta.get_field("run_after")
    # Those that come or go stand first, where a long list leaves them in sight.
    sides = [[*sorted(own - other), *sorted(own & other)] for own, other in ((old, new), (new, old))]
    entries = db.rows(JobQueueEntry).only("description", "object_type", "object_id")
    found = entries.in_bulk([pk for side in sides for pk in side[:_MOST_NAMES]])
    texts = (_names(side, found) for side in sides)
    return _change(field.name, caption(field), *texts, exact=(sorted(old), sorted(new)))


def hold() -> Change:
    return _change("active", _("Status"), _("Active"), _("On Hold"), exact=(True, False))


def start() -> Change:
    return _change("active", _("Status"), _("On Hold"), _("Ready"), exact=(False, True))


def caption(field: Any) -> str:
    return str(capfirst(field.verbose_name))


def in_words(field: Any, value: Any) -> str:
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, datetime):
        return formatting.local_time(value)
    if isinstance(value, timedelta):
        return formatting.exact_duration(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(field, models.Field) and field.choices:
        return str(dict(field.flatchoices).get(value, value))
    return "" if value is None else str(value)


def _owner(entry: JobQueueEntry) -> str:
    if entry.owner_is_gone:
        return _("%s (no such user)") % entry.owner_name
    return entry.owner_label or _("System")


def _of_parameters(before: JobQueueEntry, after: JobQueueEntry) -> Iterable[Change]:
    """One change for each key."""
    sides = [(entry.parameters, Masker(entry)) for entry in (before, after)]
    title = caption(JobQueueEntry._meta.get_field("parameters"))
    for key in sorted(before.parameters.keys() | after.parameters.keys()):
        exact = [[parameters[key]] if key in parameters else [] for parameters, _masker in sides]
        if differs(*exact):
            old, new = (_parameter(key, *side) for side in sides)
            yield _change("parameters", f"{title}: {key[:_LONGEST]}", old, new, exact=exact)


def _parameter(key: str, parameters: Mapping[str, Any], masker: Masker) -> str:
    if key not in parameters:
        return ""
    return masker.text(json.dumps(masker.parameter(key, parameters[key]), ensure_ascii=False, sort_keys=True))


def _names(ids: list[UUID], entries: Mapping[UUID, JobQueueEntry]) -> str:
    names = ", ".join(str(entries.get(pk, pk)) for pk in ids[:_MOST_NAMES])
    return names if len(ids) <= _MOST_NAMES else f"{names}, …"


def _change(name: str, title: str, old: str, new: str, *, exact: object) -> Change:
    if max(len(old), len(new)) > _LONGEST:
        same = next((n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
        start = max((min(len(old), len(new)) if same is None else same) - _LEAD, 0)
        old, new = _excerpt(old, start), _excerpt(new, start)
    empty = _("(empty)")
    return Change(name, printable(title), printable(old) or empty, printable(new) or empty, exact)


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
