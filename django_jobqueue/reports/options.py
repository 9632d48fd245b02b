"""A run's options, named as on the request page, for the documents that print them."""

from collections.abc import Iterable, Iterator
from copy import copy
from datetime import date, time, tzinfo
from enum import Enum
from typing import Any, NamedTuple

from django import forms
from django.db import models
from django.forms.utils import pretty_name
from django.utils.choices import flatten_choices
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from .. import registry
from ..arguments import kinds
from ..arguments.signature import arguments_of
from ..job import Job
from ..notifications.masking import Masker
from . import cells


class Option(NamedTuple):
    label: str
    #: Several for a multiple choice, and none if the option was left empty.
    values: list[cells.Cell]


def options_of(job: Job, zone: tzinfo | None) -> list[Option]:
    """From `job.parameters` as the report left it, so that a value which it filled in is the one named."""
    obj = registry.resolve((job.entry.object_type, job.entry.object_id))
    given = list(_all(obj, job))
    harmless = {name for name, _caption, value, field in given if _is_no_secret(value, field)}
    harmless |= {name for name, each in arguments_of(obj).by_name.items() if _is_fixed_choice(each.kind)}
    entry = copy(job.entry)
    entry.parameters = {name: value for name, value in entry.parameters.items() if name not in harmless}
    masker = Masker(entry)
    # All are masked before any text is searched, since one option may quote the secret of another.
    found = []
    for name, label, value, field in given:
        items = _items(value, field)
        found.append((label, items if name in harmless else masker.parameter(name, items)))
    if job.parameter_string:
        found.append((_("Parameter String"), [job.parameter_string]))
    if job.record is not None and not any(value == job.record for value in job.parameters.values()):
        found.append((capfirst(job.record._meta.verbose_name), [job.record]))
    options = []
    for label, items in found:
        values = (cells.plain(item, zone) for item in items)
        masked = [masker.text(value) if isinstance(value, str) else value for value in values]
        options.append(Option(str(cells.plain(label, None)), masked))
    return options


def _all(obj: registry.RegisteredObject, job: Job) -> Iterator[tuple[str, Any, Any, forms.Field | None]]:
    """Name, label, value and form field, in the order of the request page."""
    parameters = job.parameters
    if obj.form is None:
        # Sorted, because databases differ in the order of keys.
        for name in dict.fromkeys([*arguments_of(obj).by_name, *sorted(parameters, key=str)]):
            yield name, pretty_name(str(name)), parameters.get(name, job.entry.parameters.get(name)), None
        return
    form = obj.form(data={})
    for bound in form.visible_fields():
        # The report may have taken one out.
        value = parameters.get(bound.name, job.entry.parameters.get(bound.name))
        yield bound.name, bound.label or pretty_name(bound.name), value, bound.field
    for name, value in parameters.items():
        # What the report added to name it, such as its currency.
        if name not in form.fields and isinstance(value, cells.Cell):
            yield name, pretty_name(str(name)), value, None


def _is_no_secret(value: Any, field: forms.Field | None) -> bool:
    """Whatever its name, such as `key_date`. A chosen record may be one: a token's label is often its key."""
    if isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        return True
    items = value if isinstance(value, list) else [value]
    return bool(items) and all(isinstance(item, date | time | bool | Enum) for item in items)


def _is_fixed_choice(kind: kinds.Kind) -> bool:
    return isinstance(kinds.innermost(kind), kinds.Choice)


def _items(value: Any, field: forms.Field | None) -> list[Any]:
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    items = value if isinstance(value, list | tuple | models.QuerySet) else [value]
    return [_label(item, field) for item in items if item not in (None, "")]


def _label(item: Any, field: forms.Field | None) -> Any:
    if isinstance(field, forms.ModelChoiceField):
        return field.label_from_instance(item) if isinstance(item, models.Model) else item
    if isinstance(field, forms.ChoiceField):
        choices: Any = field.choices
        pairs: Iterable[tuple[Any, Any]] = flatten_choices(choices)
        return next((label for key, label in pairs if str(key) == str(item)), item)
    if isinstance(item, Enum) and not isinstance(item, models.Choices):
        return pretty_name(item.name or str(item.value))
    return item
