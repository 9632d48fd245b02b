"""Form fields that show a value as people write it, and know when it was left alone."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.dateparse import parse_datetime
from django.utils.translation import get_language, pgettext
from django.utils.translation import gettext as _

from .. import registry
from ..models import ObjectType
from ..scheduling import DateFormulaError, to_english, to_language

_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}
_SPELLINGS = {
    "d": "d day days",
    "h": "h hr hrs hour hours",
    "min": "m min mins minute minutes",
    "s": "s sec secs second seconds",
}
_AMOUNT = r"(\d+(?:[.,]\d+)?)\s*([^\W\d]+)\.?[\s,]*"


def _local_units() -> dict[str, str]:
    return {
        "d": pgettext("days, in a typed duration", "d"),
        "h": pgettext("hours, in a typed duration", "h"),
        "min": pgettext("minutes, in a typed duration", "min"),
        "s": pgettext("seconds, in a typed duration", "s"),
    }


def duration_text(duration: timedelta) -> str:
    """Exact, and read back by `DurationField`."""
    parts, names = [], _local_units()
    for unit in ("d", "h", "min"):
        amount, duration = divmod(duration, timedelta(seconds=_UNITS[unit]))
        if amount:
            parts.append(f"{amount} {names[unit]}")
    if duration or not parts:
        parts.append(f"{duration.total_seconds():f}".rstrip("0").rstrip(".") + f" {names['s']}")
    return " ".join(parts)


class DurationField(forms.DurationField):
    """Takes "1 h 30 min" and "01:30:00". "30" and "1:30" could mean several things, and are refused."""

    def prepare_value(self, value: Any) -> Any:
        return duration_text(value) if isinstance(value, timedelta) else value

    def to_python(self, value: Any) -> timedelta | None:
        if not isinstance(value, str) or not (text := value.strip().lower()):
            return value if isinstance(value, timedelta) else None
        if re.fullmatch(r"(\d+ )?\d+:\d\d:\d\d(\.\d+)?", text):
            return super().to_python(text)
        seconds = {word: _UNITS[unit] for unit, words in _SPELLINGS.items() for word in words.split()}
        seconds |= {name.lower().rstrip("."): _UNITS[unit] for unit, name in _local_units().items()}
        amounts = re.findall(_AMOUNT, text) if len(text) < 100 else []
        if not amounts or re.sub(_AMOUNT, "", text) or any(unit not in seconds for _n, unit in amounts):
            raise ValidationError(
                _("Give a duration with its unit, such as 90 s, 30 min, 1 h 30 min or 2 d.")
            )
        try:
            return timedelta(seconds=sum(float(n.replace(",", ".")) * seconds[unit] for n, unit in amounts))
        except OverflowError:
            raise ValidationError(_("This duration is too long.")) from None


class DateFormulaField(forms.CharField):
    """Shown in the viewer's letters, read in those or in English, stored in English."""

    def to_python(self, value: Any) -> str:
        try:
            return to_english(super().to_python(value) or "", get_language() or "en")
        except DateFormulaError as error:
            raise ValidationError(str(error)) from None

    @staticmethod
    def shown(formula: str) -> str:
        return to_language(formula, get_language() or "en")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (initial or "") != (data or "").strip()


class TextField(forms.CharField):
    """Browsers send line ends as CRLF, and drop them from a one-line input."""

    def to_python(self, value: Any) -> Any:
        return super().to_python(re.sub(r"\r\n?", "\n", value) if isinstance(value, str) else value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        if not isinstance(self.widget, forms.Textarea):
            initial, data = (re.sub(r"[\r\n]", "", text or "") for text in (initial, data))
        return bool(self.to_python(initial) != self.to_python(data))


class DateTimeInput(forms.DateTimeInput):
    input_type = "datetime-local"

    def __init__(self) -> None:
        super().__init__({"step": 1}, "%Y-%m-%dT%H:%M:%S")


class DateInput(forms.DateInput):
    input_type = "date"

    def __init__(self) -> None:
        super().__init__(None, "%Y-%m-%d")


class TimeInput(forms.TimeInput):
    input_type = "time"

    def format_value(self, value: Any) -> str | None:
        if hasattr(value, "isoformat"):
            return str(value.isoformat("seconds" if value.second else "minutes"))
        return super().format_value(value)


class DateTimeField(forms.DateTimeField):
    widget = DateTimeInput

    def has_changed(self, initial: Any, data: Any) -> bool:
        # By the wall clock: a time in the repeated autumn hour can be shown, but not read back.
        try:
            if isinstance(initial, datetime) and self.prepare_value(initial) == parse_datetime(data or ""):
                return False
        except ValueError:
            return True
        return super().has_changed(initial, data)


class ObjectSelect(forms.Select):
    """The registry, grouped by type. IDs are unique only within a type, so each option names its own."""

    def __init__(self, object_type: str, object_id: str) -> None:
        super().__init__()
        self.picked = (object_type, object_id)

    def optgroups(self, name: str, value: Any, attrs: Any = None) -> Any:
        known = {(obj.type, obj.id): str(obj.caption) for obj in registry.all_objects()}
        if self.picked[1]:
            known.setdefault(self.picked, _("not registered"))
        groups: list[Any] = [(None, [self.create_option(name, "", "---------", not self.picked[1], 0)], 0)]
        for index, (kind, label) in enumerate(ObjectType.choices, 1):
            options = []
            for key in sorted((key for key in known if key[0] == kind), key=lambda key: known[key].lower()):
                option = self.create_option(
                    name, key[1], f"{known[key]} ({key[1]})", key == self.picked, index
                )
                option["attrs"] |= {"data-type": kind, "data-caption": known[key]}
                options.append(option)
            if options:
                groups.append((label, options, index))
        return groups
