"""How the list shows entries: its filters, its counts and each entry's state."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.text import Truncator
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from ... import clock, db, formatting
from ...lifecycle import (
    actions,
    explain,
    forecast,
    obstacles,
    past_runs,
    planning,
    rate_limits,
    refusals,
    silent_runs,
)
from ...models import JobQueueBatch, JobQueueCategory, JobQueueEntry, JobQueueLogEntry, Status, Trigger
from ...models.choices import WAITING
from ...models.entry import EntryQuerySet
from ...monitoring import batches
from ...templatetags.jobqueue_console import relative
from ..base import ConsoleAdmin
from ..frame import admin_url, may_view
from ..paging import BoundedChangeList, capped_counts

_MOST_CATEGORY_COUNTS = 20


class StatusFilter(admin.SimpleListFilter):
    title = _("Status")
    parameter_name = "status"
    in_menu = False

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return Status.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        status = self.value()
        return EntryQuerySet.of(queryset).with_status(status) if status else queryset


class CategoryFilter(admin.SimpleListFilter):
    title = _("Category")
    parameter_name = "category"

    def lookups(self, request: HttpRequest, model_admin: object) -> Iterable[tuple[Any, Any]]:
        return [(code, code) for code in db.rows(JobQueueCategory).values_list("code", flat=True)]

    def has_output(self) -> bool:
        return True

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(category=self.value()) if self.value() else queryset


def counts(model_admin: ConsoleAdmin, request: HttpRequest, changelist: BoundedChangeList) -> dict[str, Any]:
    entries = EntryQuerySet.of(model_admin.get_queryset(request)).order_by()
    categories = list(db.rows(JobQueueCategory)[:_MOST_CATEGORY_COUNTS])
    querysets: dict[JobQueueCategory | str, EntryQuerySet] = {
        category: entries.filter(category=category) for category in categories
    }
    querysets |= {status: entries.with_status(status) for status in TONES}
    found = capped_counts(querysets)

    def link(name: str, value: str, key: JobQueueCategory | str) -> dict[str, Any]:
        # The counts are of all entries, so a link drops the other filters to show just as many.
        chosen = request.GET.get(name) == value
        others = [other for other in changelist.params if not other.startswith("_")]
        url = changelist.get_query_string({} if chosen else {name: value}, others)
        return {"count": found[key], "url": url, "chosen": chosen}

    return {
        "status_counts": [
            {"label": Status(status).label, "tone": tone, **link("status", status, status)}
            for status, tone in TONES.items()
        ],
        "category_counts": [
            {"category": category, **link("category", category.code, category)} for category in categories
        ],
    }


def link_groups(model_admin: ConsoleAdmin, request: HttpRequest, rows: list[Any]) -> None:
    """Gives each row `listed_groups`: links to its batch, and to the entries of its partition."""
    site = model_admin.admin_site
    keys = {entry.batch_id for entry in rows} - {None}
    readable = {}
    if keys and site.is_registered(JobQueueBatch):
        found = site.get_model_admin(JobQueueBatch).get_queryset(request).filter(pk__in=keys)
        readable = {batch.pk: batch for batch in found if may_view(site, request, JobQueueBatch, batch)}
    for entry in rows:
        links = []
        if entry.partition:
            query = urlencode({"partition": entry.partition})
            links.append((f"?{query}", gettext("Partition: %s") % _short(entry.partition)))
        if batch := readable.get(entry.batch_id):
            links.append(
                (admin_url(site, JobQueueBatch, "change", batch.pk), gettext("Batch: %s") % _short(batch))
            )
        elif entry.is_batch_member:
            links.append((f"?batch={entry.batch_id}", gettext("In a batch")))
        entry.listed_groups = format_html_join("", '<a class="jq-sub" href="{}">{}</a>', links)


def labelled(label: object, cell: str) -> str:
    """On a phone the list has no column headings."""
    return format_html('<span class="jq-cell-label">{}</span>{}', label, cell)


def _short(name: object) -> str:
    return Truncator(str(name)).chars(30)


def offer_actions(model_admin: Any, request: HttpRequest, rows: list[Any]) -> None:
    """Gives each row `listed_actions`: those of the list that would do something to it."""
    holders = refusals.key_holders(rows)
    for entry in rows:
        entry.listed_actions = _fitting_actions(model_admin, request, entry, holders)


def _fitting_actions(
    model_admin: Any, request: HttpRequest, entry: Any, holders: dict[str, JobQueueEntry]
) -> list[str]:
    running = bool(entry.listed_run and entry.listed_run.open_for)
    names = []
    if model_admin.has_operate_permission(request, entry):
        names = actions.available(entry, running=running)
        is_in_time = not planning.is_past_expiration(entry, clock.now())
        if is_in_time and entry.status in (*WAITING, Status.IN_PROCESS):
            names.append("wake")
        refused = refusals.of_starting(entry, names, entry.user, holders)
        names = [name for name in names if name not in refused]
    if not running and model_admin.has_delete_permission(request, entry):
        names.append("delete_selected")
    return names


TONES: dict[str, str] = {
    Status.ERROR: "bad",
    Status.IN_PROCESS: "busy",
    Status.READY: "good",
    Status.ON_HOLD: "idle",
    Status.ON_HOLD_INACTIVE: "idle",
    Status.FINISHED: "done",
}
_OVERDUE = timedelta(minutes=1)


class State(NamedTuple):
    label: str
    tone: str
    detail: str


def _is_at_rate_limit(category: JobQueueCategory) -> bool:
    """A wait for the limit is not overdue. A list's rows share their category, so it takes one query."""
    if not category.rate_limit:
        return False
    if "_opening" not in vars(category):
        vars(category)["_opening"] = rate_limits.openings().get(category.code)
    opening = vars(category)["_opening"]
    return opening is not None and clock.now() - opening <= _OVERDUE


