"""The card's buttons and the list's bulk actions. Each calls the entry's own method."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.templatetags.admin_urls import add_preserved_filters
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ... import declarations, limits
from ...conf import Actor
from ...exceptions import REFUSALS, InvalidTransition
from ...lifecycle import bulk, explain
from ...models import JobQueueEntry, JobQueueEvent, JobQueueLogEntry, Status
from ...templatetags.jobqueue_console import grouped
from .. import paging
from ..base import reason
from ..frame import admin_url

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    from .model_admin import JobQueueEntryAdmin

BUTTONS = ("set_status_to_ready", "set_on_hold", "restart", "run_once", "run_now", "wake", "stop", "cancel")
MOST_AT_ONCE = 1000
#: Messages are kept in a cookie or the session, and a reason may name its entry.
_MOST_REASONS = 10


def caption(action: str) -> StrOrPromise:
    return JobQueueEvent.Action(action).label


def _act(entry: JobQueueEntry, action: str, user: Actor) -> None:
    getattr(entry, action)(user=user)
    # `wake()` is made for webhooks, and never refuses. A person should hear that it did nothing.
    if action == "wake" and entry.status not in (Status.READY, Status.IN_PROCESS):
        raise InvalidTransition(_("It cannot be woken while the status is %s.") % entry.get_status_display())


def in_bulk(action: str) -> Callable[[JobQueueEntryAdmin, HttpRequest, QuerySet[JobQueueEntry]], None]:
    def act(model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry]) -> None:
        # Unlike "select all", ticking a Finished entry says that it is meant to become Ready again.
        is_all = forms.BooleanField(required=False).clean(request.POST.get("select_across"))
        if action == "cancel" or (is_all and action in bulk.ACTIONS):
            _act_on_all(model_admin, request, queryset, action)
        else:
            _act_on_many(model_admin, request, queryset, action)

    act.__name__ = action
    return admin.action(description=caption(action), permissions=["operate"])(act)


def back_to_card(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
    context: Any = {"preserved_filters": model_admin.get_preserved_filters(request), "opts": model_admin.opts}
    return HttpResponseRedirect(add_preserved_filters(context, model_admin.url("change", entry.pk)))


def action_view(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID, action: str
) -> HttpResponse:
    if action not in BUTTONS:
        raise Http404
    entry = model_admin.viewable(request, str(entry_id))
    if not model_admin.has_operate_permission(request, entry):
        raise PermissionDenied
    values = {"action": caption(action), "entry": entry}
    try:
        if action == "run_once":
            return _run_once(model_admin, request, entry)
        _act(entry, action, request.user)
    except REFUSALS as error:
        text = _("%(action)s was refused: %(reason)s") % {**values, "reason": reason(error)}
        model_admin.message_user(request, text, messages.ERROR)
    else:
        model_admin.message_user(request, _("%(action)s: done for “%(entry)s”.") % values, messages.SUCCESS)
    return back_to_card(model_admin, request, entry)


def _run_once(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
    # Every process loads the admin at start-up, and few of them need the runtime.
    from ...runtime.run_once.foreground import start_run_once

    run = start_run_once(entry, request.user)
    if not model_admin.admin_site.is_registered(JobQueueLogEntry):
        return back_to_card(model_admin, request, entry)
    return HttpResponseRedirect(admin_url(model_admin.admin_site, JobQueueLogEntry, "change", run.pk))


def reset_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    if not model_admin.has_change_permission(request, entry):
        raise PermissionDenied
    try:
        declarations.reset(entry, user=request.user)
    except REFUSALS as error:
        model_admin.message_user(request, reason(error), messages.ERROR)
    else:
        model_admin.message_user(request, _("“%s” matches its declaration again.") % entry, messages.SUCCESS)
    return back_to_card(model_admin, request, entry)


def selection(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry]
) -> list[JobQueueEntry]:
    """The selected entries; none, and a message, if they are too many for one request."""
    entries = list(queryset.defer(*limits.BULKY_ENTRY_FIELDS)[: MOST_AT_ONCE + 1])
    if len(entries) <= MOST_AT_ONCE:
        return entries
    _refuse_too_many(model_admin, request, MOST_AT_ONCE)
    return []


def _refuse_too_many(model_admin: JobQueueEntryAdmin, request: HttpRequest, most: int) -> None:
    text = _("Nothing was changed: select at most %s entries at a time.") % grouped(most)
    model_admin.message_user(request, text, messages.ERROR)


def _act_on_many(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry], action: str
) -> None:
    done = 0
    refused = defaultdict(list)
    waiting = deque(selection(model_admin, request, queryset))
    while waiting:
        # An action loads the whole row into its instance, so none is kept afterwards.
        entry = waiting.popleft()
        try:
            _require_operate(model_admin, request, entry)
            _act(entry, action, request.user)
        except REFUSALS as error:
            refused[reason(error)].append(f"“{entry}”")
        else:
            done += 1
    _report(model_admin, request, action, done, refused)


def _act_on_all(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry], action: str
) -> None:
    # The list stops counting there, so "select all" would take more than it says.
    if queryset.order_by()[paging.MOST_COUNTED :].exists():
        _refuse_too_many(model_admin, request, paging.MOST_COUNTED)
        return
    refused = defaultdict(list)
    result = bulk.act(
        queryset,
        action,
        request.user,
        check=partial(_require_operate, model_admin, request),
        on_refusal=lambda entry, why: refused[why].append(f"“{entry}”"),
    )
    _report(model_admin, request, action, result.done, refused)
    if result.unchanged:
        model_admin.message_user(request, _("Left unchanged: %s.") % grouped(result.unchanged), messages.INFO)


def _require_operate(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> None:
    if not model_admin.has_operate_permission(request, entry):
        raise PermissionDenied(_("You may not operate this entry."))


def _report(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    action: str,
    done: int,
    refused: dict[str, list[str]],
) -> None:
    if done:
        text = ngettext(
            "%(action)s: done for %(count)d entry.", "%(action)s: done for %(count)d entries.", done
        )
        model_admin.message_user(request, text % {"action": caption(action), "count": done}, messages.SUCCESS)
    commonest = sorted(refused.items(), key=lambda item: -len(item[1]))
    for why, names in commonest[:_MOST_REASONS]:
        values = {"action": caption(action), "entries": explain.some_of(names), "reason": why}
        text = _("%(action)s was refused for %(entries)s: %(reason)s") % values
        model_admin.message_user(request, text, messages.WARNING)
    if others := sum(len(names) for _why, names in commonest[_MOST_REASONS:]):
        model_admin.message_user(
            request, _("Refused for other reasons: %s.") % grouped(others), messages.WARNING
        )
