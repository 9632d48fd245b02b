"""The list's filters by batch and by partition. Links set them, so each offers only its present value."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from ...models import JobQueueBatch
from ...models.batch import COUNT_LABELS
from ...models.entry import EntryQuerySet
from ...monitoring import batches
from ..frame import openable


def asked_batch(request: HttpRequest) -> UUID | None:
    try:
        return UUID(request.GET.get("batch", ""))
    except ValueError:
        return None


class _LinkedFilter(admin.SimpleListFilter):
    def lookups(self, request: HttpRequest, model_admin: Any) -> Iterable[tuple[Any, Any]]:
        self.model_admin = model_admin
        value = self.value()
        return [(value, self.caption(request, value))] if value else []

    def caption(self, request: HttpRequest, value: str) -> object:
        return value


class PartitionFilter(_LinkedFilter):
    title = _("Partition")
    parameter_name = "partition"

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(partition=self.value())


class BatchFilter(_LinkedFilter):
    title = _("Batch")
    parameter_name = "batch"

    def caption(self, request: HttpRequest, value: str) -> object:
        return openable(self.model_admin.admin_site, request, JobQueueBatch, asked_batch(request)) or value

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (batch_id := asked_batch(request)) is None:
            raise IncorrectLookupParameters
        return EntryQuerySet.of(queryset).members_of(batch_id)


class OutcomeFilter(admin.SimpleListFilter):
    """By a batch's counts, which split Finished and join the waiting statuses."""

    title = _("Outcome")
    parameter_name = "outcome"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        is_offered = self.value() or asked_batch(request)
        return [(name, COUNT_LABELS[name]) for name in batches.COUNTED] if is_offered else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (name := self.value()):
            return queryset
        if name not in batches.COUNTED:
            raise IncorrectLookupParameters
        return queryset.filter(batches.COUNTED[name])


class FailureFilter(_LinkedFilter):
    """One of the groups on a batch's page."""

    title = _("Error")
    parameter_name = "failure"

    def caption(self, request: HttpRequest, value: str) -> object:
        batch_id = asked_batch(request)
        entries = EntryQuerySet.of(self.model_admin.get_queryset(request))
        groups = batches.failures_among(entries.members_of(batch_id)).groups if batch_id else []
        self.group = next((group for group in groups if group.key == value), None)
        return self.group.message if self.group else _("no longer occurs")

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(pk__in=self.group.ids if self.group else [])
