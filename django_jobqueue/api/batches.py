"""Batches. They are created only in Python."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ..lifecycle import batch_actions, permissions
from ..models import JobQueueBatch, JobQueueEntry
from ..models.choices import BatchStatus
from ..monitoring import batches
from .bulk import given_values
from .endpoint import Endpoint
from .fields import ModelSerializer, user_field
from .filters import BatchFilters


class JobQueueBatchSerializer(ModelSerializer):
    """A batch in a list."""

    status = serializers.ChoiceField(BatchStatus.choices, source="loaded_status.value", read_only=True)
    user = user_field(read_only=True)
    owner_name = serializers.CharField(source="owner_label", label=gettext_lazy("Owner"), read_only=True)

    class Meta:
        model = JobQueueBatch
        fields: tuple[str, ...] = (
            "id", "description", "status", "user", "owner_name", "created_at", "completed_at",
            "cancelled_at", "cancelled_by",
        )  # fmt: skip


class JobQueueBatchCountsSerializer(serializers.Serializer[Any]):
    """Each member counts in `total` and in one of the others."""

    total = serializers.IntegerField()
    waiting = serializers.IntegerField()
    running = serializers.IntegerField()
    succeeded = serializers.IntegerField()
    failed = serializers.IntegerField()
    cancelled = serializers.IntegerField()
    expired = serializers.IntegerField()


class JobQueueCallbackSerializer(ModelSerializer):
    """The entry of a callback that has been enqueued."""

    class Meta:
        model = JobQueueEntry
        fields = read_only_fields = ("id", "batch_callback", "status")


class JobQueueBatchDetailSerializer(JobQueueBatchSerializer):
    """One batch."""

    counts = JobQueueBatchCountsSerializer(source="shown_counts", read_only=True)
    callbacks = JobQueueCallbackSerializer(source="shown_callbacks", many=True, read_only=True)
    actions = serializers.SerializerMethodField(help_text="The batch's methods that would do something now.")

    class Meta(JobQueueBatchSerializer.Meta):
        fields = (*JobQueueBatchSerializer.Meta.fields, "counts", "callbacks", "actions")

    def get_actions(self, batch: Any) -> list[str]:
        return batches.available(batch, batch.shown_counts)


class JobQueueRestartResultSerializer(serializers.Serializer[Any]):
    done = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    refused = serializers.DictField(child=serializers.IntegerField(), help_text="Counts by reason.")


def in_detail(batch: Any, only_entries_of: Any = None) -> dict[str, Any]:
    callbacks = batches.callbacks(batch)
    batch.shown_callbacks = callbacks.filter(user=only_entries_of.pk) if only_entries_of else callbacks
    batch.shown_counts = batch.counts()
    return dict(JobQueueBatchDetailSerializer(batch).data)


class BatchViewSet(mixins.ListModelMixin, Endpoint):
    """Batches, newest first. Without the view permission, only your own."""

    queryset = JobQueueBatch.objects.none()
    filterset_class = BatchFilters
    response_serializers = {"restart_failed": JobQueueRestartResultSerializer}
    view_permission = batches.VIEW
    action_permissions = {"restart_failed": permissions.OPERATE, "cancel": permissions.OPERATE}

    def may_read(self) -> bool:
        return super().may_read() or self.get_queryset().exists()

    def get_queryset(self) -> QuerySet[JobQueueBatch]:
        is_operation = self.action in self.action_permissions
        found = batches.summaries() if is_operation else batches.readable_by(self.request.user)
        return found.prefetch_related("user").order_by("-id")

    def get_serializer_class(self) -> Any:
        return JobQueueBatchSerializer if self.action == "list" else JobQueueBatchDetailSerializer

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        return self._show(self.get_object())

    @action(["post"], detail=True, url_path="restart-failed")
    def restart_failed(self, request: Request, **kwargs: Any) -> Response:
        """Restart the members in Error."""
        return Response(asdict(self.get_object().restart_failed(request.user)))

    @action(["post"], detail=True)
    def cancel(self, request: Request, **kwargs: Any) -> Response:
        """Final: no further member starts. Running members finish, unless `stop` is true."""
        batch = self.get_object()
        batch_actions.cancel(batch, request.user, stop=_wants_stop(request), seconds=batches.CANCEL_SECONDS)
        if self.has(batches.VIEW) or batch.user_id == request.user.pk:
            return self._show(batch)
        return Response({"id": batch.pk, "status": batch.loaded_status.value})

    def _show(self, batch: JobQueueBatch) -> Response:
        return Response(in_detail(batch, None if self.has(permissions.VIEW) else self.request.user))


def _wants_stop(request: Request) -> bool:
    """From the query or the body. A misspelt key must not leave the members running."""
    given = list(given_values(request))
    body: Mapping[str, Any] = request.data
    if unknown := [name for name in body if name != "stop"]:
        raise ValidationError({unknown[0]: _("There is no such field.")})
    answers = {str(value).lower() for name, values in given if name == "stop" for value in values}
    if not (answers <= {"true", "1"} or answers <= {"false", "0"}):
        raise ValidationError({"stop": _("Give true or false.")})
    return bool(answers & {"true", "1"})
