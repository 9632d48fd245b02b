from __future__ import annotations

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils.http import parse_etags
from django.utils.translation import gettext as _
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ... import db, declarations, registry
from ...db import transactions
from ...exceptions import EditConflict
from ...lifecycle import edit, explain, permissions, prerequisites
from ...lifecycle.status import lock
from ...models import JobQueueEntry, JobQueueEvent
from ...runtime.run_once import foreground
from .. import query
from ..filters import EntryFilters
from ..serializers.base import MomentField
from ..serializers.entries import (
    JobQueueDraftSerializer,
    JobQueueEntryDetailSerializer,
    JobQueueEntrySerializer,
    JobQueueErrorSerializer,
    JobQueueEventSerializer,
    JobQueuePreviewSerializer,
    load_related,
)
from ..serializers.logs import JobQueueLogEntrySerializer
from . import logs
from .base import Endpoint

MOST_UPCOMING_RUNS = 1000

_OPERATIONS = ("set_ready", "set_on_hold", "restart", "run_once", "run_now", "stop", "wake")
_SERIALIZERS: dict[str, Any] = {
    "list": JobQueueEntrySerializer,
    "preview": JobQueueDraftSerializer,
    "upcoming_runs": JobQueuePreviewSerializer,
    "events": JobQueueEventSerializer,
    "error": JobQueueErrorSerializer,
    "run_once": JobQueueLogEntrySerializer,
}


def _operation(name: str, method: Callable[[JobQueueEntry, Any], None], summary: str) -> Any:
    def operate(self: EntryViewSet, request: Request, **kwargs: Any) -> Response:
        entry = self.get_object()
        method(entry, request.user)
        if self.has(permissions.VIEW) or entry.user_id == request.user.pk:
            return self._show(entry)
        return Response({"id": entry.pk, "status": entry.status})

    operate.__name__, operate.__doc__ = name, summary
    return action(["post"], detail=True, url_path=name.replace("_", "-"))(operate)


class EntryViewSet(mixins.ListModelMixin, Endpoint):
    """Job queue entries. Without the view permission, only your own."""

    queryset = JobQueueEntry.objects.none()
    filterset_class = EntryFilters
    view_permission = permissions.VIEW
    action_permissions = {
        "create": permissions.ADD,
        "partial_update": permissions.CHANGE,
        "reset": permissions.CHANGE,
        "destroy": "django_jobqueue.delete_jobqueueentry",
        "events": permissions.VIEW,
        "error": permissions.VIEW,
        **dict.fromkeys(_OPERATIONS, permissions.OPERATE),
    }

    def may_read(self) -> bool:
        if self.action == "preview":
            return any(map(self.has, (permissions.VIEW, permissions.ADD, permissions.CHANGE)))
        return super().may_read() or self.get_queryset().exists()

    def get_queryset(self) -> QuerySet[JobQueueEntry]:
        entries = JobQueueEntry.objects.primary().select_related("user").order_by("-id")
        if self.action in self.action_permissions or self.has(permissions.VIEW):
            return entries
        return entries.filter(user=self.request.user.pk)

    def get_serializer_class(self) -> Any:
        return _SERIALIZERS.get(self.action, JobQueueEntryDetailSerializer)

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        self._load_related(*page)
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    def retrieve(self, request: Request, **kwargs: Any) -> Response:
        return self._show(self.get_object())

    def create(self, request: Request, **kwargs: Any) -> Response:
        """Make an entry, On Hold and owned by the caller."""
        values = self._valid_input()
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
        values = self._valid_input(entry)
        needed = values.pop("prerequisite_ids", None)
        with transactions.write():
            self._check_if_match(lock(entry.pk))
            for name, value in values.items():
                setattr(entry, name, value)
            entry.save(user=request.user)
            if needed is not None:
                edit.set_prerequisites(entry, prerequisites.resolve(needed), request.user)
        return self._show(entry)

    def destroy(self, request: Request, **kwargs: Any) -> Response:
        """Delete an entry that is not running. Its log rows stay."""
        key = self.get_object().pk
        with transactions.write():
            self._check_if_match(lock(key)).delete()
        return Response(status=status.HTTP_204_NO_CONTENT)

    set_ready = _operation("set_ready", JobQueueEntry.set_status_to_ready, "Set Status to Ready.")
    set_on_hold = _operation("set_on_hold", JobQueueEntry.set_on_hold, "Let no further run start.")
    restart = _operation("restart", JobQueueEntry.restart, "Make the failed or stopped occurrence due again.")
    run_now = _operation("run_now", JobQueueEntry.run_now, "Start a cycle in the background now.")
    stop = _operation("stop", JobQueueEntry.stop, "End the run under way.")
    wake = _operation("wake", JobQueueEntry.wake, "Make a Ready or inactive entry due now. Lifts no hold.")

    @action(["post"], detail=True, url_path="run-once")
    def run_once(self, request: Request, **kwargs: Any) -> Response:
        """Run now, as the caller, and answer with the log row. With `wait=false`, while it is still open."""
        entry = self.get_object()
        wait = query.parameter(request, "wait", serializers.BooleanField(), True)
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
        values = self._valid_input()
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
        run = explain.uncleared_failure(entry)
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
        count = query.whole_number(self.request, "count", 5, least=1, most=MOST_UPCOMING_RUNS)
        after = query.parameter(self.request, "after", MomentField(), None)
        if after and not 1970 <= after.year <= 9000:
            raise ValidationError({"after": _("The year must be from 1970 to 9000.")})
        facts = {
            "upcoming_runs": entry.upcoming_runs(count, after),
            "schedule_in_words": entry.schedule_in_words(),
        }
        return Response(JobQueuePreviewSerializer(facts).data)

    def _valid_input(self, entry: JobQueueEntry | None = None) -> dict[str, Any]:
        serializer = self.get_serializer(entry, data=self.request.data, partial=entry is not None)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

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
