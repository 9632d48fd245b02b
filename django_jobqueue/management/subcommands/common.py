"""Naming an entry on the command line, and showing entries and runs."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from django.core.management import CommandError
from django.db.models import Q
from django.utils.translation import gettext as _

from ... import db, formatting, limits
from ...lifecycle import explain, silent_runs
from ...models import JobQueueEntry, JobQueueLogEntry, LogStatus, Status
from .exit_codes import NOT_FOUND
from .terminal import TerminalCommand, one_line, styled

if TYPE_CHECKING:
    from rich.text import Text

ShowProgress = Callable[[int | None, int | None, str], None]

_CANDIDATES = 10
_COLOURS = {"ready": "green", "success": "green", "in_process": "cyan", "error": "red", "on_hold": "yellow"}


def text(value: str) -> str:
    if not limits.is_storable(value):
        raise ArgumentTypeError("it holds bytes that are not text")
    return value


def number(least: int, most: int) -> Callable[[str], int]:
    def whole_number(value: str) -> int:
        if not least <= int(value) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}")
        return int(value)

    return whole_number


def add_entry_argument(parser: ArgumentParser, **options: Any) -> None:
    explanation = "An entry's ID, a unique prefix of it, its description or its key."
    parser.add_argument("entry", type=text, metavar="ENTRY", help=explanation, **options)


def find(name: str) -> JobQueueEntry:
    entries = db.rows(JobQueueEntry).order_by("-pk")
    digits = name.replace("-", "").lower()
    by_id = _id_starts_with(digits) if re.fullmatch("[0-9a-f]{1,32}", digits) else Q(pk__in=[])
    conditions = [by_id] if len(digits) == 32 else []
    conditions += [by_id | Q(description=name) | Q(key=name), Q(description__iexact=name)]
    for condition in conditions if name else ():
        if len(found := list(entries.filter(condition)[: _CANDIDATES + 1])) == 1:
            return found[0]
        if found:
            lines = [f"  {each.pk}  {status_in_words(each)}  {one_line(each)}" for each in found]
            if len(found) > _CANDIDATES:
                lines[-1] = "  ..."
            heading = _("“%s” names several entries. Give the ID of one:") % name
            raise CommandError("\n".join([heading, *lines]), returncode=NOT_FOUND)
    message = _("No entry has the ID, description or key “%s”. `jobqueue list` shows them.") % name
    raise CommandError(message, returncode=NOT_FOUND)


def _id_starts_with(digits: str) -> Q:
    if len(digits) < 32 and not db.backend().sorts_uuids_as_text():
        groups = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
        return Q(pk__istartswith="-".join(filter(None, groups)))
    return Q(pk__range=(digits.ljust(32, "0"), digits.ljust(32, "f")))


def entry_as_json(entry: JobQueueEntry) -> dict[str, Any]:
    from ...api.entries import JobQueueEntryDetailSerializer, load_related

    load_related([entry])
    return dict(JobQueueEntryDetailSerializer(entry).data)


def status_in_words(row: JobQueueEntry | JobQueueLogEntry) -> str:
    if row.status == Status.IN_PROCESS and silent_runs.is_silent(
        row.last_run if isinstance(row, JobQueueEntry) else row
    ):
        return ", ".join([row.get_status_display(), _("its worker has fallen silent")])
    if isinstance(row, JobQueueLogEntry):
        return _("Snoozed") if row.snoozed else row.get_status_display()
    if row.cancel_requested:
        return ", ".join([row.get_status_display(), _("being cancelled")])
    if row.cancelled:
        return explain.standing(row)
    return _("Snoozed") if row.is_snoozed else row.get_status_display()


def status_of(row: JobQueueEntry | JobQueueLogEntry) -> Text:
    is_snoozed_run = isinstance(row, JobQueueLogEntry) and row.snoozed
    return styled(status_in_words(row), "yellow" if is_snoozed_run else _COLOURS.get(row.status, ""))


def next_start(entry: JobQueueEntry) -> str:
    return formatting.timestamp(explain.next_start(entry))


def run_as_json(run: JobQueueLogEntry) -> dict[str, Any]:
    return next(runs_as_json([run]))


def runs_as_json(runs: Iterable[JobQueueLogEntry]) -> Iterator[dict[str, Any]]:
    from ...api.logs import JobQueueLogEntrySerializer

    # A serializer that is given a run keeps it until the garbage collector comes.
    return map(JobQueueLogEntrySerializer().to_representation, runs)


def progress_in_words(done: int | None, total: int | None, message: str) -> str:
    count = "" if done is None else str(done) if total is None else f"{done}/{total}"
    return one_line(f"{count} {message}".strip())


@contextmanager
def progress_bar(command: TerminalCommand, title: object) -> Iterator[ShowProgress]:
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
        task = bar.add_task(one_line(title), total=None, words="")
        yield lambda done, total, message: bar.update(
            task, completed=done, total=total, words=progress_in_words(done, total, message)
        )


def remark(run: JobQueueLogEntry) -> str:
    if run.status == LogStatus.ERROR:
        return one_line(f"{run.cause}: {run.error_message}")
    return progress_in_words(run.progress_done, run.progress_total, run.progress_message)


def summary(run: JobQueueLogEntry) -> str:
    started = formatting.timestamp(run.started_at)
    took = formatting.rough_duration(run.duration)
    return f"#{run.pk}  {started}  {status_in_words(run)}  {took}  {remark(run)}".strip()
