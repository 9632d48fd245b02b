from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ...declarations import syncing, wording
from . import _exit_codes as exit_codes
from ._terminal import TerminalCommand

HELP = "Apply the schedule() declarations, as migrate does."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="Change nothing; exit 1 if there is work to do.")


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    changes = syncing.sync(dry_run=options["check"])
    if options["json"]:
        command.print_json([change._asdict() for change in changes])
    else:
        for change in changes:
            command.say(wording.describe(change, done=not options["check"]))
        if not changes:
            command.say(_("Every declaration is applied."))
    if any(change.error for change in changes) or (changes and options["check"]):
        raise CommandError(_("Not every declaration is applied."), returncode=exit_codes.FAILED)
