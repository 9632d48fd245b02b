"""What the messages say: plain text, in the project's language and time zone."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple, ParamSpec
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import NoReverseMatch, reverse
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from .. import clock, formatting, limits
from ..conf import setting
from ..models import JobQueueEntry, JobQueueLogEntry, JobQueueNotification, JobQueueReport
from .masking import Masker

logger = logging.getLogger("django_jobqueue")

Kind = JobQueueNotification.Kind
Arguments = ParamSpec("Arguments")

_DIGEST_IN_FULL = 20
_DIGEST_LISTED = 200


class Message(NamedTuple):
    subject: str
    body: str


def _message(lines: Callable[Arguments, Iterator[str]]) -> Callable[Arguments, Message]:
    """The first line is the subject. A request or job that causes it has no say in its language."""

    @wraps(lines)
    def compose(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Message:
        with translation.override(settings.LANGUAGE_CODE), timezone.override(None):
            subject, *body = lines(*args, **kwargs)
        return Message(
            limits.bounded(" ".join(subject.split()), 300), limits.bounded("\n".join(body), 200_000)
        )

    return compose


@_message
def outcome(kind: Kind, entry: JobQueueEntry, run: JobQueueLogEntry | None) -> Iterator[str]:
    subjects = {
        Kind.FINAL_FAILURE: _("Job failed: %s"),
        Kind.RECOVERED: _("Job recovered: %s"),
        Kind.SUCCESS: _("Job succeeded: %s"),
    }
    yield subjects[kind] % entry
    yield from _heading(entry, run)
    attempts = {"attempts": run.attempt if run else entry.attempts, "most": max(entry.max_attempts, 1)}
    yield _("Attempts: %(attempts)d of %(most)d") % attempts
    masker = Masker(run or entry)
    if kind == Kind.FINAL_FAILURE:
        yield _("Error: %s") % masker.text(entry.error_message)
        if run and run.cause:
            yield _("Cause: %s") % run.get_cause_display()
        if not entry.recurring or not entry.earliest_start:
            yield _("It does not run again until someone restarts it.")
        else:
            yield _("Next occurrence: %s") % _when(entry.earliest_start)
    elif kind == Kind.RECOVERED and entry.previous and entry.previous.error_message:
        yield from _earlier_error(entry, entry.previous.error_message)
    if run and run.ended_at:
        yield _("Ended: %s") % _when(run.ended_at)
    yield from _parameters(run or entry, masker)


def _earlier_error(entry: JobQueueEntry, error: str) -> Iterator[str]:
    # The secret in that error may be the very parameter that someone has corrected since.
    failed = entry.log_entries.using(entry._state.db).filter(status="error", error_message=error).last()
    if failed:
        yield _("Earlier error: %s") % Masker(failed).text(error)


@_message
def late_start(entry: JobQueueEntry) -> Iterator[str]:
    yield _("Job is late: %s") % entry
    yield from _heading(entry, None)
    yield _("It was due at %s and has not started.") % _when(entry.earliest_start or clock.now())
    if entry.status == "ready":
        yield entry.why_not_starting() or _("No worker has been free for it.")
    else:
        yield _("Is a dispatcher running? Start one with: manage.py run_jobqueue")


@_message
def long_run(entry: JobQueueEntry, run: JobQueueLogEntry, *, is_silent: bool) -> Iterator[str]:
    yield _("Job is running long: %s") % entry
    yield from _heading(entry, run)
    yield _("Attempts: %(attempts)d of %(most)d") % {
        "attempts": run.attempt,
        "most": max(entry.max_attempts, 1),
    }
    yield _("It started at %s and has not ended.") % _when(run.started_at)
    if entry.expected_duration:
        yield _("Expected duration: %s") % formatting.exact_duration(entry.expected_duration)
    if is_silent:
        yield _("Its worker on %s has fallen silent, and no dispatcher has recovered the run.") % run.host


@_message
def backlog(named: int) -> Iterator[str]:
    yield _("More than %d jobs are late") % named
    yield (
        _("The queue is behind. %d of the late jobs are named; the others get no alert of their own.") % named
    )
    yield from _link("jobqueueentry_changelist")


@_message
def report(entry: JobQueueEntry, made: JobQueueReport) -> Iterator[str]:
    yield _("Report: %s") % entry
    yield _("The report “%(report)s” was made at %(time)s.") % {
        "report": entry,
        "time": _when(made.created_at),
    }
    yield _("File: %s") % made.file_name


@_message
def report_not_attached(mail: JobQueueNotification) -> Iterator[str]:
    yield from (mail.subject, mail.body)
    if mail.report_id is None:
        yield _("The file was deleted before it could be sent.")
        return
    yield _("The file is too large for an email. Its owner can download it from the Report Inbox.")
    yield from _link("jobqueuereport_changelist")


@_message
def digest(rows: Sequence[JobQueueNotification]) -> Iterator[str]:
    """Per entry: how often what happened, and the latest word. `rows` run from old to new."""
    by_entry: dict[Any, list[JobQueueNotification]] = {}
    for row in sorted(rows, key=lambda row: row.kind != Kind.BACKLOG):
        by_entry.setdefault(row.entry_id or -row.pk, []).append(row)
    groups = sorted(by_entry.values(), key=lambda group: group[-1].kind in (Kind.SUCCESS, Kind.RECOVERED))
    if len(groups) == 1:
        yield _("%(subject)s (digest of %(count)d)") % {"subject": rows[-1].subject, "count": len(rows)}
    else:
        yield _("Job queue digest: %s") % _tally(rows)
    yield _("Since %(time)s: %(tally)s") % {"time": _when(rows[0].created_at), "tally": _tally(rows)}
    yield from _link("jobqueuenotification_changelist")
    for group in groups[:_DIGEST_IN_FULL]:
        yield from ("", group[-1].subject, group[-1].body)
        if len(group) > 1:
            yield _("Before that: %s") % _tally(group[:-1])
        failures = [row for row in group if row.kind == Kind.FINAL_FAILURE]
        if failures and failures[-1] is not group[-1]:
            yield from ("", _("The last failure:"), failures[-1].body)
    yield ""
    yield from (group[-1].subject for group in groups[_DIGEST_IN_FULL:_DIGEST_LISTED])
    if len(groups) > _DIGEST_LISTED:
        yield _("%d more") % (len(groups) - _DIGEST_LISTED)


def _tally(rows: Sequence[JobQueueNotification]) -> str:
    return ", ".join(f"{Kind(kind).label} ({count})" for kind, count in Counter(r.kind for r in rows).items())


def _heading(entry: JobQueueEntry, run: JobQueueLogEntry | None) -> Iterator[str]:
    yield _("Job: %s") % f"{entry} ({entry.object_type} {entry.object_id})"
    # Near the top, since chat services cut long messages.
    yield from _link("jobqueuelogentry_change", run.pk) if run else _link("jobqueueentry_change", entry.pk)
    yield _("Entry: %s") % entry.pk
    if run:
        yield _("Log entry: %s") % run.pk


def _parameters(source: JobQueueEntry | JobQueueLogEntry, masker: Masker) -> Iterator[str]:
    if source.parameter_string:
        yield _("Parameter String: %s") % limits.bounded(masker.text(source.parameter_string), 500)
    if source.parameters:
        yield _("Parameters: %s") % masker.parameters()


def _link(page: str, *arguments: Any) -> Iterator[str]:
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


def _when(moment: datetime) -> str:
    return formatting.timestamp(moment, zone=True)
