"""Running an entry now, and reading its runs."""

from __future__ import annotations

import json
import signal
import sys
import threading
import time
from argparse import ArgumentParser
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ... import db, formatting
from ...db import portions
from ...models import JobQueueEntry, JobQueueLogEntry, LogStatus
from ...models.log_entry import RunQuerySet
from . import common
from .common import ShowProgress
from .entries import act
from .exit_codes import FAILED
from .terminal import Options, Subcommand, TerminalCommand, one_line


def _run_arguments(parser: ArgumentParser) -> None:
    common.add_entry_argument(parser)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--inline", action="store_true", help="Stay in this process, for a debugger.")
    how.add_argument("--background", action="store_true", help="Run Now instead: leave it to a dispatcher.")


def _run(command: TerminalCommand, options: Options) -> None:
    if options["background"]:
        act(command, options, JobQueueEntry.run_now)
        return
    entry = common.find(options["entry"])
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_ctrl_c())
        if options["json"] or not options["verbosity"]:
            show: ShowProgress = lambda done, total, message: None  # noqa: E731
        elif command.stdout.isatty() and not options["inline"]:
            show = stack.enter_context(common.progress_bar(command, entry))
        else:
            show = _lines(command)
        if options["inline"]:
            from ...runtime.run_once.inline import run_inline

            if options["json"]:
                stack.enter_context(redirect_stdout(sys.stderr))
            run = run_inline(entry, show)
        else:
            run = entry.run_once(on_progress=lambda log: show(*_progress_of(log)))
        show(*_progress_of(run))
    if options["json"]:
        command.print_json(common.run_as_json(run))
    elif options["verbosity"]:
        _show_outcome(command, run)
    if run.status != LogStatus.SUCCESS:
        values = {"entry": one_line(entry), "reason": common.remark(run)}
        raise CommandError(_("“%(entry)s” failed (%(reason)s)") % values, returncode=FAILED)


RUN = Subcommand(
    "Run Once (Foreground): run an entry now, and exit with 1 if the job fails.", _run, _run_arguments
)


def _progress_of(run: JobQueueLogEntry) -> tuple[int | None, int | None, str]:
    return run.progress_done, run.progress_total, run.progress_message


def _show_outcome(command: TerminalCommand, run: JobQueueLogEntry) -> None:
    for text in filter(None, (run.output.rstrip(), run.call_stack.rstrip())):
        command.say(text)
    if run.snoozed:
        text = _("“%s” snoozed, and has not done its work yet.") % one_line(run.description)
        command.say(f"{text} {one_line(run.progress_message)}".strip(), "yellow")
    elif run.status == LogStatus.SUCCESS:
        values = {"entry": one_line(run.description), "time": formatting.rough_duration(run.duration)}
        command.say(_("“%(entry)s” succeeded in %(time)s.") % values, "green")
        if run.result is not None:
            command.say(_("Result: %s") % json.dumps(run.result, ensure_ascii=False))


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """So that the run is closed at once, and not by the end of its lease."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


def _lines(command: TerminalCommand) -> ShowProgress:
    """One line per tenth of the way, or per message."""
    shown: object = (None, "")

    def show(done: int | None, total: int | None, message: str) -> None:
        nonlocal shown
        if (step := (10 * done // total if done is not None and total else None, message)) != shown:
            shown = step
            command.say(common.progress_in_words(done, total, message))

    return show


_POLL_SECONDS = 0.25
#: Rows commit out of the order of their IDs, so each is looked for during this many polls.
_POLLS_REMEMBERED = 20


def _logs_arguments(parser: ArgumentParser) -> None:
    common.add_entry_argument(parser, nargs="?")
    parser.add_argument("--status", choices=LogStatus.values)
    parser.add_argument("--limit", type=common.number(1, 10_000), default=20, help="Default 20.")
    parser.add_argument("--output", action="store_true", help="Show each run's output and call stack.")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="Go on showing runs and their output, until Ctrl-C."
    )


def _logs(command: TerminalCommand, options: Options) -> None:
    runs = JobQueueLogEntry.objects.primary().order_by("-pk")
    if options["entry"] is not None:
        runs = runs.of_entry(common.find(options["entry"]).pk)
    printer = _Printer(command, as_json=options["json"], status=options["status"])
    newest = db.rows(JobQueueLogEntry).order_by("-pk").values_list("pk", flat=True).first() or 0
    wanted = runs.filter(status=options["status"]) if options["status"] else runs
    latest = list(wanted.summaries().filter(pk__lte=newest)[: options["limit"]])[::-1]
    if options["follow"]:
        try:
            _follow(runs, latest, newest, printer)
        except KeyboardInterrupt:
            return
    elif options["json"]:
        command.print_json_list(common.runs_as_json(_in_full(run.pk for run in latest)))
    elif not latest:
        command.say(_("No runs."))
    elif options["output"]:
        for run in _in_full(run.pk for run in latest):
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


LOGS = Subcommand("List the latest runs, of one entry or of all.", _logs, _logs_arguments)


def _in_full(keys: Iterable[int]) -> Iterator[JobQueueLogEntry]:
    size = portions.length_of(*RunQuerySet.BULKY_FIELDS)
    for runs in portions.of_rows(db.rows(JobQueueLogEntry), keys, size):
        yield from runs


def _cells(run: JobQueueLogEntry) -> list[object]:
    return [
        run.pk,
        formatting.timestamp(run.started_at),
        run.description,
        common.status_of(run),
        run.attempt,
        formatting.rough_duration(run.duration),
        common.remark(run),
    ]


class _Printer:
    """Prints what is new about a run."""

    def __init__(self, command: TerminalCommand, *, as_json: bool, status: str | None) -> None:
        self._command = command
        self._as_json = as_json
        self._status = status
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
                self._command.print_json(common.run_as_json(run), one_line=True)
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
        line = f"{one_line(run.description)}  {common.summary(run)}"
        self._command.say(line, "red" if run.status == LogStatus.ERROR else "bold")

    def _indented(self, text: str) -> None:
        if text:
            self._command.say("    " + text.removesuffix("\n").replace("\n", "\n    "))


def _follow(runs: RunQuerySet, latest: list[JobQueueLogEntry], newest: int, printer: _Printer) -> None:
    still_open = runs.open().filter(pk__lte=newest).exclude(pk__in=[run.pk for run in latest])
    for run in _in_full(run.pk for run in [*still_open.summaries(), *latest]):
        printer.show(run)
    floors = deque([newest], _POLLS_REMEMBERED)
    seen: set[int] = set()
    while True:
        time.sleep(_POLL_SECONDS)
        recent = set(runs.filter(pk__gt=floors[0]).values_list("pk", flat=True))
        for run in _in_full(sorted((recent - seen) | printer.open.keys())):
            printer.show(run)
        seen = recent
        floors.append(max(recent, default=floors[-1]))