def state_of(entry: JobQueueEntry, last_run: JobQueueLogEntry | None) -> State:
    """A retry must never look like giving up."""
    label = str(entry.get_status_display())
    tone = TONES[entry.status]
    details = []
    # An attempt that is planned or under way is made even if the maximum was lowered since.
    numbers = {"attempt": entry.attempts, "most": max(entry.max_attempts, entry.attempts + 1)}
    start = clock.aware(entry.earliest_start)
    now = clock.now()
    # The status cannot tell: a worker may have claimed the entry since it was read.
    is_run_once = last_run is not None and last_run.trigger == Trigger.RUN_ONCE
    if entry.cancelled:
        label = explain.standing(entry)
        tone = "idle"
    elif silent_runs.is_silent(last_run) and not is_run_once:
        tone = "warn"
        details.append(gettext("its worker has fallen silent"))
    elif entry.is_snoozed:
        label = gettext("Snoozed")
    elif entry.status == Status.READY and entry.attempts and entry.snooze_message is None:
        label = gettext("Ready to retry")
        tone = "warn"
        wait = relative(start) if start and start > now else gettext("as soon as possible")
        details.append(
            gettext("attempt %(attempt)d of %(most)d, retrying %(when)s") % {**numbers, "when": wait}
        )
    elif entry.status == Status.READY and start and now - forecast.waiting_since(entry) > _OVERDUE:
        if entry.category and _is_at_rate_limit(entry.category):
            details.append(gettext("Rate limit: %s") % entry.category.rate_limit)
        else:
            tone = "warn"
            details.append(gettext("was due %s") % relative(start))
    elif entry.status == Status.IN_PROCESS and entry.attempts:
        details.append(
            gettext("attempt %(attempt)d of %(most)d") % {**numbers, "attempt": entry.attempts + 1}
        )
    elif entry.status == Status.ERROR:
        if made := last_run and past_runs.attempts_made(entry, last_run):
            details.append(ngettext("gave up after %d attempt", "gave up after %d attempts", made) % made)
        else:
            details.append(gettext("gave up"))
    elif entry.expired:
        details.append(gettext("expired"))
    if entry.cancel_requested and batches.may_finish(entry, last_run):
        details.append(gettext("its batch was cancelled, but this run may finish"))
    elif entry.cancel_requested:
        details.append(gettext("being cancelled"))
    elif last_run and last_run.open_for and last_run.stop_requested:
        details.append(gettext("stopping"))
    elif entry.hold_requested:
        details.append(gettext("goes on hold after this run"))
    elif last_run and last_run.open_for and is_run_once:
        is_silent = silent_runs.is_silent(last_run)
        details.append(
            gettext("its Run Once has fallen silent") if is_silent else gettext("running in the foreground")
        )
    if entry.status != Status.FINISHED:
        if past_runs.has_done_its_work(entry, last_run):
            details.append(gettext("its last run succeeded"))
        in_the_way = obstacles.of(entry, entry.user, formatting.local_time)
        details += [obstacle.brief for obstacle in in_the_way]
        if in_the_way and entry.status in WAITING:
            tone = "warn"
    return State(label, tone, " · ".join(details))
