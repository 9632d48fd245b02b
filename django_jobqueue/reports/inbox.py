"""Who may read a report, and how it is handed over."""

from typing import Any

from django.db.models import Prefetch, Q, QuerySet
from django.http import FileResponse, Http404
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import Actor
from ..lifecycle import permissions
from ..models import JobQueueNotification, JobQueueReport, LogStatus


def readable_by(user: Actor) -> QuerySet[JobQueueReport]:
    """The user's own reports; for a superuser, all. A report appears when its run has succeeded."""
    reports = db.rows(JobQueueReport).filter(Q(log_entry=None) | Q(log_entry__status=LogStatus.SUCCESS))
    if user is None or not user.is_active:
        return reports.none()
    return (reports if permissions.is_superuser(user) else reports.filter(user=user.pk)).order_by("-pk")


def mails() -> "Prefetch[Any]":
    """Gives each report its `mails`. Whoever may read a report may see what became of them."""
    rows = db.rows(JobQueueNotification).defer("body").order_by("pk")
    return Prefetch("notifications", rows, to_attr="mails")


def download_response(report: JobQueueReport, user: Actor = None) -> FileResponse:
    """The file of a report from `readable_by`. It counts as read, unless `user` is not its owner."""
    try:
        file = report.file.storage.open(str(report.file.name), "rb")
    except FileNotFoundError:
        raise Http404(_("The report's file is no longer in the storage.")) from None
    if report.read_at is None and (user is None or report.user_id in (None, user.pk)):
        report.read_at = clock.stored_now()
        db.rows(JobQueueReport).filter(pk=report.pk).update(read_at=report.read_at)
    return FileResponse(
        file,
        as_attachment=True,
        filename=report.file_name,
        content_type=report.content_type,
        # A report may be HTML made from anyone's text, and must not run on the site's origin.
        headers={
            "Cache-Control": "private, no-store",
            "Content-Security-Policy": "sandbox",
            "X-Content-Type-Options": "nosniff",
        },
    )
