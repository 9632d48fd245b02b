import json
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from ... import db, formatting
from ...lifecycle import explain
from ...models import JobQueueEntry, JobQueueLogEntry, Status
from . import _entries, _runs
from ._terminal import TerminalCommand

HELP = "Show an entry: its set-up, why it is not starting, and its last run or error."


def add_arguments(parser: ArgumentParser) -> None:
    _entries.add_entry_argument(parser)


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    entry = _entries.find(options["entry"])
    data = _entries.as_json(entry)
    if options["json"]:
        command.print_json(data)
        return
    runs = db.rows(JobQueueLogEntry)
    last = runs.filter(pk=data["last_run"]["id"]).first() if data["last_run"] else None
    facts = {
        _("ID"): entry.pk,
        _("Description"): entry.description,
        _("Object"): f"{entry.object_type} {entry.object_id} ({entry.object_caption})",
        _("Status"): _entries.status_of(entry),
        _("Not starting"): data["why_not_starting"],
        _("Schedule"): data["schedule_in_words"],
        _("Next Start"): _entries.next_start(entry),
        _("Upcoming runs"): _upcoming(entry),
        _("Owner"): entry.owner_label or _("The system"),
        _("Category"): entry.category_id,
        _("Priority"): entry.priority,
        _("Parameter String"): entry.parameter_string,
        _("Parameters"): entry.parameters and json.dumps(entry.parameters, ensure_ascii=False),
        _("Record"): f"{entry.record_type} {entry.record_id}".strip(),
        _("Run After"): ", ".join(data["run_after"]),
        _("Attempts"): f"{entry.attempts} / {max(entry.max_attempts, 1)}",
        _("Job Timeout"): entry.job_timeout,
        _("Expiration"): formatting.timestamp(entry.expiration),
        _("Last run"): last and _runs.summary(last),
        _("Error Message"): entry.error_message,
    }
    command.print_table(["", ""], [pair for pair in facts.items() if pair[1]], header=False)
    if (failure := explain.uncleared_failure(entry)) and failure.call_stack:
        command.say(f"\n{failure.call_stack.rstrip()}")


def _upcoming(entry: JobQueueEntry) -> str:
    """Counted from now, as Set Status to Ready would. An entry under way keeps a rhythm of its own."""
    at_rest = entry.status in (Status.ON_HOLD, Status.ERROR) and not _entries.next_start(entry)
    if entry.recurring and at_rest:
        with suppress(ValidationError):
            return ", ".join(map(formatting.timestamp, entry.upcoming_runs(3)))
    return ""
