"""The card's buttons and the list's bulk actions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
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

from ... import clock, db, formatting, limits
from ...db import transactions
from ...exceptions import REFUSALS, InvalidTransition
from ...lifecycle import bulk, explain, past_runs, status
from ...models import JobQueueEntry, JobQueueEvent, JobQueueLogEntry, Status, Trigger
from ...templatetags.jobqueue_console import grouped
from .. import outcomes, paging
from ..frame import admin_url
from ..resubmission import done_since_page
from . import declaration, questions

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    from .model_admin import JobQueueEntryAdmin

BUTTONS = ("set_status_to_ready", "set_on_hold", "restart", "run_once", "run_now", "wake", "stop", "cancel")
MOST_AT_ONCE = 1000
#: With "select all", these take as many entries as the list counts.
_FOR_ALL = ("restart", "cancel", "set_on_hold", "set_status_to_ready")
#: Sent twice, these could start two runs.
_STARTING = ("set_status_to_ready", "restart", "run_once", "run_now", "wake")
#: Whoever presses these expects a run at once.
_AT_ONCE = ("restart", "run_now", "wake")


def caption(action: str) -> StrOrPromise:
    return JobQueueEvent.Action(action).label


def _check(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry, action: str) -> None:
    if not model_admin.has_operate_permission(request, entry):
        raise PermissionDenied(_("You may not operate this entry."))
    # `wake()` is made for webhooks, and never refuses. A person should hear why it does nothing.
    if action == "wake" and entry.status in (Status.ON_HOLD, Status.ERROR, Status.FINISHED):
        raise InvalidTransition(_("It cannot be woken while the status is %s.") % entry.get_status_display())


def _is_sent_again(request: HttpRequest, entry: JobQueueEntry, action: str) -> bool:
    return action in _STARTING and done_since_page(request, action).filter(entry=entry.pk).exists()


def _why_it_waits(action: str, entry_id: UUID, start: datetime | None) -> str:
    """Blank if nobody expects a run yet, or a worker has taken the entry since it was given that `start`."""
    is_due = start is not None and clock.aware(start) <= clock.now()
    if action not in _AT_ONCE and not (action == "set_status_to_ready" and is_due):
        return ""
    ready = db.rows(JobQueueEntry).filter(pk=entry_id, status=Status.READY, earliest_start=start)
    entry = ready.defer(*limits.BULKY_ENTRY_FIELDS).first()
    why = explain.why_not_starting(entry, formatting.local_time) if entry else ""
    return why if why and ready.exists() else ""


def card_url(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> str:
    context: Any = {"preserved_filters": model_admin.get_preserved_filters(request), "opts": model_admin.opts}
    return add_preserved_filters(context, model_admin.url("change", entry.pk))


def back_to_card(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
    return HttpResponseRedirect(card_url(model_admin, request, entry))


def action_view(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID, action: str
) -> HttpResponse:
    if action not in BUTTONS:
        raise Http404
    entry = model_admin.viewable(request, str(entry_id))
    if not model_admin.has_operate_permission(request, entry):
        raise PermissionDenied
    try:
        return _press(model_admin, request, entry, action)
    except REFUSALS as error:
        if _is_sent_again(request, entry, action):
            return _done_already(model_admin, request, entry, action)
        outcomes.say_refused(model_admin, request, caption(action), error)
        return back_to_card(model_admin, request, entry)


def _press(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry, action: str
) -> HttpResponse:
    # Run Once must commit by itself, and Stop and Cancel cannot wait for SQLite's write lock.
    locks = action in _STARTING and action != "run_once"
    with transactions.write() if locks else nullcontext():
        if locks:
            entry = status.lock(entry.pk)
        if _is_sent_again(request, entry, action):
            return _done_already(model_admin, request, entry, action)
        _check(model_admin, request, entry, action)
        if questions.confirmed(request) is None and (warnings := questions.warnings_for(entry, action)):
            way_back = card_url(model_admin, request, entry)
            return questions.ask_about_one(model_admin, request, entry, action, warnings, way_back)
        if action == "run_once":
            return _run_once(model_admin, request, entry)
        has_changed = bulk.ACTIONS[action](entry, request.user)
    values = {"action": caption(action), "entry": entry}
    if not has_changed:
        text = _("%(action)s changed nothing for “%(entry)s”.") % values
        model_admin.message_user(request, text, messages.INFO)
    elif why := _why_it_waits(action, entry.pk, entry.earliest_start):
        text = _("%(action)s: “%(entry)s” cannot start yet. %(reason)s") % {**values, "reason": why}
        model_admin.message_user(request, text, messages.WARNING)
    else:
        model_admin.message_user(request, _("%(action)s: done for “%(entry)s”.") % values, messages.SUCCESS)
    return back_to_card(model_admin, request, entry)


def _done_already(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry, action: str
) -> HttpResponse:
    outcomes.say_sent_twice(model_admin, request, caption(action))
    runs = JobQueueLogEntry.objects.summaries().of_entry(entry.pk)
    run = runs.first() if action == "run_once" else None
    if run and run.trigger == Trigger.RUN_ONCE:
        return _watch(model_admin, request, entry, run)
    return back_to_card(model_admin, request, entry)


def _run_once(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry) -> HttpResponse:
    # Every process loads the admin at start-up, and few of them need the runtime.
    from ...runtime.run_once.foreground import start_run_once

    return _watch(model_admin, request, entry, start_run_once(entry, request.user))


def _watch(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, entry: JobQueueEntry, run: JobQueueLogEntry
) -> HttpResponse:
    if not model_admin.admin_site.is_registered(JobQueueLogEntry):
        return back_to_card(model_admin, request, entry)
    return HttpResponseRedirect(admin_url(model_admin.admin_site, JobQueueLogEntry, "change", run.pk))


def reset_view(model_admin: JobQueueEntryAdmin, request: HttpRequest, entry_id: UUID) -> HttpResponse:
    entry = model_admin.viewable(request, str(entry_id))
    if not model_admin.has_change_permission(request, entry):
        raise PermissionDenied
    declaration.reset(model_admin, request, entry)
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


def in_bulk(action: str) -> Callable[..., HttpResponse | None]:
    def act(
        model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry]
    ) -> HttpResponse | None:
        return _act_on_many(model_admin, request, queryset, action)

    act.__name__ = action
    return admin.action(description=caption(action), permissions=["operate"])(act)


def _act_on_many(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, queryset: QuerySet[JobQueueEntry], action: str
) -> HttpResponse | None:
    is_all = forms.BooleanField(required=False).clean(request.POST.get("select_across"))
    # The list stops counting there, so "select all" would take more than it says.
    most = paging.MOST_COUNTED if is_all and action in _FOR_ALL else MOST_AT_ONCE
    if queryset.order_by()[most:].exists():
        _refuse_too_many(model_admin, request, most)
        return None
    # Unlike "select all", ticking a Finished entry says that it is meant to become Ready again.
    revives = action in bulk.REVIVING and not (is_all and action == "set_status_to_ready")
    answer = questions.confirmed(request)
    if answer is None:
        if action == "cancel" and (question := questions.ask_to_cancel(model_admin, request, queryset)):
            return question
        fresh = queryset.exclude(pk__in=done_since_page(request, action).values("entry"))
        fresh = fresh if revives else fresh.exclude(status=Status.FINISHED)
        if action in _STARTING and (question := questions.ask_to_repeat(model_admin, request, fresh, action)):
            return question
    confirmed = answer or set()

    def skip(entry: JobQueueEntry) -> bool:
        if action == "cancel":
            return entry.pk.hex not in confirmed
        if _is_sent_again(request, entry, action):
            return True
        is_unasked = action in _STARTING and entry.pk.hex not in confirmed
        return is_unasked and questions.would_repeat(entry, action, past_runs.last_run_of_one_off(entry))

    done = []
    refused = defaultdict(list)
    result = bulk.act(
        queryset,
        action,
        request.user,
        check=lambda entry: _check(model_admin, request, entry, action),
        skip=skip,
        may_revive=lambda entry: revives,
        on_done=lambda entry: done.append((entry.pk, entry.earliest_start, f"“{entry}”")),
        on_refusal=lambda entry, why: refused[why].append(f"“{entry}”"),
    )
    waiting = defaultdict(list)
    # Each answer takes several queries, and "select all" may have changed ten times as many.
    unchecked = max(len(done) - MOST_AT_ONCE, 0) if action in _STARTING else 0
    for entry_id, start, name in done[:MOST_AT_ONCE]:
        if why := _why_it_waits(action, entry_id, start):
            waiting[why].append(name)
    if count := result.done - sum(map(len, waiting.values())) - (unchecked if waiting else 0):
        text = ngettext(
            "%(action)s: done for %(count)d entry.", "%(action)s: done for %(count)d entries.", count
        )
        model_admin.message_user(
            request, text % {"action": caption(action), "count": count}, messages.SUCCESS
        )
    _report_by_reason(
        model_admin,
        request,
        action,
        waiting,
        _("%(action)s: %(entries)s cannot start yet. %(reason)s"),
        _("Waiting for other reasons: %s."),
    )
    if waiting and unchecked:
        text = _("Also Ready now, and perhaps waiting too: %s.") % grouped(unchecked)
        model_admin.message_user(request, text, messages.WARNING)
    _report_by_reason(
        model_admin,
        request,
        action,
        refused,
        _("%(action)s was refused for %(entries)s: %(reason)s"),
        _("Refused for other reasons: %s."),
    )
    if result.unchanged:
        model_admin.message_user(request, _("Left unchanged: %s.") % grouped(result.unchanged), messages.INFO)
    return None


def _report_by_reason(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    action: str,
    names_by_reason: dict[str, list[str]],
    for_each: str,
    for_the_rest: str,
) -> None:
    reasons, others = outcomes.commonest({why: len(names) for why, names in names_by_reason.items()})
    for why in reasons:
        values = {
            "action": caption(action),
            "entries": formatting.some_of(names_by_reason[why]),
            "reason": why,
        }
        model_admin.message_user(request, for_each % values, messages.WARNING)
    if others:
        model_admin.message_user(request, for_the_rest % grouped(others), messages.WARNING)
