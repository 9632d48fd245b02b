"""Export and import."""

import codecs
import shutil
import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.management import CommandError
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from ... import db, transfer
from ...models import JobQueueCategory, JobQueueEntry, Status
from ...transfer.parsing.dates import DATE_ORDERS
from ...transfer.rows import Row
from . import exit_codes
from .terminal import Options, Subcommand, TerminalCommand


def _export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=transfer.CONTENT_TYPES, help="Default: by --output's ending, else json."
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="Default: standard output.")
    parser.add_argument(
        "--category", nargs="+", action="extend", metavar="CODE", help="Only these categories' entries."
    )
    parser.add_argument("--skip-finished", action="store_true", help="Leave out Finished entries.")


def _export(command: TerminalCommand, options: Options) -> None:
    output = None if options["output"] in (None, "-") else Path(options["output"])
    ending = output.suffix.lower()[1:] if output else ""
    format = options["format"] or (ending if ending in transfer.CONTENT_TYPES else "json")
    if not output and format != "json" and options["json"]:
        raise CommandError(_("With --json, this format needs --output FILE."), returncode=exit_codes.USAGE)
    if not output and format == "xlsx" and (command.stdout.isatty() or not hasattr(command.stdout, "buffer")):
        raise CommandError(_("A workbook needs --output FILE."), returncode=exit_codes.USAGE)
    # Complete before anything is written, so that a failure leaves an older file as it is.
    with TemporaryFile() as file:
        try:
            warnings = transfer.export(file, format, entries=_chosen(options))
        except transfer.TransferError as error:
            raise CommandError(str(error), returncode=exit_codes.REFUSED) from error
        file.seek(0)
        if output:
            _write_file(file, output)
        else:
            _write_out(file, command)
    if output and options["json"]:
        command.print_json({"file": str(output), "format": format, "warnings": warnings})
    for warning in warnings:
        command.stderr.write(warning)


EXPORT = Subcommand(
    "Write the set-up of the entries, with all categories and calendars, as a file that `import` reads.",
    _export,
    _export_arguments,
)


def _chosen(options: Options) -> QuerySet[JobQueueEntry]:
    entries = db.rows(JobQueueEntry)
    for code in options["category"] or ():
        if not db.rows(JobQueueCategory).filter(pk=code).exists():
            raise CommandError(_("No category has the code “%s”.") % code, returncode=exit_codes.NOT_FOUND)
    if options["category"]:
        entries = entries.filter(category__in=options["category"])
    return entries.exclude(status=Status.FINISHED) if options["skip_finished"] else entries


def _write_file(file: IO[bytes], path: Path) -> None:
    try:
        with path.open("wb") as target:
            shutil.copyfileobj(file, target)
    except OSError as error:
        message = _("%(file)s cannot be written: %(cause)s.") % {"file": path, "cause": error.strerror}
        raise CommandError(message, returncode=exit_codes.REFUSED) from error


def _write_out(file: IO[bytes], command: TerminalCommand) -> None:
    """As bytes, so that neither the locale nor the platform's line ends change the file."""
    if buffer := getattr(command.stdout, "buffer", None):
        command.stdout.flush()
        shutil.copyfileobj(file, buffer)
        buffer.flush()
    else:
        for piece in codecs.iterdecode(file, "utf-8"):
            command.stdout.write(piece, ending="")


def _import_arguments(parser: ArgumentParser) -> None:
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
    parser.add_argument("--encoding", default="", help="Such as cp1250. Default: told from the file.")
    parser.add_argument(
        "--expect", metavar="FINGERPRINT", help="Store only if the result is that of this dry run."
    )


def _import(command: TerminalCommand, options: Options) -> None:
    try:
        import_file = _read(options)
    except transfer.TransferError as error:
        if options["json"]:
            command.print_json({"stored": False, "error": str(error)})
        raise CommandError(str(error), returncode=exit_codes.REFUSED) from error
    transfer.store(
        import_file,
        ready=options["ready"],
        dry_run=options["dry_run"],
        skip_invalid=options["skip_invalid"],
        expect=options["expect"],
    )
    if options["json"]:
        rows = list(map(_as_json, import_file.rows))
        command.print_json(
            {
                "stored": import_file.stored,
                "source": import_file.source,
                "encoding": import_file.encoding,
                "fingerprint": import_file.fingerprint,
                **import_file.counts,
                "notes": import_file.notes,
                "rows": rows,
            }
        )
    else:
        _tell(command, import_file, options["dry_run"])
    if import_file.is_outdated:
        message = _(
            "Nothing was stored: the file, the options or the entries have changed since that dry run."
        )
        raise CommandError(message, returncode=exit_codes.REFUSED)
    if import_file.invalid and not options["skip_invalid"]:
        first = import_file.invalid[0]
        message = _("Nothing was stored. Mend the invalid rows or use --skip-invalid. %(place)s: %(problem)s")
        raise CommandError(
            message % {"place": first.place, "problem": first.problems[0]}, returncode=exit_codes.REFUSED
        )


IMPORT = Subcommand(
    "Read entries from an export, from Business Central, or from a dump of django-q2 or django-celery-beat.",
    _import,
    _import_arguments,
)


def _read(options: Options) -> transfer.ImportFile:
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
        "changes": [
            {"field": change.field, "caption": change.caption, "old": change.old, "new": change.new}
            for change in row.changes
        ],
        "started": row.started,
        "next_start": row.next_start,
        "notes": row.notes,
        "problems": [problem._asdict() for problem in row.problems],
    }


def _tell(command: TerminalCommand, import_file: transfer.ImportFile, dry_run: bool) -> None:
    if import_file.source:
        command.say(_("Format: %s") % import_file.source)
    if import_file.encoding:
        command.say(_("Encoding: %s") % import_file.encoding)
    for note in import_file.notes:
        command.say(note, "yellow")
    # The invalid ones last, where a long list leaves them in sight.
    for row in sorted(import_file.changes_first, key=lambda row: bool(row.problems)):
        facts = [row.place, str(row.outcome.label), row.title, row.schedule]
        command.say(" | ".join(filter(None, facts)), "red" if row.problems else "")
        for change in row.changes:
            command.say(f"    {change.caption}: {change.old} -> {change.new}")
        if row.started and row.next_start:
            command.say(
                "    " + _("Set to Ready. First start: %s") % f"{row.next_start:%Y-%m-%d %H:%M %Z}", "green"
            )
        elif row.changes and row.next_start:
            command.say(
                "    " + _("Next start: %(start)s") % {"start": f"{row.next_start:%Y-%m-%d %H:%M %Z}"}
            )
        for note in row.notes:
            command.say(f"    {note}", "yellow")
        for problem in row.problems:
            command.say(f"    {problem}", "red")
    if dry_run or import_file.is_outdated:
        command.say(_("To store exactly this, import with --expect %s") % import_file.fingerprint)
    if import_file.stored:
        command.say(_("Stored: %s.") % import_file.summary, "bold")
    else:
        command.say(
            (_("Dry run, nothing stored: %s.") if dry_run else _("Not stored: %s.")) % import_file.summary,
            "bold",
        )
