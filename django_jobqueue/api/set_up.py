"""Categories and calendars."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import ProtectedError, QuerySet
from django.utils.translation import gettext as _
from rest_framework import mixins, serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from .. import db
from ..db import transactions
from ..exceptions import InvalidTransition
from ..models import JobQueueCalendar, JobQueueCategory
from .endpoint import Endpoint
from .fields import ModelSerializer
from .filters import CalendarFilters, CategoryFilters


class _CodedSerializer(ModelSerializer):
    def validate_code(self, code: str) -> str:
        if self.instance is not None and code != self.instance.pk:
            raise serializers.ValidationError(_("A code cannot be changed."))
        return code


class JobQueueCategorySerializer(_CodedSerializer):
    class Meta:
        model = JobQueueCategory
        fields = (
            "code", "description", "max_concurrency", "rate_limit", "max_per_partition", "on_hold",
            "keep_days", "claim_ahead",
        )  # fmt: skip


class JobQueueCalendarSerializer(_CodedSerializer):
    weekend_days = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=7),
        required=False,
        help_text="Monday is 1, Sunday is 7.",
    )
    closed_days: Any = serializers.ListField(
        child=serializers.DateField(format="iso-8601", input_formats=["iso-8601"]), required=False
    )

    class Meta:
        model = JobQueueCalendar
        fields = ("code", "description", "country", "region", "weekend_days", "closed_days")


def _permissions(model_name: str) -> dict[str, str]:
    verbs = {"create": "add", "partial_update": "change", "destroy": "delete"}
    return {action: f"django_jobqueue.{verb}_{model_name}" for action, verb in verbs.items()}


class _CodedViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, Endpoint):
    queryset: QuerySet[Any]
    lookup_field = "code"
    # A code may hold a slash.
    lookup_value_converter = "path"

    def get_queryset(self) -> QuerySet[Any]:
        return db.rows(self.queryset.model).order_by("code")

    def create(self, request: Request, **kwargs: Any) -> Response:
        row = self.queryset.model(**self.valid_input())
        try:
            with transactions.write():
                row.save(force_insert=True)
        except IntegrityError:
            raise ValidationError({"code": _("This code is taken.")}) from None
        return Response(self.get_serializer(row).data, status.HTTP_201_CREATED)

    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        row = self.get_object()
        values = self.valid_input(row)
        with transactions.write():
            row = db.locked_rows(type(row)).filter(pk=row.pk).first() or self.get_object()
            for name, value in values.items():
                setattr(row, name, value)
            row.save()
        return Response(self.get_serializer(row).data)

    def destroy(self, request: Request, **kwargs: Any) -> Response:
        row = self.get_object()
        in_use = InvalidTransition(_("“%s” is in use and cannot be deleted.") % row.pk)
        # Django would load every entry to say so.
        if row.entries.exists():
            raise in_use
        try:
            row.delete()
        except (ProtectedError, IntegrityError):
            raise in_use from None
        return Response(status=status.HTTP_204_NO_CONTENT)


class CategoryViewSet(_CodedViewSet):
    """Categories group entries, and can limit or hold them."""

    queryset = JobQueueCategory.objects.none()
    serializer_class = JobQueueCategorySerializer
    filterset_class = CategoryFilters
    view_permission = "django_jobqueue.view_jobqueuecategory"
    action_permissions = _permissions("jobqueuecategory")


class CalendarViewSet(_CodedViewSet):
    """Calendars name the days on which a company is closed."""

    queryset = JobQueueCalendar.objects.none()
    serializer_class = JobQueueCalendarSerializer
    filterset_class = CalendarFilters
    view_permission = "django_jobqueue.view_jobqueuecalendar"
    action_permissions = _permissions("jobqueuecalendar")
