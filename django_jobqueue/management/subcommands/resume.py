from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from ...models import JobQueueState
from ._terminal import TerminalCommand

HELP = "End a pause."


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    changed = JobQueueState.change(paused=False)
    if options["json"]:
        command.print_json({"paused": False, "changed": changed})
    elif changed:
        command.say(_("The queue is resumed."))
    else:
        command.say(_("The queue was not paused."))
    if mismatch := JobQueueState.current().environment_mismatch():
        command.stderr.write(mismatch)
