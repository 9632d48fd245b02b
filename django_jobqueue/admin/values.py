"""A field's value in words, for places that are not an input."""

from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils.html import strip_tags
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from .. import formatting
from ..templatetags.jobqueue_console import as_json, when
from .fields import DateFormulaField


def in_words(field: Any, value: Any, *, shorten: bool = True) -> str:
    if value is None or value in ("", [], {}):
        return _("(empty)")
    if isinstance(value, bool):
        return _("Yes") if value else _("No")
    if isinstance(value, datetime):
        return strip_tags(when(value, "seconds"))
    if isinstance(value, timedelta):
        return formatting.exact_duration(value)
    if field.name == "next_run_date_formula":
        return DateFormulaField.shown(value)
    if isinstance(field, models.JSONField):
        value = as_json(value)
    elif isinstance(value, list | tuple | set):
        value = ", ".join(map(str, value))
    elif field.choices:
        value = dict(field.flatchoices).get(value, value)
    return Truncator(str(value)).chars(300) if shorten else str(value)
