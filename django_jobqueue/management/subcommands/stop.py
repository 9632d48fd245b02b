from argparse import ArgumentParser
from typing import Any

from ...models import JobQueueEntry
from . import _entries
from ._terminal import TerminalCommand

HELP = "End the entry's run, and put it On Hold."


def add_arguments(parser: ArgumentParser) -> None:
    _entries.add_entry_argument(parser)


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    _entries.act(command, options, JobQueueEntry.stop)
