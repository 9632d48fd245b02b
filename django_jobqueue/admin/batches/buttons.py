"""Restart Failed and Cancel: when they are offered, and what pressing them does."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ... import clock, limits
from ...db import transactions
from ...exceptions import REFUSALS, InvalidTransition
from ...lifecycle import batch_actions, batch_status, bulk, planning, refusals
from ...models import JobQueueBatch, JobQueueEntry, JobQueueEvent, JobQueueLogEntry, Status
from ...models.choices import BatchStatus, Callback
from ...monitoring import batches
from ...templatetags.jobqueue_console import grouped
from .. import outcomes, paging
from ..entries import questions
from ..resubmission import done_since_page

if TYPE_CHECKING:
    from .model_admin import JobQueueBatchAdmin

#: The columns that decide whether a member may be restarted, and how many of their combinations are tried.
_DECIDING = ("object_type", "object_id", "user", "owner_name", "unique_key", "expiration")
_MOST_KINDS = 10


def offered(
    model_admin: JobQueueBatchAdmin, request: HttpRequest, batch: JobQueueBatch, counts: Mapping[str, int]
) -> dict[str, Any]:
    if not model_admin.has_operate_permission(request, batch):
        return {}
    fitting = batches.available(batch, counts)
    refusal = ""
    if "restart_failed" in fitting:
        refusal = _too_many(batch, counts["failed"]) or _why_none_restarts(model_admin, request, batch)
    return {
        "may_restart": "restart_failed" in fitting and not refusal,
        "restart_refusal": refusal,
        "may_cancel": "cancel" in fitting,
        "may_stop": batches.is_being_cancelled(batch) and _has_runs_to_stop(batch),
    }


def _has_runs_to_stop(batch: JobQueueBatch) -> bool:
    running = JobQueueLogEntry.objects.open().filter(stop_requested=False).values_list("open_for", flat=True)
    return batch.entries.filter(pk__in=list(running)).exists()


def _too_many(batch: JobQueueBatch, failed: int) -> str:
    """They are restarted in one transaction, which a web server's timeout would undo."""
    if failed <= paging.MOST_COUNTED:
        return ""
    command = f"manage.py jobqueue restart --batch {batch.pk}"
    values = {"most": grouped(paging.MOST_COUNTED), "command": command}
    return _("More than %(most)s jobs have failed. Restart them with: %(command)s") % values


def _why_none_restarts(model_admin: JobQueueBatchAdmin, request: HttpRequest, batch: JobQueueBatch) -> str:
    """Blank if a failed member can be restarted, or if they differ too much to tell."""
    failed = batch.entries.filter(status=Status.ERROR).order_by().defer(*limits.BULKY_ENTRY_FIELDS)

    def why_not(**values: Any) -> str:
        entry = next(iter(failed.filter(**values)[:1]), None)
        if entry is None:
            return ""
        try:
            _check(model_admin, request, entry)
        except PermissionDenied as error:
            return str(error)
        if planning.is_past_expiration(entry, clock.now()):
            return _("The entry is past its expiration. Change or clear that first.")
        return refusals.foresee(entry, ["restart"], request.user).get("restart", "")

    if not (first := why_not()):
        return ""
    kinds = list(failed.values(*_DECIDING).distinct()[: _MOST_KINDS + 1])
    return first if len(kinds) <= _MOST_KINDS and all(why_not(**kind) for kind in kinds) else ""


def _check(model_admin: JobQueueBatchAdmin, request: HttpRequest, entry: JobQueueEntry) -> None:
    """A project's admin of entries may refuse single ones."""
    site = model_admin.admin_site
    entries = site.get_model_admin(JobQueueEntry) if site.is_registered(JobQueueEntry) else None
    if (may_operate := getattr(entries, "has_operate_permission", None)) and not may_operate(request, entry):
        raise PermissionDenied(_("You may not operate this entry."))


def _operable(model_admin: JobQueueBatchAdmin, request: HttpRequest, batch_id: UUID) -> JobQueueBatch:
    batch: JobQueueBatch = model_admin.viewable(request, str(batch_id))
    if not model_admin.has_operate_permission(request, batch):
        raise PermissionDenied
    return batch


