import io
import os
import sys
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.core.management import CommandError
from django.db import InterfaceError, OperationalError, ProgrammingError
from django.utils.translation import gettext as _

from ...exceptions import InvalidTransition
from ...lifecycle import validation
from ..subcommands import actions, batches, entries, exit_codes, queue, runs, transfer
from ..subcommands.terminal import TerminalCommand, printable

_INTERRUPTED = 130
_PIPE_CLOSED = 141


SUBCOMMANDS = {
    "adopt": queue.ADOPT,
    "batches": batches.BATCHES,
    "cancel": actions.CANCEL,
    "export": transfer.EXPORT,
    "health": queue.HEALTH,
    "hold": actions.HOLD,
    "import": transfer.IMPORT,
    "list": entries.LIST,
    "logs": runs.LOGS,
    "objects": queue.OBJECTS,
    "pause": queue.PAUSE,
    "prune": queue.PRUNE,
    "ready": actions.READY,
    "restart": actions.RESTART,
    "resume": queue.RESUME,
    "run": runs.RUN,
    "show": entries.SHOW,
    "stop": entries.STOP,
    "sync": queue.SYNC,
    "wake": entries.WAKE,
}


def _repeat_django_options(parser: ArgumentParser) -> None:
    """So that they work after the subcommand too, where people type them."""
    hidden: dict[str, Any] = {"default": SUPPRESS, "help": SUPPRESS}
    parser.add_argument("-v", "--verbosity", type=int, choices=range(4), **hidden)
    for flag in ("--settings", "--pythonpath"):
        parser.add_argument(flag, **hidden)
    for flag in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
        parser.add_argument(flag, action="store_true", **hidden)


class Command(TerminalCommand):
    help = "Shows and operates the job queue. `jobqueue SUBCOMMAND --help` tells more."

    def add_arguments(self, parser: ArgumentParser) -> None:
        choices = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
        for name, subcommand in SUBCOMMANDS.items():
            subparser = choices.add_parser(name, help=subcommand.help, description=subcommand.help)
            subcommand.add_arguments(subparser)
            subparser.add_argument("--json", action="store_true", help="Write JSON, for scripts.")
            _repeat_django_options(subparser)

    def run_from_argv(self, argv: list[str]) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            super().run_from_argv(argv)
            sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            # As after `| head`. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_PIPE_CLOSED)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["force_color"] or options["no_color"]:
            self.use_colour = options["force_color"]
        try:
            SUBCOMMANDS[options["subcommand"]].handle(self, options)
        except CommandError as error:
            error.args = (printable(error),)
            raise
        except ValidationError as error:
            raise _failure(validation.as_text(error), exit_codes.REFUSED) from error
        except (InvalidTransition, PermissionDenied) as error:
            raise _failure(error, exit_codes.REFUSED) from error
        except (InterfaceError, OperationalError, ProgrammingError) as error:
            message = _("The database cannot be used. Is it running, and migrated? %s") % error
            raise _failure(message, exit_codes.NO_DATABASE) from error


def _failure(message: object, code: int) -> CommandError:
    return CommandError(printable(message), returncode=code)
