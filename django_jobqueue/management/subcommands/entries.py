"""Listing entries, showing one, and acting on one."""

import json
from argparse import Action, ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils.translation import gettext as _

from ... import db, formatting, registry
from ...db import portions
from ...lifecycle import past_runs
from ...models import JobQueueEntry, JobQueueLogEntry, Status
from ...models.entry import EntryQuerySet
from . import common
from .common import next_start, number, status_of, text
from .terminal import Options, Subcommand, TerminalCommand, one_line

#: What `_cells` reads.
_COLUMNS = (
    "description", "object_type", "object_id", "status", "recurring", "earliest_start", "category",
    "cancelled", "cancel_requested", "snooze_message", "batch", "expiration",
)  # fmt: skip


FILTERS = ("status", "category", "object", "owner", "search", "batch", "partition")


def add_filters(parser: ArgumentParser, action: type[Action] | str = "store") -> None:
    parser.add_argument("--status", action="append", choices=Status.values, help="Can be repeated.")
    parser.add_argument("--category", action=action, type=text, metavar="CODE")
    parser.add_argument("--object", action=action, type=text, metavar="ID")
    parser.add_argument("--owner", action=action, type=text, metavar="USERNAME")
    parser.add_argument(
        "--search", action=action, type=text, metavar="TEXT", help="A part of the description."
    )
    parser.add_argument("--batch", action=action, type=text, help=f"Its members. {common.BATCH_HELP}")
    parser.add_argument("--partition", action=action, type=text)


def _list_arguments(parser: ArgumentParser) -> None:
    add_filters(parser)
    parser.add_argument("--limit", type=number(1, 10**9), default=100, help="At most this many. Default 100.")


def matching(options: Options) -> EntryQuerySet:
    wanted = {
        "status__in": options["status"],
        "category": options["category"],
        "object_id": options["object"] and registry.normal_id(options["object"]),
        "description__icontains": options["search"],
        "partition": options["partition"],
    }
    entries = JobQueueEntry.objects.primary().filter(
        **{name: value for name, value in wanted.items() if value}
    )
    if options["batch"] is not None:
        entries = entries.members_of(common.find_batch(options["batch"]).pk)
    return entries.owned_by(options["owner"]) if options["owner"] else entries


def _list(command: TerminalCommand, options: Options) -> None:
    newest = matching(options).order_by("-pk")[: options["limit"] + 1]
    entries = list(newest.only(*_COLUMNS))
    shown = entries[: options["limit"]]
    if options["json"]:
        command.print_json_list(_as_json(entry.pk for entry in shown))
    elif shown:
        columns = [_("ID"), _("Description"), _("Object"), _("Status"), _("Next Start"), _("Category")]
        command.print_table(columns, map(_cells, shown))
    else:
        command.say(_("No entries."))
    if len(entries) > len(shown):
        command.stderr.write(_("These are the newest %d. --limit shows more.") % len(shown), str)


LIST = Subcommand("List entries, newest first.", _list, _list_arguments)


def _cells(entry: JobQueueEntry) -> list[object]:
    return [
        entry.pk,
        entry.description,
        f"{entry.object_type} {entry.object_id}",
        status_of(entry),
        next_start(entry),
        entry.category_id or "",
    ]


def _as_json(keys: Iterable[UUID]) -> Iterator[object]:
    from ...api.entries import UNLISTED_FIELDS, JobQueueEntrySerializer, load_related

    last_run = JobQueueLogEntry.objects.of_entry(OuterRef("pk"))
    result_size = Subquery(last_run.values(size=portions.length_of("result"))[:1])
    size = portions.length_of("parameters", "parameter_string") + Coalesce(result_size, 0)
    serializer = JobQueueEntrySerializer()
    for entries in portions.of_rows(db.rows(JobQueueEntry).defer(*UNLISTED_FIELDS), keys, size):
        load_related(entries)
        yield from map(serializer.to_representation, entries)


def _show(command: TerminalCommand, options: Options) -> None:
    entry = common.find(options["entry"])
    data = common.entry_as_json(entry)
    if options["json"]:
        command.print_json(data)
        return
    last = entry.last_run
    made = past_runs.attempts_made(entry, last)
    facts = {
        _("ID"): entry.pk,
        _("Description"): entry.description,
        _("Object"): f"{entry.object_type} {entry.object_id} ({entry.object_caption})",
        _("Status"): common.status_of(entry),
        _("Not starting"): data["why_not_starting"],
        _("Schedule"): data["schedule_in_words"],
        _("Next Start"): common.next_start(entry),
        _("Upcoming runs"): _upcoming(entry),
        _("Owner"): entry.owner_label or _("The system"),
        _("Category"): entry.category_id,
        _("Partition"): entry.partition,
        _("Batch"): _batch(entry),
        _("Priority"): entry.priority,
        _("Parameter String"): entry.parameter_string,
        _("Parameters"): entry.parameters and json.dumps(entry.parameters, ensure_ascii=False),
        _("Record"): f"{entry.record_type} {entry.record_id}".strip(),
        _("Run After"): ", ".join(data["run_after"]),
        _("Attempts"): None if made is None else f"{made} / {max(entry.max_attempts, 1)}",
        _("Job Timeout"): entry.job_timeout,
        _("Expiration"): formatting.timestamp(entry.expiration),
        _("Last run"): last and common.summary(last),
        _("Error Message"): entry.error_message,
    }
    command.print_table(["", ""], [pair for pair in facts.items() if pair[1]], header=False)
    if (failure := past_runs.uncleared_failure(entry)) and failure.call_stack:
        command.say(f"\n{failure.call_stack.rstrip()}")


SHOW = Subcommand(
    "Show an entry: its set-up, why it is not starting, and its last run or error.",
    _show,
    common.add_entry_argument,
)


def _batch(entry: JobQueueEntry) -> str:
    if entry.batch is None:
        return ""
    role = f"({entry.get_batch_callback_display()})" if entry.batch_callback else ""
    return "  ".join(filter(None, [str(entry.batch_id), entry.batch.description, role]))


def _upcoming(entry: JobQueueEntry) -> str:
    """Counted from now, as Set Status to Ready would. An entry under way keeps a rhythm of its own."""
    at_rest = entry.status in (Status.ON_HOLD, Status.ERROR) and not common.next_start(entry)
    if entry.recurring and at_rest:
        with suppress(ValidationError):
            return ", ".join(map(formatting.timestamp, entry.upcoming_runs(3)))
    return ""


def act(command: TerminalCommand, options: Options, action: Callable[[JobQueueEntry], None]) -> None:
    entry = common.find(options["entry"])
    action(entry)
    if options["json"]:
        command.print_json(common.entry_as_json(entry))
        return
    note = entry.why_not_starting() if entry.status == Status.READY else ""
    if entry.hold_requested and not entry.cancel_requested:
        note = _("It goes On Hold when this run ends.")
    command.say(one_line(f"{entry}: {common.status_in_words(entry)}. {note}".strip()))


def _action(method: Callable[[JobQueueEntry], None], help: str) -> Subcommand:
    return Subcommand(help, partial(act, action=method), common.add_entry_argument)


STOP = _action(JobQueueEntry.stop, "End the entry's run, and put it On Hold.")
WAKE = _action(JobQueueEntry.wake, "Make a Ready or inactive entry due now. Never lifts a hold.")
