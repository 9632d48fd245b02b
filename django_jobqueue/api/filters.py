"""The filters of each list. They are named after the fields."""

from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _
from django_filters import rest_framework as filters

from .. import clock, registry
from ..models import Cause, JobQueueNotification, LogStatus, ObjectType, Status, Trigger
from ..models.choices import BatchStatus
from ..models.entry import EntryQuerySet
from ..monitoring import batches
from .formats import MOST_UNKNOWN_NAMES


class _MomentField(forms.DateTimeField):
    def to_python(self, value: Any) -> datetime | None:
        if value in self.empty_values:
            return None
        try:
            # In a query, the plus of an offset that nobody escaped arrives as a space.
            text = f"{value[:-6]}+{value[-5:]}" if len(value) > 21 and value[-6] == " " else value
            moment = datetime.fromisoformat(text)
            if 1 < moment.year < 9999:
                return clock.stored(clock.aware(moment))
        except ValueError:
            pass
        raise ValidationError(_("Give a date, or a date and time, such as 2030-01-31T08:00:00Z."))


class _YesNoField(forms.NullBooleanField):
    def to_python(self, value: Any) -> Any:
        if value and value.lower() not in ("true", "false", "1", "0"):
            raise ValidationError(_("Give true or false."))
        return value.lower() in ("true", "1") if value else None


class _UserField(forms.CharField):
    def clean(self, value: Any) -> Any:
        value = super().clean(value)
        return get_user_model()._meta.pk.to_python(value) if value else None


class Moment(filters.IsoDateTimeFilter):  # type: ignore[misc]
    field_class = _MomentField


class YesNo(filters.BooleanFilter):  # type: ignore[misc]
    """With a `condition`, true keeps the rows that meet it and false the others."""

    field_class = _YesNoField

    def __init__(self, condition: Q | None = None, **options: Any) -> None:
        super().__init__(widget=forms.TextInput, **options)
        self.condition = condition

    def filter(self, rows: QuerySet[Any], value: bool | None) -> Any:
        if value is None or self.condition is None:
            return super().filter(rows, value)
        return rows.filter(self.condition if value else ~self.condition)


class User(filters.CharFilter):  # type: ignore[misc]
    field_class = _UserField

    def filter(self, rows: QuerySet[Any], value: Any) -> Any:
        # Past the column's range, a lookup through a foreign key would overflow.
        return (
            rows if value is None else rows.filter(user__in=get_user_model()._base_manager.filter(pk=value))
        )


class ObjectId(filters.CharFilter):  # type: ignore[misc]
    def filter(self, rows: QuerySet[Any], value: str) -> Any:
        return super().filter(rows, registry.normal_id(value))


class AnyOf(filters.MultipleChoiceFilter):  # type: ignore[misc]
    """Repeat the parameter for several values. `implies` narrows the rows to those that an index holds."""

    def __init__(self, choices: Any, implies: Q | None = None) -> None:
        super().__init__(choices=choices, distinct=False)
        self.implies = implies or Q()

    def filter(self, rows: QuerySet[Any], value: list[str]) -> Any:
        return rows.filter(self.implies, (f"{self.field_name}__in", value)) if value else rows


class StatusFilter(AnyOf):
    def filter(self, rows: Any, value: list[str]) -> Any:
        return rows.with_status(value[0]) if len(value) == 1 else super().filter(rows, value)


class BatchStatusFilter(AnyOf):
    def filter(self, rows: QuerySet[Any], value: list[str]) -> Any:
        return batches.with_status(rows, value) if value else rows


class MembersOf(filters.UUIDFilter):  # type: ignore[misc]
    def filter(self, rows: EntryQuerySet, value: UUID | None) -> EntryQuerySet:
        return rows.members_of(value) if value else rows


class OwnerName(filters.CharFilter):  # type: ignore[misc]
    def filter(self, rows: EntryQuerySet, value: str) -> EntryQuerySet:
        return rows.owned_by(value) if value else rows


class Search(filters.CharFilter):  # type: ignore[misc]
    def __init__(self, *names: str) -> None:
        super().__init__(max_length=250)
        self.names = names
        self.help = f"Every word must be in one of: {', '.join(names)}."

    def filter(self, rows: QuerySet[Any], value: str) -> Any:
        for word in value.split():
            rows = rows.filter(Q(*((f"{name}__icontains", word) for name in self.names), _connector=Q.OR))
        return rows


class Ordering(filters.OrderingFilter):  # type: ignore[misc]
    def __init__(self, *names: str) -> None:
        super().__init__(fields=names)

    def filter(self, rows: QuerySet[Any], value: list[str] | None) -> Any:
        terms = {term.lstrip("-"): term for term in value or () if term}
        return rows.order_by(*terms.values()) if terms else rows


