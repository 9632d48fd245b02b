from __future__ import annotations

from typing import Any

from rest_framework import serializers

from ...models import JobQueueLogEntry, Trigger
from .base import ModelSerializer, user_field

#: For those with the view permission alone.
TRACE_FIELDS = ("call_stack", "output")


class JobQueueRunSerializer(ModelSerializer):
    """The short form of a run, as an entry's `last_run`."""

    class Meta:
        model = JobQueueLogEntry
        fields: tuple[str, ...] = (
            *("id", "status", "cause", "trigger", "attempt", "started_at", "ended_at", "error_message"),
            *("progress_done", "progress_total", "progress_message", "result"),
        )
        read_only_fields = fields


class JobQueueLogEntrySerializer(ModelSerializer):
    """One run. Without the view permission, `call_stack` and `output` are left out."""

    entry = serializers.UUIDField(source="entry_id", read_only=True, allow_null=True)
    user = user_field(read_only=True)
    call_stack = serializers.CharField(required=False, allow_blank=True)
    output = serializers.CharField(required=False, allow_blank=True)

    class Meta:
        model = JobQueueLogEntry
        read_only_fields = (
            *JobQueueRunSerializer.Meta.fields,
            *("scheduled_for", "due_at", "missed_occurrences", "object_type", "object_id", "description"),
            *("category_code", "owner_name", "parameter_string", "parameters", "host", "stop_requested"),
        )
        fields = ("id", "entry", "user", *read_only_fields[1:], *TRACE_FIELDS)

    def to_representation(self, run: Any) -> dict[str, Any]:
        data = super().to_representation(run)
        # Running someone else's entry once must not reveal how it is set up.
        user = self.context.get("only_own_set_up_of")
        if user and run.trigger == Trigger.RUN_ONCE and not (run.entry and run.entry.user_id == user.pk):
            data |= {"parameters": {}, "parameter_string": ""}
        return data

    def get_fields(self) -> dict[str, Any]:
        hidden = () if self.context.get("with_traces", True) else TRACE_FIELDS
        return {name: field for name, field in super().get_fields().items() if name not in hidden}
