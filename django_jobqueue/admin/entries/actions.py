"""The card's buttons and the list's bulk actions. Each calls the entry's own method."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.templatetags.admin_urls import add_preserved_filters
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ... import declarations
from ...exceptions import InvalidTransition
from ...lifecycle import permissions
from ...models import JobQueueEntry, JobQueueEvent, JobQueueLogEntry, Status
from ...templatetags.jobqueue_console import grouped
from ..base import ConsoleAdmin
from ..frame import admin_url

BUTTONS = ("set_status_to_ready", "set_on_hold", "restart", "run_once", "run_now", "wake", "stop")
REFUSALS = (InvalidTransition, ValidationError, PermissionDenied)
MOST_AT_ONCE = 1000
_MOST_NAMED = 5


def caption(action: str) -> Any:
    return JobQueueEvent.Action(action).label


def reason(error: Exception) -> str:
    return " ".join(error.messages) if isinstance(error, ValidationError) else str(error)


def _act(entry: JobQueueEntry, action: str, user: Any) -> None:
    getattr(entry, action)(user=user)
    # `wake()` is made for webhooks, and never refuses. A person should hear that it did nothing.
    if action == "wake" and entry.status not in (Status.READY, Status.IN_PROCESS):
        raise InvalidTransition(_("It cannot be woken while the status is %s.") % entry.get_status_display())


def _bulk(action: str) -> Any:
    def act(model_admin: EntryActions, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> None:
        model_admin.act_on_many(request, queryset, action)

    act.__name__ = action
    return admin.action(description=caption(action), permissions=["operate"])(act)


class EntryActions(ConsoleAdmin):
    actions = [_bulk(action) for action in BUTTONS if action != "run_once"]

    def has_operate_permission(self, request: HttpRequest, obj: JobQueueEntry | None = None) -> bool:
        return request.user.has_perm(permissions.OPERATE)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<uuid:entry_id>/do/<slug:action>/", self.action_view, "action", ("POST",)),
            self.route("<uuid:entry_id>/reset/", self.reset_view, "reset", ("POST",)),
            *super().get_urls(),
        ]

    def back_to_card(self, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
        context: Any = {"preserved_filters": self.get_preserved_filters(request), "opts": self.opts}
        return HttpResponseRedirect(add_preserved_filters(context, self.url("change", entry.pk)))

    def action_view(self, request: HttpRequest, entry_id: Any, action: str) -> HttpResponse:
        if action not in BUTTONS:
            raise Http404
        entry = self.viewable(request, str(entry_id))
        if not self.has_operate_permission(request, entry):
            raise PermissionDenied
        values = {"action": caption(action), "entry": entry}
        try:
            if action == "run_once":
                return self._run_once(request, entry)
            _act(entry, action, request.user)
        except REFUSALS as error:
            text = _("%(action)s was refused: %(reason)s") % {**values, "reason": reason(error)}
            self.message_user(request, text, messages.ERROR)
        else:
            self.message_user(request, _("%(action)s: done for “%(entry)s”.") % values, messages.SUCCESS)
        return self.back_to_card(request, entry)

    def _run_once(self, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
        # Every process loads the admin at start-up, and few of them need the runtime.
        from ...runtime.run_once.foreground import start_run_once

        run = start_run_once(entry, request.user)
        if not self.admin_site.is_registered(JobQueueLogEntry):
            return self.back_to_card(request, entry)
        return HttpResponseRedirect(admin_url(self.admin_site, JobQueueLogEntry, "change", run.pk))

    def reset_view(self, request: HttpRequest, entry_id: Any) -> HttpResponse:
        entry = self.viewable(request, str(entry_id))
        if not self.has_change_permission(request, entry):
            raise PermissionDenied
        try:
            declarations.reset(entry, user=request.user)
        except REFUSALS as error:
            self.message_user(request, reason(error), messages.ERROR)
        else:
            self.message_user(request, _("“%s” matches its declaration again.") % entry, messages.SUCCESS)
        return self.back_to_card(request, entry)

    def selection(self, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> list[JobQueueEntry]:
        """The selected entries; none, and a message, if they are too many for one request."""
        entries = list(queryset[: MOST_AT_ONCE + 1])
        if len(entries) <= MOST_AT_ONCE:
            return entries
        text = _("Nothing was changed: select at most %s entries at a time.") % grouped(MOST_AT_ONCE)
        self.message_user(request, text, messages.ERROR)
        return []

    def act_on_many(self, request: HttpRequest, queryset: QuerySet[JobQueueEntry], action: str) -> None:
        done, refused = 0, defaultdict(list)
        for entry in self.selection(request, queryset):
            try:
                if not self.has_operate_permission(request, entry):
                    raise PermissionDenied(_("You may not operate this entry."))
                _act(entry, action, request.user)
            except REFUSALS as error:
                refused[reason(error)].append(entry)
            else:
                done += 1
        if done:
            text = ngettext(
                "%(action)s: done for %(count)d entry.", "%(action)s: done for %(count)d entries.", done
            )
            self.message_user(request, text % {"action": caption(action), "count": done}, messages.SUCCESS)
        for why, entries in refused.items():
            names = [f"“{entry}”" for entry in entries[:_MOST_NAMED]]
            if len(entries) > _MOST_NAMED:
                names.append(_("%d more") % (len(entries) - _MOST_NAMED))
            values = {"action": caption(action), "entries": ", ".join(names), "reason": why}
            text = _("%(action)s was refused for %(entries)s: %(reason)s") % values
            self.message_user(request, text, messages.WARNING)
