"""Categories and calendars."""

from __future__ import annotations

from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.db.models import ProtectedError, QuerySet
from django.utils.translation import gettext as _
from rest_framework import mixins, status
from rest_framework.request import Request
from rest_framework.response import Response

from ... import db
from ...db import transactions
from ...exceptions import InvalidTransition
from ...models import JobQueueCalendar, JobQueueCategory
from ..filters import CalendarFilters, CategoryFilters
from ..serializers.set_up import JobQueueCalendarSerializer, JobQueueCategorySerializer
from .base import Endpoint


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
        row = self.queryset.model(**self._valid_input())
        try:
            with transactions.write():
                row.save(force_insert=True)
        except IntegrityError:
            raise ValidationError({"code": _("This code is taken.")}) from None
        return Response(self.get_serializer(row).data, status.HTTP_201_CREATED)

    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        row = self.get_object()
        values = self._valid_input(row)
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

    def _valid_input(self, row: Any = None) -> dict[str, Any]:
        serializer = self.get_serializer(row, data=self.request.data, partial=row is not None)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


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
