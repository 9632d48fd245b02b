"""Categories and calendars."""

import re
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.http import HttpRequest
from django.utils import formats, timezone
from django.utils.dates import WEEKDAYS
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import clock, db, limits
from ..models import JobQueueCalendar, JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from ..templatetags import jobqueue_console as show
from .edit_form import EditForm, EditingAdmin
from .frame import admin_url, may_view
from .paging import capped_counts

_MOST_NAMED = 10
#: Most categories need none of these.
_FOLDED_FIELDS = ("rate_limit", "max_per_partition", "claim_ahead")


class CodeForm(EditForm):
    def _get_validation_exclusions(self) -> set[str]:
        untouched = set() if self.adding else set(self.fields) - set(self.changed_data)
        return super()._get_validation_exclusions() | untouched  # type: ignore[misc, no-any-return]


class CodeAdmin(EditingAdmin):
    """Categories and calendars: named by a code, and kept while an entry uses them."""

    form = CodeForm
    search_fields = ("code", "description")
    #: The entry's field that points here.
    entry_field: str

    def get_readonly_fields(self, request: HttpRequest, obj: Model | None = None) -> list[str]:
        # Another code would be another row, not a new name.
        return [*super().get_readonly_fields(request, obj), *(["code"] if obj else [])]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        rows: list[Model] = list(objs)
        using = db.rows(JobQueueEntry).filter(**{f"{self.entry_field}__in": [row.pk for row in rows]})
        using = using.defer(*limits.BULKY_ENTRY_FIELDS)
        if not (found := list(using.order_by(f"{self.entry_field}_id")[: _MOST_NAMED + 1])):
            return super().get_deleted_objects(objs, request)
        names = [str(entry) for entry in found[:_MOST_NAMED]]
        if not may_view(self.admin_site, request, JobQueueEntry):
            names = [str(JobQueueEntry._meta.verbose_name_plural)]
        elif len(found) > _MOST_NAMED:
            names.append(gettext("and more"))
        return [], {}, set(), names


class JobQueueCategoryAdmin(CodeAdmin):
    entry_field = "category"
    list_display = ("code", "description", "state", "running", "entry_count", "keep_days")
    fields = ("code", "description", "max_concurrency", "on_hold", "keep_days", *_FOLDED_FIELDS)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        names = self.get_fields(request, obj)
        folded = [name for name in _FOLDED_FIELDS if name in names]
        if self.fieldsets or not folded:
            return super().get_fieldsets(request, obj)
        is_in_use = any(getattr(obj, name, None) for name in folded)
        return [
            (None, {"fields": [name for name in names if name not in folded]}),
            (
                _("Rate limit, partitions and very short jobs"),
                {"fields": folded, "classes": [] if is_in_use else ["collapse"]},
            ),
        ]

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        entries = db.rows(JobQueueEntry)
        counts = capped_counts({row.pk: entries.filter(category=row.pk) for row in rows})
        running = list(JobQueueLogEntry.objects.open().values_list("category_code", flat=True))
        linked = may_view(self.admin_site, request, JobQueueEntry)
        for row in rows:
            row.listed_entries = counts[row.pk]
            row.listed_running = running.count(row.pk)
            row.linked = linked

    @admin.display(description=_("Status"), ordering="on_hold")
    def state(self, category: JobQueueCategory) -> str:
        return show.badge(_("On Hold"), "warn") if category.on_hold else show.badge(_("Active"), "good")

    @admin.display(description=_("Running"))
    def running(self, category: Any) -> str:
        others = [gettext("Rate limit: %s") % category.rate_limit] if category.rate_limit else []
        if category.max_per_partition:
            others.append(gettext("At most %d per partition") % category.max_per_partition)
        values = {"running": category.listed_running, "limit": category.max_concurrency}
        count = gettext("%(running)d of at most %(limit)d") % values if values["limit"] else values["running"]
        return show.two_lines(str(count), " · ".join(others))

    @admin.display(description=_("Entries"))
    def entry_count(self, category: Any) -> str:
        if not category.linked:
            return str(category.listed_entries)
        url = admin_url(self.admin_site, JobQueueEntry, "changelist")
        query = urlencode({"category": category.pk})
        return format_html('<a href="{}?{}">{}</a>', url, query, str(category.listed_entries))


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

    def get_readonly_fields(self, request: HttpRequest, obj: Model | None = None) -> list[str]:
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
