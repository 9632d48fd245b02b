from __future__ import annotations

import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import transfer
from ...transfer.parsing.dates import DATE_ORDERS
from ...transfer.rows import Row
from . import _exit_codes as exit_codes
from ._terminal import TerminalCommand

HELP = (
    "Read entries from an export, from Business Central, or from a dump of django-q2 or django-celery-beat."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON, CSV or .xlsx; - is standard input.")
    parser.add_argument("--dry-run", action="store_true", help="Show what would happen, and store nothing.")
    parser.add_argument(
        "--ready", action="store_true", help="Start the entries that were active at their source."
    )
    parser.add_argument(
        "--skip-invalid", action="store_true", help="Store the valid rows even if others are not."
    )
    parser.add_argument("--time-zone", default="", metavar="ZONE", help="The zone of times that name none.")
    parser.add_argument("--date-order", choices=DATE_ORDERS, help="How to read a date such as 01/02/2027.")
    parser.add_argument(
        "--encoding", default="", help="For a file that is not UTF-8, UTF-16 or Windows-1252."
    )


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    try:
        batch = _read(options)
    except transfer.TransferError as error:
        if options["json"]:
            command.print_json({"stored": False, "error": str(error)})
        raise CommandError(str(error), returncode=exit_codes.REFUSED) from error
    transfer.store(
        batch, ready=options["ready"], dry_run=options["dry_run"], skip_invalid=options["skip_invalid"]
    )
    if options["json"]:
        rows = list(map(_as_json, batch.rows))
        command.print_json(
            {
                "stored": batch.stored,
                "source": batch.source,
                **batch.counts,
                "notes": batch.notes,
                "rows": rows,
            }
        )
    else:
        _tell(command, batch, options["dry_run"])
    if batch.invalid and not options["skip_invalid"]:
        first = batch.invalid[0]
        message = _("Nothing was stored. Mend the invalid rows or use --skip-invalid. %(place)s: %(problem)s")
        raise CommandError(
            message % {"place": first.place, "problem": first.problems[0]}, returncode=exit_codes.REFUSED
        )


def _read(options: dict[str, Any]) -> transfer.Batch:
    path = options["file"]
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            order = options["date_order"] or ""
            return transfer.read(
                file, time_zone=options["time_zone"], date_order=order, encoding=options["encoding"]
            )
    except OSError as error:
        message = _("%(file)s cannot be read: %(cause)s.") % {"file": path, "cause": error.strerror}
        raise transfer.TransferError(message) from error


def _as_json(row: Row) -> dict[str, Any]:
    return {
        "place": row.place,
        "kind": row.kind,
        "id": row.values.get("id") or row.values.get("code"),
        "name": row.label,
        "outcome": row.outcome.value,
        "changed": row.changed,
        "started": row.started,
        "next_start": row.next_start,
        "notes": row.notes,
        "problems": [problem._asdict() for problem in row.problems],
    }


def _tell(command: TerminalCommand, batch: transfer.Batch, dry_run: bool) -> None:
    if batch.source:
        command.say(_("Format: %s") % batch.source)
    for note in batch.notes:
        command.say(note, "yellow")
    # The invalid ones last, where a long list leaves them in sight.
    for row in sorted(batch.rows, key=lambda row: bool(row.problems)):
        facts = [row.place, str(row.outcome.label), row.title, row.schedule]
        command.say(" | ".join(filter(None, facts)), "red" if row.problems else "")
        if row.changed:
            command.say("    " + _("Changed: %s") % ", ".join(row.changed))
        if row.started and row.next_start:
            command.say(
                "    " + _("Set to Ready. First start: %s") % f"{row.next_start:%Y-%m-%d %H:%M %Z}", "green"
            )
        for note in row.notes:
            command.say(f"    {note}", "yellow")
        for problem in row.problems:
            command.say(f"    {problem}", "red")
    if batch.stored:
        command.say(_("Stored: %s.") % batch.summary, "bold")
    else:
        command.say(
            (_("Dry run, nothing stored: %s.") if dry_run else _("Not stored: %s.")) % batch.summary, "bold"
        )
