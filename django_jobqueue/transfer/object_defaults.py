"""An object's `defaults`, for the cells that a person left empty or left as they were."""

from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from .. import registry
from ..lifecycle import edit, request_page, validation
from ..models import JobQueueEntry
from . import changes
from .rows import Row
from .sources.own_format import FIELDS

#: The writer has its own rules for these.
_NO_COLUMNS = ("user", "run_after")


class Defaults:
    """By the file's field names."""

    def __init__(self, object_type: str, object_id: str) -> None:
        self.object = registry.find(object_type, object_id)
        given = self.object.defaults if self.object else {}
        #: The fields for which the object has a default of its own.
        self.names = [name for name in FIELDS["entry"] if name in given or f"{name}_id" in given]
        self._template = JobQueueEntry(object_type=object_type, object_id=object_id)
        for column in edit.fill_in_defaults(self._template):
            # A missing category is refused when a row uses it.
            with suppress(ValidationError):
                validation.clean_values(self._template, [column])
        if self.object and self.object.has_request_page:
            with suppress(ValidationError):
                self._template.parameters = request_page.stored_for(self.object, self._template.parameters)

    def value(self, name: str) -> Any:
        """The object's default, or else the model's."""
        return deepcopy(_value(self._template, name))


def fill_in(row: Row, fields: dict[str, Any], own: Defaults) -> None:
    """For the cells that were left empty. `fields` are the row's cleaned values, by column."""
    for name in row.left_empty.intersection(own.names):
        if name in _NO_COLUMNS:
            row.values.pop(name, None)
        else:
            fields[_column(name)] = own.value(name)


def follow_object(fields: dict[str, Any], entry: JobQueueEntry, own: Defaults, former: Defaults) -> None:
    """Where a row that names another object still has the former one's default, it takes the new one's."""
    if own.object is None or own.object is former.object:
        return
    for name in {*own.names, *former.names}.difference(_NO_COLUMNS):
        stored = _value(entry, name)
        if stored == former.value(name) and fields.get(_column(name), stored) == stored:
            fields[_column(name)] = own.value(name)


def note_departures(row: Row, entry: JobQueueEntry, own: Defaults, names: Collection[str]) -> None:
    """A copied row brings another object's values along, and no cell shows that."""
    departures = []
    for name in own.names:
        if name in names and name not in (*_NO_COLUMNS, "parameters", "parameter_string"):
            field = validation.fields_by_name()[name]
            if (default := own.value(name)) != _value(entry, name):
                change = changes.of_field(field, default, _value(entry, name))
                text = _("%(field)s is %(value)s, not %(default)s")
                departures.append(
                    text % {"field": change.caption, "value": change.new, "default": change.old}
                )
    if departures:
        row.note(_("This departs from the object's defaults: %s.") % "; ".join(departures))


def _column(name: str) -> str:
    return str(validation.fields_by_name()[name].attname)


def _value(entry: JobQueueEntry, name: str) -> Any:
    return getattr(entry, _column(name))
