"""Naming an entry or a batch on the command line, and showing entries and runs."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from django.core.management import CommandError
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from ... import db, formatting, limits
from ...db.base import Row
from ...lifecycle import explain, forecast, silent_runs
from ...models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, LogStatus, Status
from ...monitoring import batches
from .exit_codes import NOT_FOUND
from .terminal import TerminalCommand, one_line, styled

if TYPE_CHECKING:
    from rich.text import Text

ShowProgress = Callable[[int | None, int | None, str], None]

BATCH_HELP = "A batch's ID, a unique prefix of it, or its description."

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
    found = _named(db.rows(JobQueueEntry), name, Q(key=name))
    if len(found) == 1:
        return found[0]
    if found:
        raise _ambiguous(_("“%s” names several entries. Give the ID of one:") % name, found, status_in_words)
    message = _("No entry has the ID, description or key “%s”. `jobqueue list` shows them.") % name
    raise CommandError(message, returncode=NOT_FOUND)


def find_batch(name: str) -> JobQueueBatch:
    found = _named(batches.summaries(), name, Q())
    if len(found) == 1:
        return found[0]
    if found:
        heading = _("“%s” names several batches. Give the ID of one:") % name
        raise _ambiguous(heading, found, batches.status_in_words)
    message = _("No batch has the ID or description “%s”. `jobqueue batches` shows them.") % name
    raise CommandError(message, returncode=NOT_FOUND)


def _named(rows: QuerySet[Row], name: str, by_other_name: Q) -> list[Row]:
    """The matches of the closest kind that has any."""
    digits = name.replace("-", "").lower()
    by_id = _id_starts_with(digits) if re.fullmatch("[0-9a-f]{1,32}", digits) else Q(pk__in=[])
    conditions = [by_id] if len(digits) == 32 else []
    conditions += [by_id | Q(description=name) | by_other_name, Q(description__iexact=name)]
    for condition in conditions if name else ():
        if found := list(rows.filter(condition).order_by("-pk")[: _CANDIDATES + 1]):
            return found
    return []


def _ambiguous(heading: str, found: list[Row], status: Callable[[Row], str]) -> CommandError:
    lines = [f"  {each.pk}  {status(each)}  {one_line(each)}" for each in found]
    if len(found) > _CANDIDATES:
        lines[-1] = "  ..."
    return CommandError("\n".join([heading, *lines]), returncode=NOT_FOUND)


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
    if row.cancel_requested and row.status == Status.IN_PROCESS and batches.may_finish(row, row.last_run):
        return ", ".join([row.get_status_display(), _("its batch was cancelled, but this run may finish")])
    if row.cancel_requested:
        return ", ".join([row.get_status_display(), _("being cancelled")])
    if row.cancelled:
        return explain.standing(row)
    return _("Snoozed") if row.is_snoozed else row.get_status_display()


def status_of(row: JobQueueEntry | JobQueueLogEntry) -> Text:
    is_snoozed_run = isinstance(row, JobQueueLogEntry) and row.snoozed
    return styled(status_in_words(row), "yellow" if is_snoozed_run else _COLOURS.get(row.status, ""))


def next_start(entry: JobQueueEntry) -> str:
    return formatting.timestamp(forecast.next_start(entry))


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
