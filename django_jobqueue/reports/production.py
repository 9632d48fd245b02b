"""The end of a report's run: render, store, and queue the mails."""

from __future__ import annotations

import mimetypes
import re
import secrets
from collections import deque
from contextlib import closing
from importlib import import_module
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.files import File
from django.utils.translation import gettext as _

from .. import clock, db, notifications
from ..db import transactions
from ..job import Job
from ..models import JobQueueLogEntry, JobQueueReport
from ..models.choices import ReportOutputType
from ..models.report import scratch_prefix
from ..models.report_storage import private_storage
from . import tables
from .cells import ReportError
from .formats import CONTENT_TYPES


def produce(job: Job, returned: Any) -> dict[str, Any] | None:
    """Put what the report returned into the inbox. Returns the run's result."""
    if returned is None:
        return None
    entry = job.entry
    output_type = entry.report_output_type
    zone = ZoneInfo(entry.time_zone or settings.TIME_ZONE)
    made_at = clock.now().astimezone(zone)
    stem = f"{_file_name(str(entry))[:100]} {made_at:%Y-%m-%d %H%M}"
    if isinstance(returned, File):
        with closing(returned):
            if output_type == ReportOutputType.NONE:
                return None
            if returned.closed:
                returned.open("rb")
            return _store(job, returned, _file_name(PureWindowsPath(str(returned.name or stem)).name))
    with closing(tables.Document(returned, job, made_at)) as table:
        if output_type == ReportOutputType.NONE:
            # The rows may come from a generator that does the processing.
            deque(table, maxlen=0)
            return {"rows": table.count}
        if output_type not in ReportOutputType.values:
            raise ReportError(_("“%s” is not a report output type.") % output_type)
        private_storage()  # A wrong set-up is named before the work, not after it.
        with TemporaryDirectory(prefix=scratch_prefix(entry.pk)) as scratch:
            path = Path(scratch) / "report"
            import_module(f"{__package__}.{output_type}_file").write(table, path)
            with path.open("rb") as file:
                return _store(job, File(file), f"{stem}.{output_type}") | {"rows": table.count}


def _file_name(text: str) -> str:
    name = re.sub(r'[\s\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|]+', " ", text).strip(" .")
    return name[-150:] or "report"


def _store(job: Job, content: File[Any], file_name: str) -> dict[str, Any]:
    suffix = Path(file_name).suffix.lower()
    own_type = CONTENT_TYPES.get(suffix.removeprefix("."))
    guessed, encoding = mimetypes.guess_type(file_name)
    report = JobQueueReport(
        log_entry_id=job._log_entry_id,
        user_id=job.user.pk if job.user else None,
        description=str(job.entry)[:250],
        file=f"reports/{secrets.token_hex(24)}{suffix if own_type else ''}",
        file_name=file_name,
        content_type=own_type or (not encoding and guessed) or "application/octet-stream",
        size=0,
    )
    # The row comes first: whoever closes a killed run finds the half-written file through it.
    with transactions.write():
        _require_open_run(job)
        report.save(using=db.alias())
    storage = report.file.storage
    name = report.file.name = storage.save(report.file.name, content)
    try:
        report.size = storage.size(name)
        with transactions.write():
            _require_open_run(job)
            report.save(using=db.alias(), update_fields=["file", "size"])
            notifications.mail_report(job.entry, report)
    except BaseException:
        storage.delete(name)
        raise
    return {"report": report.pk, "file_name": file_name, "size": report.size}


def _require_open_run(job: Job) -> None:
    run = db.locked(JobQueueLogEntry.objects.open()).filter(pk=job._log_entry_id)
    if not run.values_list("pk"):
        raise ReportError(_("The run was closed before its report was stored."))
