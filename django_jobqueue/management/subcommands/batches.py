"""Listing batches, showing one, and cancelling one."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import formatting
from ...models import JobQueueBatch
from ...models.batch import COUNT_LABELS, counts_of
from ...models.choices import BatchStatus
from ...monitoring import batches
from . import common
from .exit_codes import USAGE
from .terminal import Options, Subcommand, TerminalCommand, one_line, styled

if TYPE_CHECKING:
    from rich.text import Text

_LISTED = 20
_MOST_GROUPS = 20
_COLOURS = {BatchStatus.RUNNING: "cyan", BatchStatus.SUCCEEDED: "green", BatchStatus.FAILED: "red"}


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("batch", nargs="?", type=common.text, metavar="BATCH", help=common.BATCH_HELP)
    parser.add_argument("--status", action="append", choices=BatchStatus.values, help="Can be repeated.")
    parser.add_argument("--limit", type=common.number(1, 500), help=f"At most this many. Default {_LISTED}.")


def _handle(command: TerminalCommand, options: Options) -> None:
    if options["batch"] is None:
        _list(command, options)
    elif options["status"] or options["limit"]:
        raise CommandError(_("Name a batch or give filters, not both."), returncode=USAGE)
    else:
        _show(command, options, common.find_batch(options["batch"]))


BATCHES = Subcommand(
    "List batches, newest first, or show one with its failures. "
    "`restart --batch` and `cancel --batch` act on one.",
    _handle,
    _arguments,
)


def _status(batch: JobQueueBatch) -> "Text":
    return styled(batches.status_in_words(batch), _COLOURS.get(batch.loaded_status, ""))


def _list(command: TerminalCommand, options: Options) -> None:
    limit = options["limit"] or _LISTED
    newest = batches.summaries().prefetch_related("user").order_by("-pk")
    if options["status"]:
        newest = batches.with_status(newest, options["status"])
    found = list(newest[: limit + 1])
    shown = found[:limit]
    counts = counts_of(shown)
    if options["json"]:
        from ...api.batches import JobQueueBatchSerializer

        command.print_json(
            [{**JobQueueBatchSerializer(batch).data, "counts": counts[batch.pk]} for batch in shown]
        )
    elif shown:
        columns = [_("ID"), _("Description"), _("Status"), _("Progress"), _("Failed"), _("Created")]
        command.print_table(columns, (_cells(batch, counts[batch.pk]) for batch in shown))
    else:
        command.say(_("No batches."))
    if len(found) > limit:
        command.stderr.write(_("These are the newest %d. --limit shows more.") % limit, str)


def _cells(batch: JobQueueBatch, counts: dict[str, int]) -> list[object]:
    return [
        batch.pk,
        batch.description,
        _status(batch),
        f"{batches.ended(counts)}/{counts['total']}",
        counts["failed"],
        formatting.timestamp(batch.created_at),
    ]


def _show(command: TerminalCommand, options: Options, batch: JobQueueBatch) -> None:
    if options["json"]:
        _print_json(command, batch)
        return
    facts = [
        (_("ID"), batch.pk),
        (_("Description"), batch.description),
        (_("Status"), _status(batch)),
        (_("Owner"), batch.owner_label or _("The system")),
        (_("Created"), formatting.timestamp(batch.created_at)),
        (_("Completed"), formatting.timestamp(batch.completed_at)),
        (_("Cancelled By"), batch.cancelled_at and (batch.cancelled_by or _("The system"))),
        *((COUNT_LABELS[name], str(n)) for name, n in batch.counts().items() if n or name == "total"),
        *(
            (entry.get_batch_callback_display(), f"{entry.pk}  {common.status_in_words(entry)}  {entry}")
            for entry in batches.callbacks(batch)
        ),
    ]
    command.print_table(["", ""], [pair for pair in facts if pair[1]], header=False)
    if too_late := batches.late_cancel_in_words(batch):
        command.say(too_late)
    grouped = batches.failures_among(batch.entries)
    if grouped.groups:
        command.say()
    for group in grouped.groups[:_MOST_GROUPS]:
        command.say(f"{len(group.ids):>7}  {one_line(group.message)}", "red")
    if others := sum(len(group.ids) for group in grouped.groups[_MOST_GROUPS:]):
        command.say(_("With other errors: %s.") % others)
    if grouped.sampled:
        command.say(_("Of the newest %(count)s failures.") % {"count": grouped.sampled})


def _print_json(command: TerminalCommand, batch: JobQueueBatch) -> None:
    from ...api.batches import in_detail

    command.print_json(in_detail(batch))


def cancel(command: TerminalCommand, options: Options, batch: JobQueueBatch) -> None:
    batch.cancel(stop=options["stop"])
    if options["json"]:
        _print_json(command, batch)
    elif options["verbosity"]:
        command.say(one_line(f"{batch}: {batches.status_in_words(batch)}."))
        if too_late := batches.late_cancel_in_words(batch):
            command.say(too_late)
        if (running := batch.counts()["running"]) and not options["stop"]:
            command.say(_("Still running: %d. They finish, unless you repeat this with --stop.") % running)
