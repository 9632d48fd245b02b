from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ...models import JobQueueState
from ...monitoring import retention
from ._entries import number
from ._exit_codes import REFUSED
from ._terminal import TerminalCommand

HELP = "Delete old finished one-offs, log rows, notifications and reports, as dispatchers do hourly."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--days", type=number(0, 36500), help="Instead of KEEP_DAYS. A category's own keep_days still holds."
    )
    parser.add_argument("--dry-run", action="store_true", help="Only count.")


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    # A copy of production may still point at production's report files.
    if not options["dry_run"] and (mismatch := JobQueueState.current().environment_mismatch()):
        raise CommandError(mismatch, returncode=REFUSED)
    gone = retention.prune(days=options["days"], dry_run=options["dry_run"], seconds=None)
    if options["json"]:
        command.print_json({**gone, "dry_run": options["dry_run"]})
    elif options["verbosity"]:
        counts = _(
            "entries: %(entries)d, log rows: %(log_entries)d, notifications: %(notifications)d, "
            "reports: %(reports)d"
        )
        command.say((_("Would delete %s.") if options["dry_run"] else _("Deleted %s.")) % (counts % gone))
