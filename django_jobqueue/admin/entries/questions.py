"""The pages that ask before an action repeats a job, overrides a hold or cancels many entries."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ... import formatting
from ...lifecycle import explain, obstacles, past_runs
from ...models import JobQueueEntry, JobQueueEvent, JobQueueLogEntry, JobQueueState, Status
from ...models.choices import WAITING
from ...models.entry import EntryQuerySet
from ...templatetags.jobqueue_console import grouped

if TYPE_CHECKING:
    from .model_admin import JobQueueEntryAdmin

_CONFIRMED = "_confirmed"
_MOST_NAMED = 20
#: In any other status the action is refused, or starts nothing.
_STARTS_FROM: dict[str, Collection[str]] = {
    "set_status_to_ready": (Status.ON_HOLD, Status.ON_HOLD_INACTIVE, Status.ERROR, Status.FINISHED),
    "restart": (Status.ON_HOLD, Status.ON_HOLD_INACTIVE, Status.ERROR),
    "wake": WAITING,
    "run_now": Status.values,
    "run_once": Status.values,
}


class Answer(NamedTuple):
    label: str
    #: A yes counts only for the entries that the question was about.
    value: str


def confirmed(request: HttpRequest) -> set[str] | None:
    """The IDs, in hex, that the person said yes to; `None` if they have not been asked."""
    return set(request.POST[_CONFIRMED].split()) if _CONFIRMED in request.POST else None


def would_repeat(entry: JobQueueEntry, action: str, last_run: JobQueueLogEntry | None) -> bool:
    """Whether the action would start a one-off that is over: it is Finished, or has succeeded."""
    if entry.recurring or entry.status not in _STARTS_FROM.get(action, ()):
        return False
    return entry.status == Status.FINISHED or past_runs.has_done_its_work(entry, last_run)


def warnings_for(entry: JobQueueEntry, action: str) -> list[str]:
    """Why a button of the card must ask first."""
    warnings = []
    if action in _STARTS_FROM and would_repeat(entry, action, past_runs.last_run_of_one_off(entry)):
        warnings.append(_repeat_warning(entry))
    if action == "run_once":
        ignored = (obstacles.held_category(entry), obstacles.passed_expiration(entry, formatting.local_time))
        sentences = [*(each.sentence for each in ignored if each), explain.what_it_waits_for(entry)]
        if JobQueueState.current().paused:
            sentences.append(_("The whole queue is paused."))
        warnings += [_("%s Run Once ignores that.") % sentence for sentence in sentences if sentence]
    return warnings


def _repeat_warning(entry: JobQueueEntry) -> str:
    if entry.status != Status.FINISHED:
        return _("This job has already succeeded. It would run again, and repeat all that it did.")
    if entry.cancelled:
        return _("This job was cancelled. It would run after all.")
    if entry.expired:
        return _("This job has expired. It would run after all.")
    return _("This job has already finished. It would run again, and repeat all that it did.")


def ask_about_one(
    model_admin: JobQueueEntryAdmin,
    request: HttpRequest,
    entry: JobQueueEntry,
    action: str,
    warnings: list[str],
    way_back: str,
) -> HttpResponse:
    yes = _yes_run([entry])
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
    """`None` if the action would repeat none of them."""
    one_offs = EntryQuerySet.of(selected.filter(recurring=False))
    last_runs = {run.entry_id: run for run in one_offs.last_runs().summaries()}
    entries = [entry for entry in _named(one_offs) if would_repeat(entry, action, last_runs.get(entry.pk))]
    if not entries:
        return None
    warning = ngettext(
        "%s selected job has already finished. It would run again, and repeat all that it did.",
        "%s selected jobs have already finished. They would run again, and repeat all that they did.",
        len(entries),
    )
    answers = [_yes_run(entries)]
    if selected.count() > len(entries):
        answers.append(Answer(_("Only the others"), ""))
    names = map(_with_standing, entries)
    return _list_page(model_admin, request, action, answers, warning % grouped(len(entries)), names)


def _yes_run(entries: Sequence[JobQueueEntry]) -> Answer:
    return Answer(ngettext("Yes, run it", "Yes, run them", len(entries)), _ids(entries))


def _with_standing(entry: JobQueueEntry) -> str:
    details = [explain.standing(entry)]
    if entry.status != Status.FINISHED:
        details.append(_("its last run succeeded"))
    return f"{entry} ({', '.join(details)})"


def _named(entries: QuerySet[JobQueueEntry]) -> list[JobQueueEntry]:
    names = ("description", "object_type", "object_id", "user", "owner_name")
    state = ("status", "recurring", "cancelled", "expired")
    return list(entries.select_related(None).only(*names, *state).order_by("created_at", "pk"))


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
