"""The pages that ask before an action repeats a job, overrides a hold or cancels many entries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ...lifecycle import bulk, explain
from ...models import JobQueueEntry, JobQueueEvent, JobQueueState, Status
from ...templatetags.jobqueue_console import grouped

if TYPE_CHECKING:
    from .model_admin import JobQueueEntryAdmin

_CONFIRMED = "_confirmed"
_MOST_NAMED = 20


class Answer(NamedTuple):
    label: str
    #: A yes counts only for the entries that the question was about.
    value: str


def confirmed(request: HttpRequest) -> set[str] | None:
    """The IDs, in hex, that the person said yes to; `None` if they have not been asked."""
    return set(request.POST[_CONFIRMED].split()) if _CONFIRMED in request.POST else None


def is_finished_one_off(entry: JobQueueEntry) -> bool:
    return entry.status == Status.FINISHED and not entry.recurring


def warnings_for(entry: JobQueueEntry, action: str) -> list[str]:
    """Why a button of the card must ask first."""
    warnings = []
    if action in (*bulk.REVIVING, "run_once") and is_finished_one_off(entry):
        if entry.cancelled:
            warnings.append(_("This job was cancelled. It would run after all."))
        elif entry.expired:
            warnings.append(_("This job has expired. It would run after all."))
        else:
            warnings.append(
                _("This job has already finished. It would run again, and repeat all that it did.")
            )
    if action == "run_once":
        if entry.category and entry.category.on_hold:
            warnings.append(_("Its category %s is on hold. Run Once ignores that.") % entry.category)
        if JobQueueState.current().paused:
            warnings.append(_("The whole queue is paused. Run Once ignores that."))
    return warnings


def ask_about_one(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    entry: JobQueueEntry,
    action: str,
    warnings: list[str],
    way_back: str,
) -> HttpResponse:
    yes = Answer(_("Yes, run it"), entry.pk.hex)
    return _page(
        model_admin, request, action, [yes], warnings=warnings, way_back=way_back, entry=entry, original=entry
    )


def ask_to_cancel(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, selected: QuerySet[JobQueueEntry]
) -> HttpResponse | None:
    """`None` if there is nothing to cancel."""
    entries = _named(selected.exclude(status=Status.FINISHED))
    if not entries:
        return None
    warning = ngettext(
        "Cancel %s entry? A run under way is killed, and no further one starts.",
        "Cancel %s entries? Runs under way are killed, and no further ones start.",
        len(entries),
    )
    answers = [Answer(_("Yes, cancel"), _ids(entries))]
    return _list_page(
        model_admin, request, "cancel", answers, warning % grouped(len(entries)), map(str, entries)
    )


def ask_to_repeat(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, selected: QuerySet[JobQueueEntry], action: str
) -> HttpResponse | None:
    """`None` if no Finished one-off is selected."""
    entries = _named(selected.filter(status=Status.FINISHED, recurring=False))
    if not entries:
        return None
    warning = ngettext(
        "%s selected job has already finished. It would run again, and repeat all that it did.",
        "%s selected jobs have already finished. They would run again, and repeat all that they did.",
        len(entries),
    )
    answers = [Answer(ngettext("Yes, run it", "Yes, run them", len(entries)), _ids(entries))]
    if selected.count() > len(entries):
        answers.append(Answer(_("Only the others"), ""))
    names = (f"{entry} ({explain.standing(entry)})" for entry in entries)
    return _list_page(model_admin, request, action, answers, warning % grouped(len(entries)), names)


def _named(entries: QuerySet[JobQueueEntry]) -> list[JobQueueEntry]:
    fields = ("description", "object_type", "object_id", "status", "cancelled", "expired")
    return list(entries.select_related(None).only(*fields).order_by("created_at", "pk"))


def _ids(entries: Sequence[JobQueueEntry]) -> str:
    return " ".join(entry.pk.hex for entry in entries)


def _list_page(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    action: str,
    answers: list[Answer],
    warning: str,
    names: Iterable[str],
) -> HttpResponse:
    shown = list(names)
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED:] = [_("%d more") % (len(shown) - _MOST_NAMED)]
    context = {"way_back": request.get_full_path(), "original": str(JobQueueEvent.Action(action).label)}
    return _page(model_admin, request, action, answers, warnings=[warning], names=shown, **context)


def _page(
    model_admin: JobQueueEntryAdmin, request: HttpRequest, action: str, answers: list[Answer], **context: Any
) -> HttpResponse:
    """Its form sends the same request again, with the answer."""
    sent = [
        (name, value)
        for name, values in request.POST.lists()
        if name not in ("csrfmiddlewaretoken", _CONFIRMED)
        for value in values
    ]
    title = JobQueueEvent.Action(action).label
    return model_admin.page(
        request, "jobqueueentry/confirm", title=title, sent=sent, answers=answers, **context
    )
