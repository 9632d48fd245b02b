from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from django.db.models import prefetch_related_objects
from django.utils.translation import gettext as _
from rest_framework import serializers

from ... import db, declarations
from ...lifecycle import actions
from ...models import JobQueueEntry, JobQueueEvent, LogStatus
from .base import ModelSerializer, MomentField, user_field
from .logs import JobQueueRunSerializer

_QUEUE_FIELDS = (
    "object_caption",
    "owner_name",
    "status",
    "attempts",
    "error_message",
    "scheduled_for",
    "expired",
    "last_ready_state",
    "hold_requested",
    "created_at",
    "succeeded_at",
    "finished_at",
    "key",
    "revision",
)
_SETTABLE = tuple(field.name for field in JobQueueEntry._meta.fields if field.editable)


def load_related(entries: Sequence[Any], only_runs_of: Any = None) -> None:
    """What the serializer shows of other rows, in a few queries for any number of entries."""
    keys = [entry.pk for entry in entries]
    runs = JobQueueEntry.objects.filter(pk__in=keys).last_runs()
    last = {run.entry_id: run for run in runs.only("entry", "user", *JobQueueRunSerializer.Meta.fields)}
    links = db.rows(JobQueueEntry.run_after.through).filter(from_jobqueueentry__in=keys)
    needed: dict[Any, list[Any]] = {}
    for key, other in sorted(links.values_list("from_jobqueueentry", "to_jobqueueentry")):
        needed.setdefault(key, []).append(other)
    prefetch_related_objects(entries, "user")
    for entry in entries:
        run = last.get(entry.pk)
        entry.has_open_run = run is not None and run.status == LogStatus.IN_PROCESS
        entry.shown_run = run if run and (only_runs_of is None or run.user_id == only_runs_of.pk) else None
        entry.prerequisite_ids = needed.get(entry.pk, [])


class JobQueueEntrySerializer(ModelSerializer):
    """An entry in a list."""

    user = user_field(required=False, help_text="The owner's primary key. Null means the system.")
    category = serializers.CharField(source="category_id", required=False, allow_null=True, allow_blank=True)
    calendar = serializers.CharField(source="calendar_id", required=False, allow_null=True, allow_blank=True)
    run_after = serializers.ListField(
        source="prerequisite_ids", child=serializers.UUIDField(), required=False, max_length=1000
    )
    owner_name = serializers.CharField(source="owner_label", read_only=True)
    object_number = serializers.IntegerField(read_only=True)
    owner_is_gone = serializers.BooleanField(read_only=True)
    is_running = serializers.BooleanField(source="has_open_run", read_only=True)
    last_run = JobQueueRunSerializer(source="shown_run", read_only=True, allow_null=True)
    actions = serializers.SerializerMethodField(help_text="The entry's methods that would do something now.")

    class Meta:
        model = JobQueueEntry
        fields: tuple[str, ...] = (
            "id",
            *_SETTABLE,
            "run_after",
            *_QUEUE_FIELDS,
            "object_number",
            "owner_is_gone",
            "is_running",
            "last_run",
            "actions",
        )

    def get_actions(self, entry: Any) -> list[str]:
        return actions.available(entry, running=entry.has_open_run)

    def read_only_message(self, name: str) -> str:
        if name == "status":
            return _("The status changes through actions, such as set-ready/ and set-on-hold/.")
        return super().read_only_message(name)

    def to_internal_value(self, data: Any) -> Any:
        # `"user": null` alone is also what a deleted owner looks like, which must not turn into the system.
        names_system = isinstance(data, dict) and data.get("user", 0) is None and data.get("owner_name") == ""
        if names_system and self.instance is not None:
            rest = {name: value for name, value in data.items() if name != "owner_name"}
            return {**super().to_internal_value(rest), "owner_name": ""}
        return super().to_internal_value(data)


class JobQueueEntryDetailSerializer(JobQueueEntrySerializer):
    """One entry."""

    schedule_in_words = serializers.SerializerMethodField()
    why_not_starting = serializers.CharField(read_only=True)
    differences = serializers.SerializerMethodField(
        help_text="The fields in which it departs from its declaration."
    )

    class Meta:
        model = JobQueueEntry
        fields = (
            *JobQueueEntrySerializer.Meta.fields,
            "schedule_in_words",
            "why_not_starting",
            "differences",
        )

    def get_differences(self, entry: JobQueueEntry) -> list[str]:
        return sorted(declarations.differences(entry)) if entry.key else []

    def get_schedule_in_words(self, entry: JobQueueEntry) -> str:
        prefetch_related_objects([entry], "run_after")
        return entry.schedule_in_words()


class JobQueueDraftSerializer(JobQueueEntrySerializer):
    """An unsaved entry, whose object may still be open."""

    object_id = serializers.CharField(required=False, allow_blank=True)


class JobQueuePreviewSerializer(serializers.Serializer[Any]):
    schedule_in_words = serializers.CharField()
    upcoming_runs = serializers.ListField(child=MomentField())


class JobQueueErrorSerializer(serializers.Serializer[Any]):
    error_message = serializers.CharField(allow_blank=True)
    call_stack = serializers.CharField(allow_blank=True)


class JobQueueEventSerializer(ModelSerializer):
    user = user_field(read_only=True)

    class Meta:
        model = JobQueueEvent
        read_only_fields = ("id", "action", "detail", "user_name", "created_at")
        fields = (*read_only_fields, "user")
