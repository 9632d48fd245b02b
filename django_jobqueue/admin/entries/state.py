"""An entry's state at a glance: a retry must never look like giving up."""

from __future__ import annotations

from datetime import timedelta
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from ... import clock, registry
from ...lifecycle import explain
from ...models import JobQueueEntry, JobQueueLogEntry, Status
from ...templatetags.jobqueue_console import relative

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


def state_of(entry: JobQueueEntry, last_run: JobQueueLogEntry | None) -> State:
    label = str(entry.get_status_display())
    tone = TONES[entry.status]
    details = []
    # An attempt that is planned or under way is made even if the maximum was lowered since.
    numbers = {"attempt": entry.attempts, "most": max(entry.max_attempts, entry.attempts + 1)}
    start = clock.aware(entry.earliest_start)
    now = clock.now()
    if entry.status == Status.READY and entry.attempts:
        label = _("Ready to retry")
        tone = "warn"
        wait = relative(start) if start and start > now else _("as soon as possible")
        details.append(_("attempt %(attempt)d of %(most)d, retrying %(when)s") % {**numbers, "when": wait})
    elif entry.status == Status.READY and start and now - explain.waiting_since(entry) > _OVERDUE:
        tone = "warn"
        details.append(_("was due %s") % relative(start))
    elif entry.status == Status.IN_PROCESS and entry.attempts:
        details.append(_("attempt %(attempt)d of %(most)d") % {**numbers, "attempt": entry.attempts + 1})
    elif entry.status == Status.ERROR:
        # After an early final failure only the log row has the true attempt.
        made = last_run.attempt if last_run and last_run.trigger != "run_once" else entry.attempts
        details.append(ngettext("gave up after %d attempt", "gave up after %d attempts", made) % made)
    elif entry.expired:
        details.append(_("expired"))
    if last_run and last_run.open_for and last_run.stop_requested:
        details.append(_("stopping"))
    elif entry.hold_requested:
        details.append(_("goes on hold after this run"))
    elif last_run and last_run.open_for and entry.status != Status.IN_PROCESS:
        details.append(_("running in the foreground"))
    if entry.status == Status.READY and entry.category and entry.category.on_hold:
        tone = "warn"
        details.append(_("category on hold"))
    if entry.status != Status.FINISHED and not registry.find(entry.object_type, entry.object_id):
        details.append(_("object not registered"))
    return State(label, tone, " · ".join(details))
