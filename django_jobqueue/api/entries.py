"""Entries, their actions and their events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from django.utils.http import parse_etags
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from .. import db, declarations, registry
from ..conf import Actor
from ..db import transactions
from ..exceptions import EditConflict
from ..lifecycle import (
    actions,
    bulk,
    checkpoints,
    edit,
    past_runs,
    permissions,
    prerequisites,
    silent_runs,
)
from ..lifecycle.status import lock
from ..models import JobQueueEntry, JobQueueEvent, LogStatus
from ..monitoring import batches
from ..runtime.run_once import foreground
from . import formats, logs
from .bulk import BulkFilters, JobQueueBulkResultSerializer, dry_run_data, result_data, selection
from .endpoint import Endpoint
from .fields import ModelSerializer, MomentField, never_null, user_field
from .filters import EntryFilters
from .logs import JobQueueLogEntrySerializer, JobQueueRunSerializer

_QUEUE_FIELDS = (
    "object_caption", "owner_name", "status", "attempts", "error_message", "scheduled_for", "expired",
    "last_ready_state", "hold_requested", "created_at", "succeeded_at", "finished_at", "key", "revision",
    "cancelled", "cancel_requested", "snooze_message", "batch", "batch_callback",
)  # fmt: skip
_SETTABLE = tuple(field.name for field in JobQueueEntry._meta.fields if field.editable)
#: The large columns that `JobQueueEntrySerializer` does not show.
UNLISTED_FIELDS = ("declaration", "context")


def load_related(entries: Sequence[Any], only_runs_of: Actor = None) -> None:
    """What the serializer shows of other rows, in a few queries for any number of entries."""
    keys = [entry.pk for entry in entries]
    runs = JobQueueEntry.objects.filter(pk__in=keys).last_runs()
    last = {run.entry_id: run for run in runs.only("entry", "user", "open_for", *logs.RUN_COLUMNS)}
    silent_runs.mark(last.values())
    links = db.rows(JobQueueEntry.run_after.through).filter(from_jobqueueentry__in=keys)
    needed: dict[Any, list[Any]] = {}
    for key, other in sorted(links.values_list("from_jobqueueentry", "to_jobqueueentry")):
        needed.setdefault(key, []).append(other)
    prefetch_related_objects(entries, "user")
    in_batches = [entry for entry in entries if entry.batch_id]
    prefetch_related_objects(in_batches, Prefetch("batch", batches.summaries()))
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
    owner_name = serializers.CharField(source="owner_label", label=gettext_lazy("Owner"), read_only=True)
    batch = serializers.UUIDField(source="batch_id", read_only=True, allow_null=True)
    object_number = serializers.IntegerField(read_only=True)
    owner_is_gone = serializers.BooleanField(read_only=True)
    is_running = serializers.BooleanField(source="has_open_run", read_only=True)
    last_run = JobQueueRunSerializer(source="shown_run", read_only=True, allow_null=True)
    actions = serializers.SerializerMethodField(help_text="The entry's methods that would do something now.")

    class Meta:
        model = JobQueueEntry
        fields: tuple[str, ...] = (
            "id", *_SETTABLE, "run_after", *_QUEUE_FIELDS, "object_number", "owner_is_gone", "is_running",
            "last_run", "actions",
        )  # fmt: skip
        extra_kwargs = never_null("unique_until", "cancelled", "cancel_requested", "partition")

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

    class Meta(JobQueueEntrySerializer.Meta):
        fields = (
            *JobQueueEntrySerializer.Meta.fields,
            "schedule_in_words",
            "why_not_starting",
            "differences",
        )

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        if (request := self.context.get("request")) and permissions.is_superuser(request.user):
            fields["context"] = serializers.JSONField(read_only=True)
            fields["state"] = serializers.SerializerMethodField(help_text="The job's last checkpoint.")
        return fields

    def get_state(self, entry: JobQueueEntry) -> Any:
        return checkpoints.state_of(entry)

    def get_differences(self, entry: JobQueueEntry) -> list[str]:
        return sorted(declarations.differences(entry)) if entry.key else []

    def get_schedule_in_words(self, entry: JobQueueEntry) -> str:
        prerequisites.prefetch([entry])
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


MOST_UPCOMING_RUNS = 1000

_OPERATIONS = ("set_ready", "set_on_hold", "restart", "run_once", "run_now", "stop", "wake", "cancel")
_ON_MANY = ("set_ready_many", "set_on_hold_many", "restart_many", "cancel_many")
_SERIALIZERS: dict[str, Any] = {
    **dict.fromkeys(_ON_MANY, JobQueueBulkResultSerializer),
    "list": JobQueueEntrySerializer,
    "preview": JobQueueDraftSerializer,
    "upcoming_runs": JobQueuePreviewSerializer,
    "events": JobQueueEventSerializer,
    "error": JobQueueErrorSerializer,
    "run_once": JobQueueLogEntrySerializer,
}


def _operation(name: str, method: Callable[[JobQueueEntry, Actor], None], summary: str) -> Any:
    def operate(self: EntryViewSet, request: Request, **kwargs: Any) -> Response:
        entry = self.get_object()
        method(entry, request.user)
        if self.has(permissions.VIEW) or entry.user_id == request.user.pk:
            return self._show(entry)
        return Response({"id": entry.pk, "status": entry.status})

    operate.__name__ = name
    operate.__doc__ = summary
    return action(["post"], detail=True, url_path=name.replace("_", "-"))(operate)


def _on_many(name: str, method: str) -> Any:
    def operate(self: EntryViewSet, request: Request, **kwargs: Any) -> Response:
        # Filters and counts tell what the entries hold.
        permissions.require(request.user, permissions.VIEW)
        entries, dry_run, is_whole_batch = selection(request)
        if is_whole_batch and method == "cancel":
            message = _("Members would go on starting while they are cancelled one by one. Use %s.")
            raise ValidationError({"batch": message % "batches/{id}/cancel/"})
        if dry_run:
            return Response(dry_run_data(entries.count()))
        return Response(result_data(bulk.act(entries, method, request.user)))

    operate.__name__ = f"{name}_many"
    operate.__doc__ = f"`{method}()` on every entry that matches. Needs a filter, or `all=true`."
    return action(["post"], detail=False, url_path=name.replace("_", "-"), filterset_class=BulkFilters)(
        operate
    )


class EntryViewSet(mixins.ListModelMixin, Endpoint):
    """Job queue entries. Without the view permission, only your own."""

    queryset = JobQueueEntry.objects.none()
    filterset_class = EntryFilters
    response_serializers = {"preview": JobQueuePreviewSerializer}
    view_permission = permissions.VIEW
    action_permissions = {
        "create": permissions.ADD,
        "partial_update": permissions.CHANGE,
        "reset": permissions.CHANGE,
        "destroy": "django_jobqueue.delete_jobqueueentry",
        "events": permissions.VIEW,
        "error": permissions.VIEW,
        **dict.fromkeys(_OPERATIONS + _ON_MANY, permissions.OPERATE),
    }

    def may_read(self) -> bool:
        if self.action == "preview":
            return any(map(self.has, (permissions.VIEW, permissions.ADD, permissions.CHANGE)))
        return super().may_read() or self.get_queryset().exists()

    def get_queryset(self) -> QuerySet[JobQueueEntry]:
        # Joined to a small table of users, MySQL sorts all entries for each page.
        entries = JobQueueEntry.objects.primary().prefetch_related("user").order_by("-id")
        if self.action in self.action_permissions or self.has(permissions.VIEW):
            return entries
        return entries.filter(user=self.request.user.pk)

    def get_serializer_class(self) -> Any:
        return _SERIALIZERS.get(self.action, JobQueueEntryDetailSerializer)

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        entries = self.filter_queryset(self.get_queryset()).defer(*UNLISTED_FIELDS)
        page = self.paginate_queryset(entries) or []
        self._load_related(*page)
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        return self._show(self.get_object())

    def create(self, request: Request, **kwargs: Any) -> Response:
        """Make an entry, On Hold and owned by the caller."""
        values = self.valid_input()
        needed = values.pop("prerequisite_ids", None)
        entry = JobQueueEntry(**values)
        with transactions.write():
            entry.save(user=request.user)
            if needed is not None:
                edit.set_prerequisites(entry, prerequisites.resolve(needed), request.user, is_new=True)
        response = self._show(entry, status.HTTP_201_CREATED)
        response["Location"] = self.url_of("entry-detail", pk=entry.pk)
        return response

    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        """Write the keys sent. With `If-Match`, only if nobody has edited the entry since."""
        entry = self.get_object()
        self._check_if_match(entry)
        self._load_related(entry)
        values = self.valid_input(entry)
        needed = values.pop("prerequisite_ids", None)
        with transactions.write():
            if needed:
                prerequisites.take_turn_to_link()
            self._check_if_match(lock(entry.pk))
            for name, value in values.items():
                setattr(entry, name, value)
            entry.save(user=request.user)
            if needed is not None:
                edit.set_prerequisites(entry, prerequisites.resolve(needed), request.user)
        return self._show(entry)

    def destroy(self, request: Request, **kwargs: Any) -> Response:
        """Delete an entry that is not running. Its log entries stay."""
        key = self.get_object().pk
        with transactions.write():
            self._check_if_match(lock(key)).delete()
        return Response(status=status.HTTP_204_NO_CONTENT)

    set_ready = _operation("set_ready", JobQueueEntry.set_status_to_ready, "Set Status to Ready.")
    set_on_hold = _operation("set_on_hold", JobQueueEntry.set_on_hold, "Let no further run start.")
    restart = _operation("restart", JobQueueEntry.restart, "Make the failed or stopped occurrence due again.")
    run_now = _operation("run_now", JobQueueEntry.run_now, "Start a cycle in the background now.")
    stop = _operation("stop", JobQueueEntry.stop, "End the run under way.")
    cancel = _operation("cancel", JobQueueEntry.cancel, "End any run, and finish the entry as cancelled.")
    wake = _operation("wake", JobQueueEntry.wake, "Make a Ready or inactive entry due now. Lifts no hold.")

    set_ready_many = _on_many("set_ready", "set_status_to_ready")
    set_on_hold_many = _on_many("set_on_hold", "set_on_hold")
    restart_many = _on_many("restart", "restart")
    cancel_many = _on_many("cancel", "cancel")

    @action(["post"], detail=True, url_path="run-once")
    def run_once(self, request: Request, **kwargs: Any) -> Response:
        """Run now, as the caller, and answer with the log entry. With `wait=false`, do not await its end."""
        entry = self.get_object()
        wait = formats.parameter(request, "wait", serializers.BooleanField(), True)
        log = entry.run_once(request.user) if wait else foreground.start_run_once(entry, request.user)
        return Response(
            JobQueueLogEntrySerializer(log, context=logs.serializer_context(self)).data,
            status.HTTP_200_OK if wait else status.HTTP_202_ACCEPTED,
            headers={"Location": self.url_of("log-detail", pk=log.pk)},
        )

    @action(["post"], detail=True)
    def reset(self, request: Request, **kwargs: Any) -> Response:
        """Give an entry that is declared in code its declared values again."""
        entry = self.get_object()
        declarations.reset(entry, user=request.user)
        entry.refresh_from_db()
        return self._show(entry)

    @action(["post"], detail=False)
    def preview(self, request: Request, **kwargs: Any) -> Response:
        """When an entry with these fields would run. Nothing is stored."""
        values = self.valid_input()
        values.pop("prerequisite_ids", None)
        entry = JobQueueEntry(**values)
        if registry.find(entry.object_type, entry.object_id):
            edit.prepare_new(entry, check_owner=False)
        return self._preview(entry)

    @action(["get"], detail=True, url_path="upcoming-runs")
    def upcoming_runs(self, request: Request, **kwargs: Any) -> Response:
        """When the entry would run if it were set to Ready now."""
        return self._preview(self.get_object())

    @action(["get"], detail=True)
    def error(self, request: Request, **kwargs: Any) -> Response:
        """Show Error: the message and call stack of the last failure. A success clears both."""
        entry = self.get_object()
        run = past_runs.uncleared_failure(entry)
        facts = {
            "error_message": entry.error_message or (run.error_message if run else ""),
            "call_stack": run.call_stack if run else "",
        }
        return Response(self.get_serializer(facts).data)

    @action(["get"], detail=True, filterset_class=None)
    def events(self, request: Request, **kwargs: Any) -> Response:
        """Who edited the entry or acted on it, newest first."""
        events = db.rows(JobQueueEvent).filter(entry=self.get_object()).order_by("-id")
        return self.get_paginated_response(
            self.get_serializer(self.paginate_queryset(events), many=True).data
        )

    def _preview(self, entry: JobQueueEntry) -> Response:
        count = formats.whole_number(self.request, "count", 5, least=1, most=MOST_UPCOMING_RUNS)
        after = formats.parameter(self.request, "after", MomentField(), None)
        if after and not 1970 <= after.year <= 9000:
            raise ValidationError({"after": _("The year must be from 1970 to 9000.")})
        facts = {
            "upcoming_runs": entry.upcoming_runs(count, after),
            "schedule_in_words": entry.schedule_in_words(),
        }
        return Response(JobQueuePreviewSerializer(facts).data)

    def _check_if_match(self, entry: JobQueueEntry) -> JobQueueEntry:
        header = self.request.headers.get("If-Match")
        # A proxy that compresses makes the tag weak, though it names the same revision.
        wanted = {tag.removeprefix("W/") for tag in parse_etags(header or "")}
        if header is not None and wanted.isdisjoint({"*", _etag(entry)}):
            message = _("Someone else changed this entry in the meantime. Its ETag is now %s.")
            raise EditConflict(message % _etag(entry))
        return entry

    def _load_related(self, *entries: JobQueueEntry) -> None:
        load_related(entries, only_runs_of=None if self.has(permissions.VIEW) else self.request.user)

    def _show(self, entry: JobQueueEntry, code: int = status.HTTP_200_OK) -> Response:
        self._load_related(entry)
        return Response(self.get_serializer(entry).data, code, headers={"ETag": _etag(entry)})


def _etag(entry: JobQueueEntry) -> str:
    return f'"{entry.revision}"'
