"""Times, durations and badges as the console shows them. Loads without the admin."""

import json
from datetime import datetime, timedelta

from django import template
from django.core.exceptions import ObjectDoesNotExist
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from .. import clock, formatting
from ..lifecycle import silent_runs
from ..models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry
from ..monitoring.failures import INTERRUPTIONS, Fate

register = template.Library()


@register.filter
def span(duration: timedelta | None) -> str:
    return "" if duration is None else formatting.rough_duration(duration)


@register.filter
def relative(moment: datetime) -> str:
    seconds = round((clock.aware(moment) - clock.now()).total_seconds())
    if not seconds:
        return _("now")
    step = next(step for limit, step in ((86400, 3600), (90, 60), (0, 1)) if abs(seconds) > limit)
    distance = span(timedelta(seconds=round(seconds / step) * step))
    return (_("in %s") if seconds > 0 else _("%s ago")) % distance


@register.filter
def when(moment: datetime | None, precision: str = "minutes") -> str:
    """In the viewer's zone, which it names."""
    if moment is None:
        return ""
    return _time(moment, formatting.local_time(moment, seconds=precision == "seconds"))


@register.filter
def as_in_mails(moment: datetime) -> str:
    """For pages of notifications and events, whose stored texts write times like this."""
    return _time(moment, formatting.zoned_timestamp(moment))


def _time(moment: datetime, text: str) -> str:
    local = timezone.localtime(clock.aware(moment))
    return format_html('<time datetime="{}">{}</time>', local.isoformat(), text)


@register.filter
def grouped(number: int) -> str:
    return formats.number_format(number, force_grouping=True)


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


@register.filter
def badge(label: object, tone: str) -> SafeString:
    return format_html('<span class="jq-badge jq-{}">{}</span>', tone, label)


@register.filter
def is_silent(run: JobQueueLogEntry | None) -> bool:
    return silent_runs.is_silent(run)


@register.filter
def run_tone(run: JobQueueLogEntry) -> str:
    if is_silent(run):
        return "warn"
    if run.cause in INTERRUPTIONS or run.snoozed:
        return "idle"
    return {"success": "good", "in_process": "busy"}.get(run.status, "bad")


@register.filter
def run_label(run: JobQueueLogEntry) -> str:
    if is_silent(run):
        return _("Worker silent")
    if run.snoozed:
        return str(_("Snoozed"))
    return str(run.get_status_display() if run.cause in ("", "exception") else run.get_cause_display())


@register.filter
def fate_tone(fate: Fate) -> str:
    return {Fate.GAVE_UP: "bad", Fate.SUCCEEDED: "good"}.get(fate, "warn")


@register.filter
def run_length(run: JobQueueLogEntry) -> str:
    """Blank for a silent run: nobody knows how long it went on."""
    return "" if is_silent(run) else span(run.duration)


@register.filter
def run_badge(run: JobQueueLogEntry) -> SafeString:
    return badge(run_label(run), run_tone(run))


@register.filter
def progress_bar(run: JobQueueLogEntry) -> SafeString:
    if is_silent(run):
        return run_badge(run)
    if not run.progress_total:
        return format_html('<progress aria-label="{}"></progress>', _("Progress"))
    return format_html(
        '<progress aria-label="{}" value="{}" max="{}"></progress>',
        _("Progress"),
        run.progress_done or 0,
        run.progress_total,
    )


@register.filter
def progress_text(run: JobQueueLogEntry) -> str:
    count = "" if run.progress_done is None else grouped(run.progress_done)
    if count and run.progress_total:
        count = _("%(done)s of %(total)s") % {"done": count, "total": grouped(run.progress_total)}
    silence = _("its lease has ended") if is_silent(run) else ""
    return " · ".join(filter(None, [silence, count, run.progress_message]))


def owner(row: JobQueueEntry | JobQueueBatch) -> str:
    # Release 1 deletes a user without clearing the key in their batches, and reading `user` then raises.
    try:
        user = row.user
    except ObjectDoesNotExist:
        user = None
    if user is None and row.owner_name:
        return _("%s (deleted)") % row.owner_name
    return row.owner_label or _("The system")


def two_lines(first: object, second: object) -> str:
    return format_html('{}<span class="jq-sub">{}</span>', first, second) if second else str(first)
