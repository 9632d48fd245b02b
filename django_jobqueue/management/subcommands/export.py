from __future__ import annotations

import codecs
import shutil
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import db, transfer
from ...models import JobQueueCategory, JobQueueEntry, Status
from . import _exit_codes as exit_codes
from ._terminal import TerminalCommand

HELP = "Write the set-up of the entries, with all categories and calendars, as a file that `import` reads."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=transfer.CONTENT_TYPES, help="Default: by --output's ending, else json."
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="Default: standard output.")
    parser.add_argument(
        "--category", nargs="+", action="extend", metavar="CODE", help="Only these categories' entries."
    )
    parser.add_argument("--skip-finished", action="store_true", help="Leave out Finished entries.")


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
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


def _chosen(options: dict[str, Any]) -> Any:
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
