"""What a batch's page shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ...models import JobQueueBatch, JobQueueEntry, Status
from ...models.batch import COUNT_LABELS
from ...models.choices import BatchStatus, Callback
from ...models.entry import EntryQuerySet
from ...monitoring import batches
from ...templatetags.jobqueue_console import grouped, owner
from .. import charts
from ..entries.listing import State, state_of
from ..frame import admin_url, may_view, readable_entries
from . import buttons

if TYPE_CHECKING:
    from .model_admin import JobQueueBatchAdmin

_MOST_GROUPS = 20
_STATUS_TONES = {
    BatchStatus.RUNNING: "busy",
    BatchStatus.SUCCEEDED: "good",
    BatchStatus.FAILED: "bad",
    BatchStatus.CANCELLED: "idle",
}
#: The counts that fill the bar, in its order.
_ENDED_TONES = {"succeeded": "good", "failed": "bad", "cancelled": "idle", "expired": "warn"}
_COUNT_TONES = {"total": "done", "waiting": "idle", "running": "busy", **_ENDED_TONES}


def tone(batch: JobQueueBatch) -> str:
    return "warn" if batches.is_being_cancelled(batch) else _STATUS_TONES[batch.loaded_status]


def progress_text(counts: Mapping[str, int]) -> str:
    numbers = {"done": grouped(batches.ended(counts)), "total": grouped(counts["total"])}
    return _("%(done)s of %(total)s ended") % numbers


def progress_bar(counts: Mapping[str, int]) -> SafeString:
    parts = []
    start = 0.0
    for name, part_tone in _ENDED_TONES.items():
        share = counts[name] / (counts["total"] or 1)
        parts.append((part_tone, charts.percent(start), charts.percent(share)))
        start += share
    return format_html(
        '<svg class="jq-batch-bar" role="progressbar" aria-label="{}" aria-valuenow="{}" aria-valuemax="{}" '
        'aria-valuetext="{}">{}</svg>',
        _("Progress"),
        batches.ended(counts),
        counts["total"],
        progress_text(counts),
        format_html_join("", '<rect class="jq-{}" x="{}" width="{}" height="100%"></rect>', parts),
    )


def context(model_admin: JobQueueBatchAdmin, request: HttpRequest, batch: JobQueueBatch) -> dict[str, Any]:
    site = model_admin.admin_site
    counts = batch.counts()
    sees_entries = may_view(site, request, JobQueueEntry)
    readable = readable_entries(site, request)

    def members_url(**filters: str) -> str:
        if not sees_entries:
            return ""
        query = urlencode({"batch": str(batch.pk), **filters})
        return f"{admin_url(site, JobQueueEntry, 'changelist')}?{query}"

    failures = batches.failures_among(readable.members_of(batch.pk) if counts["failed"] else readable.none())
    listed = failures.groups[:_MOST_GROUPS]
    sampled = sum(len(group.ids) for group in failures.groups)
    return {
        "title": str(batch),
        "original": batch,
        "batch": batch,
        "is_running": batch.loaded_status == BatchStatus.RUNNING,
        "status": batches.status_in_words(batch),
        "tone": tone(batch),
        "owner": owner(batch),
        "bar": progress_bar(counts),
        "progress": progress_text(counts),
        "why": _why(batch, counts),
        "counts": counts,
        "tiles": [
            {
                "label": COUNT_LABELS[name],
                "count": counts[name],
                "tone": _COUNT_TONES[name] if counts[name] else "none",
                "url": members_url() if name == "total" else members_url(outcome=name),
            }
            for name in COUNT_LABELS
        ],
        "deleted": batch.deleted_succeeded + batch.deleted_others,
        "failures": failures,
        "failure_rows": [(group, members_url(failure=group.key)) for group in listed],
        "other_errors": sampled - sum(len(group.ids) for group in listed),
        "hides_failures": not sees_entries and not failures.sampled and sampled < counts["failed"],
        "callbacks": list(_callbacks(batch, readable)),
        "sees_entries": sees_entries,
        **buttons.offered(model_admin, request, batch, counts),
    }


def _why(batch: JobQueueBatch, counts: Mapping[str, int]) -> str:
    if batches.is_being_cancelled(batch):
        return _("No further job starts. Those that wait are being cancelled.") if counts["waiting"] else ""
    if not counts["waiting"]:
        return batches.late_cancel_in_words(batch)
    if batch.loaded_status != BatchStatus.RUNNING:
        return _("Those that wait need an entry that failed, was cancelled or has expired.")
    if held := batch.entries.filter(status=Status.ON_HOLD).count():
        text = _("On Hold: %s. The batch does not complete until they are set to Ready, or cancelled.")
        return text % grouped(held)
    return ""


class CallbackRow(NamedTuple):
    label: str
    #: The newest one, if the viewer may read it.
    entry: JobQueueEntry | None
    state: State | None
    note: str


def _callbacks(batch: JobQueueBatch, readable: EntryQuerySet) -> Iterator[CallbackRow]:
    labels = {Callback.ON_COMPLETE: _("On completion"), Callback.ON_SUCCESS: _("On success")}
    enqueued = list(batches.callbacks(batch))
    for name, label in labels.items():
        own = [entry for entry in enqueued if entry.batch_callback == name]
        if not own:
            if name in batch.callbacks:
                yield CallbackRow(label, None, None, _when_enqueued(batch, name))
            continue
        entry = own[-1]
        notes = [_("Enqueued %s times.") % grouped(len(own))] if len(own) > 1 else []
        if name == Callback.ON_COMPLETE and batch.loaded_status == BatchStatus.RUNNING:
            notes.append(_("It is enqueued again when the batch stops running."))
        if readable.filter(pk=entry.pk).exists():
            yield CallbackRow(label, entry, state_of(entry, entry.last_run), " ".join(notes))
        else:
            yield CallbackRow(label, None, None, " ".join(notes) or _("It has been enqueued."))


def _when_enqueued(batch: JobQueueBatch, name: Callback) -> str:
    """For a callback that has no entry."""
    if name == Callback.ON_SUCCESS:
        if batch.cancelled_at:
            return _("It is never enqueued, because the batch was cancelled.")
        if batch.deleted_others:
            return _("It is never enqueued, because a job was deleted before it had succeeded.")
        return _("It is enqueued when every job has succeeded.")
    if batch.loaded_status == BatchStatus.RUNNING:
        return _("It is enqueued when the batch stops running.")
    return _("Its entry was deleted.")
