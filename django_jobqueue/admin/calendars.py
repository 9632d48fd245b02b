from __future__ import annotations

import re
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import formats, timezone
from django.utils.dates import WEEKDAYS
from django.utils.html import format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import clock
from ..models import JobQueueCalendar
from .categories import CodeAdmin, CodeForm


class DatesField(forms.Field):
    """A date per line, kept as a sorted list of ISO dates."""

    widget = forms.Textarea({"rows": 6, "cols": 24})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        days = set()
        for line in filter(None, map(str.strip, re.split(r"[\n;]", value or ""))):
            try:
                days.add(forms.DateField().clean(line).isoformat())
            except ValidationError:
                raise ValidationError(gettext("“%s” is not a date. Give one per line.") % line) from None
        return sorted(days)


class CalendarForm(CodeForm):
    weekend_days = forms.TypedMultipleChoiceField(
        label=_("Weekend Days"),
        choices=[(day + 1, name) for day, name in WEEKDAYS.items()],
        coerce=int,
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "jq-inline"}),
    )
    closed_days = DatesField(
        label=_("Closed Days"), required=False, help_text=_("The company's own, one per line, as YYYY-MM-DD.")
    )

    def _post_clean(self) -> None:
        # Django takes an empty list for "not sent", and would keep the default weekend.
        for name in ("weekend_days", "closed_days"):
            if name in self.cleaned_data:
                setattr(self.instance, name, self.cleaned_data[name])
        super()._post_clean()  # type: ignore[misc]


class JobQueueCalendarAdmin(CodeAdmin):
    form = CalendarForm
    entry_field = "calendar"
    list_display = ("code", "description", "country", "region", "weekend")
    fields = ("code", "description", "country", "region", "weekend_days", "closed_days", "next_closed_days")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*super().get_readonly_fields(request, obj), "next_closed_days"]

    @admin.display(description=_("Weekend Days"))
    def weekend(self, calendar: JobQueueCalendar) -> str:
        return ", ".join(str(WEEKDAYS[day - 1]) for day in calendar.weekend_days)

    @admin.display(description=_("Closed in the next 12 months, besides weekends"))
    def next_closed_days(self, calendar: JobQueueCalendar) -> str:
        today = timezone.localtime(clock.now()).date()
        days = (today + timedelta(days=ahead) for ahead in range(366))
        try:
            closed = [
                d for d in days if d.isoweekday() not in calendar.weekend_days and calendar.is_closed(d)
            ]
        except ValidationError as error:
            return " ".join(error.messages)
        lines = ((formats.date_format(day, gettext("D j M Y")),) for day in closed)
        return format_html_join("", "<div>{}</div>", lines) or "-"
