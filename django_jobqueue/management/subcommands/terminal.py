"""Writing for people and for scripts. Users' text is never markup and never moves the cursor."""

from __future__ import annotations

import json
import re
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from django.core.management import BaseCommand
from django.core.serializers.json import DjangoJSONEncoder

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# Control characters but tab and line feed, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_WIDTH = 100_000

#: The parsed command line.
Options = dict[str, Any]


def printable(text: object) -> str:
    """The text with its control characters spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    return re.sub(r"[\n\t]+", " ", printable(text))


def styled(text: object, style: str = "") -> Text:
    from rich.text import Text

    return Text(one_line(text), style)


class TerminalCommand(BaseCommand):
    #: `None` leaves it to whether the output is a terminal.
    use_colour: bool | None = None

    @cached_property
    def console(self) -> Console:
        from rich.console import Console

        terminal = self.stdout.isatty()
        return Console(
            file=cast("IO[str]", self.stdout._out),
            force_terminal=terminal or bool(self.use_colour),
            width=None if terminal else _UNLIMITED_WIDTH,
            color_system={None: "auto", True: "standard", False: None}[self.use_colour],
            markup=False,
            emoji=False,
            highlight=False,
        )

    def say(self, text: object = "", style: str = "") -> None:
        """Write a text for people, in a rich style such as "red" if colour is on."""
        self.console.print(printable(text), style=style, soft_wrap=True)

    def print_json(self, data: object, *, one_line: bool = False) -> None:
        self.stdout.write(json.dumps(data, cls=DjangoJSONEncoder, indent=None if one_line else 2))
        self.stdout.flush()

    def print_json_list(self, items: Iterable[object]) -> None:
        """What `print_json` writes for a list, without holding all of it."""
        opening = "["
        for item in items:
            lines = json.dumps(item, cls=DjangoJSONEncoder, indent=2)
            self.stdout.write(opening + f"\n{lines}".replace("\n", "\n  "), ending="")
            opening = ","
        self.stdout.write("[]" if opening == "[" else "\n]")
        self.stdout.flush()

    def print_table(
        self, columns: Sequence[object], rows: Iterable[Sequence[object]], *, header: bool = True
    ) -> None:
        """One line per row, unless a terminal is too narrow. The first column is never cut."""
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False, show_header=header)
        for number, column in enumerate(columns):
            table.add_column(styled(column), no_wrap=number == 0, overflow="fold")
        for row in rows:
            table.add_row(*(cell if isinstance(cell, Text) else styled(cell) for cell in row))
        with self.console.capture() as captured:
            self.console.print(table)
        self.stdout.write("\n".join(line.rstrip() for line in captured.get().splitlines()))


class Subcommand(NamedTuple):
    help: str
    handle: Callable[[TerminalCommand, Options], None]
    add_arguments: Callable[[ArgumentParser], None] = lambda parser: None
