"""Deleting entries without reading their history, and never one that runs."""

from __future__ import annotations

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.actions import delete_selected as django_delete_selected
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext as _

from ... import db
from ...db import transactions
from ...exceptions import InvalidTransition
from ...models import JobQueueEntry, JobQueueLogEntry
from .actions import EntryActions


class EntryDeletion(EntryActions):
    actions = [*EntryActions.actions, "delete_selected"]

    @admin.action(description=django_delete_selected.short_description, permissions=["delete"])  # type: ignore[attr-defined]
    def delete_selected(self, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> Any:
        if not (entries := self.selection(request, queryset)):
            return None
        chosen = self.get_queryset(request).filter(pk__in=[entry.pk for entry in entries])
        if not request.POST.get("post"):
            return django_delete_selected(self, request, chosen)
        try:
            with transactions.write():
                return django_delete_selected(self, request, chosen)
        except InvalidTransition as error:
            self.message_user(request, str(error), messages.ERROR)
            return None

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        try:
            return super().delete_view(request, object_id, extra_context)
        except InvalidTransition as error:
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(self.url("changelist"))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        entries = {entry.pk: entry for entry in objs}
        running = (
            JobQueueLogEntry.objects.open().filter(open_for__in=entries).values_list("open_for", flat=True)
        )
        protected = [
            _("The run of “%s” that is under way. Stop it first.") % entries[pk] for pk in running if pk
        ]
        relations = JobQueueEntry._meta.get_fields(include_hidden=True)
        pointing_here = [
            field.related_model for field in relations if field.auto_created and not field.concrete
        ]
        if any(model._meta.app_label != self.opts.app_label for model in pointing_here):  # type: ignore[union-attr]
            # The project's own rows may go too, or forbid it; only Django's full search can tell.
            deleted, counts, lacking, more_protected = super().get_deleted_objects(objs, request)
            return deleted, counts, lacking, [*protected, *more_protected]
        links = db.rows(JobQueueEntry.run_after.through).filter(to_jobqueueentry__in=entries)
        awaited = set(links.values_list("to_jobqueueentry", flat=True)[:1000])
        lines: list[Any] = []
        for entry in entries.values():
            lines.append(format_html('<a href="{}">{}</a>', self.url("change", entry.pk), entry))
            notes = [_("Its events go with it. Its log entries stay.")] if len(entries) == 1 else []
            if entry.pk in awaited:
                notes.append(_("Other entries wait for it, and will start without it."))
            if entry.key:
                notes.append(_("It is declared in code, so the next migration may create it again."))
            if notes:
                lines.append(notes)
        allowed = all(self.has_delete_permission(request, entry) for entry in entries.values())
        lacking = set() if allowed else {str(self.opts.verbose_name)}
        return lines, {str(self.opts.verbose_name_plural): len(entries)}, lacking, protected