class FilterSet(filters.FilterSet):  # type: ignore[misc]
    #: Each gets the filters `<name>_after`, inclusive, and `<name>_before`, exclusive.
    moments: Iterable[str] = ()

    @classmethod
    def get_filters(cls) -> dict[str, Any]:
        ranges = {
            f"{name}_{side}": Moment(field_name=name, lookup_expr=lookup)
            for name in cls.moments
            for side, lookup in (("after", "gte"), ("before", "lt"))
        }
        return {**super().get_filters(), **ranges}


class FilterBackend(filters.DjangoFilterBackend):  # type: ignore[misc]
    def filter_queryset(self, request: Any, queryset: QuerySet[Any], view: Any) -> Any:
        """A misspelt filter must not return every row. Other names may be the project's authentication's."""
        known = [*getattr(view.filterset_class, "base_filters", ()), "cursor", "page_size"]
        fields = [field.name for field in queryset.model._meta.fields]
        unknown = request.query_params.keys() - known
        if len(unknown) > MOST_UNKNOWN_NAMES:
            raise ValidationError(_("The query has more than %d unknown parameters.") % MOST_UNKNOWN_NAMES)
        for name in unknown:
            if name.partition("__")[0] in fields or get_close_matches(name[:100], known, 1, 0.7):
                raise ValidationError({name: _("There is no such filter. There are: %s.") % ", ".join(known)})
        return super().filter_queryset(request, queryset, view)


class EntryFilters(FilterSet):
    moments = ("earliest_start", "scheduled_for", "created_at", "finished_at")

    status = StatusFilter(Status.choices)
    failed_for_good = YesNo(Q(status=Status.ERROR))
    category = filters.CharFilter()
    calendar = filters.CharFilter()
    object_type = AnyOf(ObjectType.choices)
    object_id = ObjectId()
    user = User()
    owner_name = OwnerName()
    owner_is_gone = YesNo(Q(user=None, owner_name__gt=""))
    recurring = YesNo()
    expired = YesNo()
    cancelled = YesNo()
    snoozed = YesNo(Q(status=Status.ON_HOLD_INACTIVE, snooze_message__isnull=False))
    priority = filters.NumberFilter(min_value=-100, max_value=100, decimal_places=0)
    description = filters.CharFilter()
    record_type = filters.CharFilter()
    record_id = filters.CharFilter()
    key = filters.CharFilter()
    unique_key = filters.CharFilter()
    concurrency_key = filters.CharFilter()
    partition = filters.CharFilter()
    batch = MembersOf(help_text="Its members, without its callbacks.")
    search = Search("description", "object_id", "object_caption", "parameter_string", "error_message")
    ordering = Ordering("id", "description", "status", "priority", "object_id", "attempts", *moments)


class LogFilters(FilterSet):
    moments = ("started_at", "ended_at", "scheduled_for")

    entry = filters.UUIDFilter()
    status = StatusFilter(LogStatus.choices)
    cause = AnyOf(Cause.choices, implies=Q(status=LogStatus.ERROR))
    snoozed = YesNo()
    trigger = AnyOf(Trigger.choices)
    category = filters.CharFilter(field_name="category_code")
    category_code = filters.CharFilter()
    partition = filters.CharFilter()
    object_type = AnyOf(ObjectType.choices)
    object_id = ObjectId()
    user = User()
    owner_name = filters.CharFilter()
    host = filters.CharFilter()
    search = Search("description", "object_id", "parameter_string", "error_message")
    ordering = Ordering("id", *moments)


class BatchFilters(FilterSet):
    moments = ("created_at", "completed_at")

    status = BatchStatusFilter(BatchStatus.choices)
    user = User()
    description = filters.CharFilter()
    search = Search("description")
    ordering = Ordering("id", "description", *moments)


class CategoryFilters(FilterSet):
    on_hold = YesNo()
    search = Search("code", "description")
    ordering = Ordering("code", "description")


class CalendarFilters(FilterSet):
    country = filters.CharFilter()
    search = Search("code", "description")
    ordering = Ordering("code", "description")


class NotificationFilters(FilterSet):
    moments = ("created_at",)

    kind = AnyOf(JobQueueNotification.Kind.choices)
    entry = filters.UUIDFilter()
    unread = YesNo(Q(read_at=None))
    undelivered = YesNo(Q(deliver_at__isnull=False))
    search = Search("subject", "recipient")
    ordering = Ordering("id", *moments)


class ReportFilters(FilterSet):
    moments = ("created_at",)

    entry = filters.UUIDFilter(field_name="log_entry__entry")
    unread = YesNo(Q(read_at=None))
    search = Search("description", "file_name")
    ordering = Ordering("id", "size", *moments)
