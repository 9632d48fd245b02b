from __future__ import annotations

import json
import signal
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from django.core.management import CommandError
from django.utils.translation import gettext as _

from ...models import JobQueueEntry, JobQueueLogEntry, LogStatus
from . import _entries, _runs
from ._exit_codes import FAILED
from ._terminal import TerminalCommand, one_line

HELP = "Run Once (Foreground): run an entry now, and exit with 1 if the job fails."

ShowProgress = Callable[[int | None, int | None, str], None]


def add_arguments(parser: ArgumentParser) -> None:
    _entries.add_entry_argument(parser)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--inline", action="store_true", help="Stay in this process, for a debugger.")
    how.add_argument("--background", action="store_true", help="Run Now instead: leave it to a dispatcher.")


def handle(command: TerminalCommand, options: dict[str, Any]) -> None:
    if options["background"]:
        _entries.act(command, options, JobQueueEntry.run_now)
        return
    entry = _entries.find(options["entry"])
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_ctrl_c())
        if options["json"] or not options["verbosity"]:
            show: ShowProgress = lambda done, total, message: None  # noqa: E731
        elif command.stdout.isatty() and not options["inline"]:
            show = stack.enter_context(_bar(command, entry))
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
        command.print_json(_runs.as_json(run))
    elif options["verbosity"]:
        _show_outcome(command, run)
    if run.status != LogStatus.SUCCESS:
        values = {"entry": one_line(entry), "reason": _runs.remark(run)}
        raise CommandError(_("“%(entry)s” failed (%(reason)s)") % values, returncode=FAILED)


def _progress_of(run: JobQueueLogEntry) -> tuple[int | None, int | None, str]:
    return run.progress_done, run.progress_total, run.progress_message


def _show_outcome(command: TerminalCommand, run: JobQueueLogEntry) -> None:
    for text in filter(None, (run.output.rstrip(), run.call_stack.rstrip())):
        command.say(text)
    if run.status == LogStatus.SUCCESS:
        values = {"entry": one_line(run.description), "time": _runs.took(run)}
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


@contextmanager
def _bar(command: TerminalCommand, entry: JobQueueEntry) -> Iterator[ShowProgress]:
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[words]}", markup=False),
    )
    with progress.Progress(
        *columns, console=command.console, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(one_line(entry), total=None, words="")
        yield lambda done, total, message: bar.update(
            task, completed=done, total=total, words=_runs.progress_in_words(done, total, message)
        )


def _lines(command: TerminalCommand) -> ShowProgress:
    """One line per tenth of the way, or per message."""
    shown: object = (None, "")

    def show(done: int | None, total: int | None, message: str) -> None:
        nonlocal shown
        if (step := (10 * done // total if done is not None and total else None, message)) != shown:
            shown = step
            command.say(_runs.progress_in_words(done, total, message))

    return show
