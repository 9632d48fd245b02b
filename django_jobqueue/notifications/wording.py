"""What the messages say: plain text, in the project's language and time zone."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import NoReverseMatch, reverse
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from .. import clock, limits, registry
from ..conf import setting
from ..formatting import exact_duration, zoned_timestamp
from ..models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, JobQueueNotification, JobQueueReport
from ..models.batch import COUNT_LABELS
from ..models.choices import BatchStatus, LogStatus, Status
from .masking import Masker

logger = logging.getLogger("django_jobqueue")

Kind = JobQueueNotification.Kind
Arguments = ParamSpec("Arguments")


class Message(NamedTuple):
    subject: str
    body: str


def message(lines: Callable[Arguments, Iterator[str]]) -> Callable[Arguments, Message]:
    """The first line is the subject. It is in the project's language, whatever the request's or job's is."""

    @wraps(lines)
    def compose(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Message:
        with translation.override(settings.LANGUAGE_CODE), timezone.override(None):
            subject, *body = lines(*args, **kwargs)
        return Message(
            limits.bounded(" ".join(subject.split()), 300),
            "\n".join(limits.bounded(line, 200_000) for line in body),
        )

    return compose


@message
def outcome(kind: Kind, entry: JobQueueEntry, run: JobQueueLogEntry | None, masker: Masker) -> Iterator[str]:
    subjects = {
        Kind.FINAL_FAILURE: _("Job failed: %s"),
        Kind.RECOVERED: _("Job recovered: %s"),
        Kind.SUCCESS: _("Job succeeded: %s"),
    }
    yield subjects[kind] % entry
    yield from _heading(entry, run)
    yield _attempts(entry, run.attempt if run else entry.attempts)
    if kind == Kind.FINAL_FAILURE:
        yield _("Error: %s") % masker.text(entry.error_message)
        if run and run.cause:
            yield _("Cause: %s") % run.get_cause_display()
        if not entry.recurring or not entry.earliest_start:
            yield _("It does not run again until someone restarts it.")
        else:
            yield _("Next occurrence: %s") % zoned_timestamp(entry.earliest_start)
    elif kind == Kind.RECOVERED and entry.previous and entry.previous.error_message:
        yield from _earlier_error(entry, entry.previous.error_message)
    if run and run.ended_at:
        yield _("Ended: %s") % zoned_timestamp(run.ended_at)
    yield from _parameters(run or entry, masker)


def _earlier_error(entry: JobQueueEntry, error: str) -> Iterator[str]:
    # The secret in that error may be the very parameter that someone has corrected since.
    failed = (
        entry.log_entries.using(entry._state.db).filter(status=LogStatus.ERROR, error_message=error).last()
    )
    if failed:
        yield _("Earlier error: %s") % Masker(failed).text(error)


@message
def batch_failure(
    batch: JobQueueBatch, entry: JobQueueEntry, run: JobQueueLogEntry | None, error: str
) -> Iterator[str]:
    yield _("A job failed in the batch: %s") % batch
    yield _("Batch: %s") % batch
    yield from link("jobqueuebatch_change", batch.pk)
    yield _("The other jobs go on. Further failures in this batch get no alert of their own.")
    yield from _heading(entry, run)
    yield _("Error: %s") % error


@message
def batch_summary(batch: JobQueueBatch, counts: dict[str, int]) -> Iterator[str]:
    subjects = {
        BatchStatus.SUCCEEDED: _("Batch succeeded: %s"),
        BatchStatus.FAILED: _("Batch failed: %s"),
        BatchStatus.CANCELLED: _("Batch cancelled: %s"),
    }
    yield subjects[batch.loaded_status] % batch
    yield _("Batch: %s") % batch
    yield from link("jobqueuebatch_change", batch.pk)
    for name, label in COUNT_LABELS.items():
        if counts[name] or name == "total":
            yield f"{label}: {counts[name]}"
    if counts["waiting"]:
        yield _("Those that wait need an entry that failed, was cancelled or has expired.")


@message
def late_start(entry: JobQueueEntry) -> Iterator[str]:
    yield _("Job is late: %s") % entry
    yield from _heading(entry, None)
    yield _("It was due at %s and has not started.") % zoned_timestamp(entry.earliest_start or clock.now())
    if entry.status == Status.READY:
        yield entry.why_not_starting() or _("No worker has been free for it.")
    else:
        yield _("Is a dispatcher running? Start one with: manage.py run_jobqueue")


@message
def stranded(entry: JobQueueEntry) -> Iterator[str]:
    yield _("Job cannot start: %s") % entry
    yield from _heading(entry, None)
    yield _("An entry that it waits for was cancelled or has expired.")
    yield entry.why_not_starting()


@message
def long_run(entry: JobQueueEntry, run: JobQueueLogEntry, *, is_silent: bool) -> Iterator[str]:
    yield _("Job is running long: %s") % entry
    yield from _heading(entry, run)
    yield _attempts(entry, run.attempt)
    yield _("It started at %s and has not ended.") % zoned_timestamp(run.started_at)
    if entry.expected_duration:
        yield _("Expected duration: %s") % exact_duration(entry.expected_duration)
    if is_silent:
        yield _("Its worker on %s has fallen silent, and no dispatcher has recovered the run.") % run.host


@message
def backlog(named: int) -> Iterator[str]:
    yield _("More than %d jobs are late") % named
    yield (
        _("The queue is behind. %d of the late jobs are named; the others get no alert of their own.") % named
    )
    yield from link("jobqueueentry_changelist")


@message
def report(entry: JobQueueEntry, made: JobQueueReport) -> Iterator[str]:
    yield _("Report: %s") % entry
    yield _("The report “%(report)s” was made at %(time)s.") % {
        "report": entry,
        "time": zoned_timestamp(made.created_at),
    }
    yield _("File: %s") % made.file_name


@message
def report_not_attached(mail: JobQueueNotification, *, is_too_large: bool = True) -> Iterator[str]:
    yield from (mail.subject, mail.body)
    if mail.report_id is None:
        yield _("The file was deleted before it could be sent.")
        return
    if is_too_large:
        yield _("The file is too large for an email. Its owner can download it from the Report Inbox.")
    else:
        yield _("The mail server did not take the file. Its owner can download it from the Report Inbox.")
    yield from link("jobqueuereport_changelist")


@message
def too_large(subject: str, rows: Sequence[JobQueueNotification]) -> Iterator[str]:
    yield subject
    yield _("The mail server finds the message too large. It is in the admin.")
    yield from _link_to_rows(rows)


@message
def refused(rows: Sequence[JobQueueNotification]) -> Iterator[str]:
    """It quotes nothing, since any word of the rows may be what a filter objects to."""
    yield _("A job queue notification was refused")
    yield _("A message to you was refused because of its content. You can read it in the admin.")
    yield from _link_to_rows(rows)


def _link_to_rows(rows: Sequence[JobQueueNotification]) -> Iterator[str]:
    if len(rows) == 1:
        return link("jobqueuenotification_change", rows[0].pk)
    return link("jobqueuenotification_changelist")


def _attempts(entry: JobQueueEntry, number: int) -> str:
    return _("Attempts: %(attempts)d of %(most)d") % {"attempts": number, "most": max(entry.max_attempts, 1)}


def _heading(entry: JobQueueEntry, run: JobQueueLogEntry | None) -> Iterator[str]:
    yield _("Job: %s") % f"{entry} ({registry.object_name(entry)})"
    # Near the top, since chat services cut long messages.
    yield from link("jobqueuelogentry_change", run.pk) if run else link("jobqueueentry_change", entry.pk)
    yield _("Entry: %s") % entry.pk
    if run:
        yield _("Log entry: %s") % run.pk


def _parameters(source: JobQueueEntry | JobQueueLogEntry, masker: Masker) -> Iterator[str]:
    if source.parameter_string:
        yield _("Parameter String: %s") % limits.bounded(masker.text(source.parameter_string), 500)
    if source.parameters:
        yield _("Parameters: %s") % masker.parameters()


def link(page: str, *arguments: Any) -> Iterator[str]:
    """Without `SITE_URL`, the path alone."""
    if not getattr(settings, "ROOT_URLCONF", None):
        return
    try:
        path = reverse(f"admin:django_jobqueue_{page}", settings.ROOT_URLCONF, arguments)
    except NoReverseMatch:
        return
    except Exception:
        # A broken URLconf may be the very thing that made the job fail.
        logger.exception("The notification goes out without a link.")
        return
    site = (setting("SITE_URL") or "").rstrip("/")
    # Inside a request, the path already begins with the site's script prefix.
    prefix = urlsplit(site).path
    yield site + (path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path)
