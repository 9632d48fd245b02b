"""Runs."""

from typing import Any

from django.db.models import F, Prefetch, QuerySet
from django.db.models.functions import Coalesce
from rest_framework import mixins, serializers

from .. import db
from ..lifecycle import permissions, silent_runs
from ..models import JobQueueEntry, JobQueueLogEntry, LogStatus, Trigger
from .endpoint import Endpoint
from .fields import ModelSerializer, never_null, user_field
from .filters import LogFilters

#: For those with the view permission alone.
TRACE_FIELDS = ("call_stack", "output")
#: The columns that the short form of a run shows.
RUN_COLUMNS = (
    "id", "status", "cause", "trigger", "attempt", "started_at", "ended_at", "error_message",
    "progress_done", "progress_total", "progress_message", "result", "snoozed",
)  # fmt: skip


class JobQueueRunSerializer(ModelSerializer):
    """The short form of a run, as an entry's `last_run`."""

    is_silent = serializers.SerializerMethodField(
        help_text="Its lease has ended. `status` stays in_process until a dispatcher ends the run."
    )

    class Meta:
        model = JobQueueLogEntry
        read_only_fields = RUN_COLUMNS
        fields = (*RUN_COLUMNS, "is_silent")
        extra_kwargs = never_null("snoozed")

    def get_is_silent(self, run: JobQueueLogEntry) -> bool:
        return silent_runs.is_silent(run)


class JobQueueLogEntrySerializer(JobQueueRunSerializer):
    """One run. Without the view permission, `call_stack` and `output` are left out."""

    entry = serializers.UUIDField(source="entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)
    call_stack = serializers.CharField(required=False, allow_blank=True)
    output = serializers.CharField(required=False, allow_blank=True)

    class Meta:
        model = JobQueueLogEntry
        read_only_fields = (
            *RUN_COLUMNS, "scheduled_for", "due_at", "missed_occurrences",
            "object_type", "object_id", "description", "category_code", "owner_name", "parameter_string",
            "parameters", "host", "stop_requested", "partition",
        )  # fmt: skip
        fields = ("id", "entry", "user", *read_only_fields[1:], "is_silent", *TRACE_FIELDS)
        extra_kwargs = never_null("snoozed", "partition")

    def to_representation(self, run: JobQueueLogEntry) -> dict[str, Any]:
        data = super().to_representation(run)
        # Running someone else's entry once must not reveal how it is set up.
        user = self.context.get("only_own_set_up_of")
        if user and run.trigger == Trigger.RUN_ONCE and not (run.entry and run.entry.user_id == user.pk):
            data |= {"parameters": {}, "parameter_string": ""}
        return data

    def get_fields(self) -> dict[str, Any]:
        hidden = () if self.context.get("with_traces", True) else TRACE_FIELDS
        return {name: field for name, field in super().get_fields().items() if name not in hidden}


VIEW_LOGS = "django_jobqueue.view_jobqueuelogentry"

_RARE = (LogStatus.ERROR, LogStatus.IN_PROCESS)
#: The filters whose index is in the order of `started_at`.
_BY_TIME = frozenset(
    {"status", "cause", "category", "category_code", "started_at_after", "started_at_before"}
)


def serializer_context(view: Endpoint) -> dict[str, Any]:
    sees_entries = view.has(VIEW_LOGS) or view.has(permissions.VIEW)
    return {
        "with_traces": view.has(VIEW_LOGS),
        "only_own_set_up_of": None if sees_entries else view.request.user,
    }


class LogViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, Endpoint):
    """Runs, newest first. Without the view permission, only those that ran as you."""

    queryset = JobQueueLogEntry.objects.none()
    serializer_class = JobQueueLogEntrySerializer
    filterset_class = LogFilters
    view_permission = VIEW_LOGS

    def may_read(self) -> bool:
        own_entries = db.rows(JobQueueEntry).filter(user=self.request.user.pk)
        return self.has(VIEW_LOGS) or own_entries.exists() or self.get_queryset().exists()

    def get_queryset(self) -> QuerySet[JobQueueLogEntry]:
        asked = self.request.query_params
        of_entry = bool(asked.get("entry"))
        rare = "cause" in asked or asked.get("status") in _RARE
        by_time = rare or (not of_entry and not _BY_TIME.isdisjoint(asked))
        runs = JobQueueLogEntry.objects.primary().order_by("-started_at" if by_time else "-id")
        if self.has(VIEW_LOGS):
            return runs
        # Hidden from the planner, or MariaDB intersects the two indexes, in full.
        owner = Coalesce("user", "user") if of_entry else F("user")
        runs = runs.prefetch_related(Prefetch("entry", db.rows(JobQueueEntry).only("user")))
        return runs.alias(owner=owner).filter(owner=self.request.user.pk).defer(*TRACE_FIELDS)

    def paginate_queryset(self, queryset: Any) -> Any:
        page = super().paginate_queryset(queryset)
        silent_runs.mark(page or ())
        return page

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), **serializer_context(self)}