def restart_failed_view(
    model_admin: JobQueueBatchAdmin, request: HttpRequest, batch_id: UUID
) -> HttpResponse:
    batch = _operable(model_admin, request, batch_id)
    action = _("Restart Failed")
    try:
        result = _restart_once(model_admin, request, batch)
    except REFUSALS as error:
        outcomes.say_refused(model_admin, request, action, error)
    else:
        if result is None:
            outcomes.say_sent_twice(model_admin, request, action)
        else:
            for text, level in _outcome(batch, result):
                model_admin.message_user(request, text, level)
    return HttpResponseRedirect(model_admin.url("change", batch.pk))


def _restart_once(
    model_admin: JobQueueBatchAdmin, request: HttpRequest, batch: JobQueueBatch
) -> bulk.BulkResult | None:
    """`None` for a second click, which would run again the members that have failed again since the first."""
    with transactions.write():
        batch_status.lock(batch.pk)
        if done_since_page(request, JobQueueEvent.Action.RESTART).filter(entry__batch=batch.pk).exists():
            return None
        if refusal := _too_many(batch, batch.entries.filter(status=Status.ERROR).count()):
            raise InvalidTransition(refusal)
        return batch_actions.restart_failed(batch, request.user, check=partial(_check, model_admin, request))


def _outcome(batch: JobQueueBatch, result: bulk.BulkResult) -> list[tuple[str, int]]:
    said = []
    if result.done:
        text = ngettext("%s job was restarted.", "%s jobs were restarted.", result.done)
        said.append((text % grouped(result.done), messages.SUCCESS))
    reasons, others = outcomes.commonest(result.refused)
    for why in reasons:
        text = _("Not restarted: %(count)s. %(reason)s") % {
            "count": grouped(result.refused[why]),
            "reason": why,
        }
        said.append((text, messages.WARNING))
    if others:
        said.append((_("Refused for other reasons: %s.") % grouped(others), messages.WARNING))
    return said or [(_("No job of “%s” is in Error.") % batch, messages.INFO)]


def cancel_view(model_admin: JobQueueBatchAdmin, request: HttpRequest, batch_id: UUID) -> HttpResponse:
    batch = _operable(model_admin, request, batch_id)
    tell = partial(model_admin.message_user, request)
    answer = questions.confirmed(request)
    stop = answer == {"stop"}
    if batch.cancelled_at and (answer == {"finish"} or not _has_runs_to_stop(batch)):
        tell(_("The batch is cancelled already."), messages.INFO)
    elif answer not in ({"stop"}, {"finish"}):
        return _ask(model_admin, request, batch)
    else:
        try:
            batch_actions.cancel(batch, request.user, stop=stop, seconds=batches.CANCEL_SECONDS)
        except REFUSALS as error:
            outcomes.say_refused(model_admin, request, _("Cancel"), error)
        else:
            if too_late := batches.late_cancel_in_words(batch):
                tell(too_late, messages.WARNING)
            else:
                tell(_("“%s” is cancelled. No further job of it starts.") % batch, messages.SUCCESS)
    return HttpResponseRedirect(model_admin.url("change", batch.pk))


def _ask(model_admin: JobQueueBatchAdmin, request: HttpRequest, batch: JobQueueBatch) -> HttpResponse:
    counts = {name: grouped(count) for name, count in batch.counts().items()}
    killing = _("Stopping kills a job in the middle of its work.")
    if batch.cancelled_at:
        warnings = [_("Stop the running jobs of “%s”?") % batch, killing]
        answers = [questions.Answer(_("Yes, stop them"), "stop")]
    else:
        warnings = [
            _("Cancel “%s”? This is final: no job of it starts any more, and none can be restarted.") % batch,
            _("Waiting: %(waiting)s. Running: %(running)s. Failed: %(failed)s.") % counts,
        ]
        answers = [questions.Answer(_("Yes, cancel"), "finish")]
        if batch.loaded_status == BatchStatus.RUNNING:
            warnings.append(" ".join([_("Running jobs finish, unless you stop them."), killing]))
            answers.append(questions.Answer(_("Cancel and stop running jobs"), "stop"))
            if Callback.ON_COMPLETE in batch.callbacks:
                warnings.append(_("Its callback on completion still runs afterwards."))
    return model_admin.page(
        request,
        "jobqueueentry/confirm",
        title=_("Cancel Batch"),
        original=batch,
        warnings=warnings,
        answers=answers,
        way_back=model_admin.url("change", batch.pk),
    )
