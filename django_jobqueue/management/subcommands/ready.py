from argparse import ArgumentParser
from typing import Any

from ...models import JobQueueEntry
from . import _entries
from ._terminal import TerminalCommand

HELP = "Set Status to Ready: the entry runs according to its schedule."


def add_arguments(parser: ArgumentParser) -> None:
    _entries.add_entry_argument(parser)


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    _entries.act(command, options, JobQueueEntry.set_status_to_ready)
