from argparse import ArgumentParser
from typing import Any

from django.utils.translation import gettext as _

from ...lifecycle import adoption
from ...models import JobQueueState
from ._terminal import TerminalCommand

HELP = "Take over another environment's database: hold every entry and drop undelivered notifications."


def add_arguments(parser: ArgumentParser) -> None:
    """It has none of its own."""


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    adopted = adoption.adopt()
    name = JobQueueState.current().environment
    facts = {"environment": name, **(adopted or adoption.Adoption(name, 0, 0))._asdict()}
    if options["json"]:
        command.print_json({"adopted": adopted is not None, **facts})
    elif adopted:
        message = _(
            "Adopted the database from “%(previous_environment)s”. Entries set On Hold: %(held)d. "
            "Undelivered notifications dropped: %(dropped_notifications)d."
        )
        command.say(message % facts)
    else:
        command.say(_("The database belongs to no other environment, so nothing was held or dropped."))
