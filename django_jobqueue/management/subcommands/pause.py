from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from ...models import JobQueueState
from ._terminal import TerminalCommand

HELP = "Start no further job, on any machine, until resume."


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    changed = JobQueueState.change(paused=True)
    if options["json"]:
        command.print_json({"paused": True, "changed": changed})
    elif changed:
        command.say(_("The queue is paused. Running jobs finish."))
    else:
        command.say(_("The queue was already paused."))
