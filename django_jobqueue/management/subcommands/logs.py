from __future__ import annotations

import time
from argparse import ArgumentParser
from collections import deque
from typing import Any

from django.utils.translation import gettext as _

from ... import db, formatting
from ...models import JobQueueLogEntry, LogStatus
from ...models.log_entry import RunQuerySet
from . import _entries, _runs
from ._terminal import TerminalCommand, one_line

HELP = "List the latest runs, of one entry or of all."

_POLL_SECONDS = 0.25
#: Rows commit out of the order of their IDs, so each is looked for during this many polls.
_POLLS_REMEMBERED = 20
_AT_ONCE = 500


def add_arguments(parser: ArgumentParser) -> None:
    _entries.add_entry_argument(parser, nargs="?")
    parser.add_argument("--status", choices=LogStatus.values)
    parser.add_argument("--limit", type=_entries.number(1, 10_000), default=20, help="Default 20.")
    parser.add_argument("--output", action="store_true", help="Show each run's output and call stack.")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="Go on showing runs and their output, until Ctrl-C."
    )


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    runs = JobQueueLogEntry.objects.primary()
    if options["entry"] is not None:
        runs = runs.filter(entry=_entries.find(options["entry"]))
    printer = _Printer(command, as_json=options["json"], status=options["status"])
    newest = db.rows(JobQueueLogEntry).order_by("-pk").values_list("pk", flat=True).first() or 0
    wanted = runs.filter(status=options["status"]) if options["status"] else runs
    latest = list(wanted.filter(pk__lte=newest).order_by("-pk")[: options["limit"]])[::-1]
    if options["follow"]:
        try:
            _follow(runs, latest, newest, printer)
        except KeyboardInterrupt:
            return
    elif options["json"]:
        command.print_json([_runs.as_json(run) for run in latest])
    elif not latest:
        command.say(_("No runs."))
    elif options["output"]:
        for run in latest:
            printer.show(run)
    else:
        columns = [
            _("Run"),
            _("Started"),
            _("Description"),
            _("Status"),
            _("Attempt"),
            _("Took"),
            _("Remark"),
        ]
        command.print_table(columns, map(_cells, latest))


def _cells(run: JobQueueLogEntry) -> list[object]:
    return [
        run.pk,
        formatting.timestamp(run.started_at),
        run.description,
        _entries.status_of(run),
        run.attempt,
        _runs.took(run),
        _runs.remark(run),
    ]


class _Printer:
    """Prints what is new about a run."""

    def __init__(self, command: TerminalCommand, *, as_json: bool, status: str | None) -> None:
        self._command, self._as_json, self._status = command, as_json, status
        #: The open runs, with the output that was printed.
        self.open: dict[int, str] = {}

    def show(self, run: JobQueueLogEntry) -> None:
        printed = self.open.pop(run.pk, None)
        is_open = run.status == LogStatus.IN_PROCESS
        if is_open:
            self.open[run.pk] = run.output
        if self._status not in (None, run.status):
            return
        if self._as_json:
            if printed is None or not is_open:
                self._command.print_json(_runs.as_json(run), one_line=True)
            return
        if printed is None:
            self._headline(run)
        known = "" if printed is None or self._status not in (None, LogStatus.IN_PROCESS) else printed
        # Past the size limit the middle is cut, and only the end tells what was kept.
        if run.output.startswith(known) or not is_open:
            self._indented(run.output.removeprefix(known))
        self._indented(run.call_stack)
        if printed is not None and not is_open:
            self._headline(run)

    def _headline(self, run: JobQueueLogEntry) -> None:
        line = f"{one_line(run.description)}  {_runs.summary(run)}"
        self._command.say(line, "red" if run.status == LogStatus.ERROR else "bold")

    def _indented(self, text: str) -> None:
        if text:
            self._command.say("    " + text.removesuffix("\n").replace("\n", "\n    "))


def _follow(runs: RunQuerySet, latest: list[JobQueueLogEntry], newest: int, printer: _Printer) -> None:
    still_open = runs.open().filter(pk__lte=newest).exclude(pk__in=[run.pk for run in latest])
    for run in [*still_open, *latest]:
        printer.show(run)
    floors = deque([newest], _POLLS_REMEMBERED)
    seen: set[int] = set()
    while True:
        time.sleep(_POLL_SECONDS)
        recent = set(runs.filter(pk__gt=floors[0]).values_list("pk", flat=True))
        keys = sorted((recent - seen) | printer.open.keys())
        for start in range(0, len(keys), _AT_ONCE):
            for run in runs.filter(pk__in=keys[start : start + _AT_ONCE]).order_by("pk"):
                printer.show(run)
        seen = recent
        floors.append(max(recent, default=floors[-1]))
