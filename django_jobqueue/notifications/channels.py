"""Sending one message by email or through Apprise. Both are imported only here, and only when needed."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import missing_extra
from ..models import JobQueueNotification
from . import digests, failures, recipients, wording
from .failures import ContentRefused, NotDelivered, Suspect

Kind = JobQueueNotification.Kind

MAIL_TIMEOUT_SECONDS = 20.0
#: Encoded, this stays below the 25 MB that the large mail providers accept.
LARGEST_ATTACHMENT = 15 * 2**20
#: A failure that names no reason counts as an outage this many times (about eight minutes), and then as
#: a refusal of the content.
_FAILURES_AS_OUTAGE = 8

_APPRISE_TYPES: dict[str, str] = {
    Kind.FINAL_FAILURE: "failure",
    Kind.RECOVERED: "success",
    Kind.SUCCESS: "success",
}
#: Apprise loads its plugins on first use, and a second thread would find only some of them.
_LOADING = threading.Lock()


def send(rows: Sequence[JobQueueNotification], *, is_known_to_filter: bool) -> str:
    """Returns why something was left out, if anything was. Raises `NotDelivered`."""
    if rows[-1].kind == Kind.REPORT:
        return _send_report(rows[-1])
    try:
        return _send_alerts(rows)
    except NotDelivered as failure:
        if not _suspects_content(failure, rows):
            raise
        if not is_known_to_filter:
            # If this fails too the content is not the reason, and splitting a digest would be in vain.
            _transmit(rows, wording.refused(rows))
        raise ContentRefused(str(failure), permanent=failure.permanent) from None


def _suspects_content(failure: NotDelivered, rows: Sequence[JobQueueNotification]) -> bool:
    has_lasted = max(row.delivery_attempts for row in rows) >= _FAILURES_AS_OUTAGE
    return failure.suspect is not Suspect.NOTHING and (failure.permanent or has_lasted)


def _send_alerts(rows: Sequence[JobQueueNotification]) -> str:
    whole = digests.digest(rows) if len(rows) > 1 else wording.Message(rows[0].subject, rows[0].body)
    if not (reason := _send_unless_too_large(rows, whole)):
        return ""
    if len(rows) == 1 or _send_unless_too_large(rows, digests.digest(rows, with_details=False)):
        _transmit(rows, wording.too_large(whole.subject, rows))
    return _("Shortened. %s") % reason


def _send_unless_too_large(rows: Sequence[JobQueueNotification], message: wording.Message) -> str:
    """Blank if it was sent; the server's answer if it is too large."""
    try:
        _transmit(rows, message)
    except NotDelivered as failure:
        if failure.suspect is not Suspect.SIZE:
            raise
        return str(failure)
    return ""


def _send_report(row: JobQueueNotification) -> str:
    report = row.report
    if report is None or report.size > LARGEST_ATTACHMENT:
        _send_mail(row, wording.report_not_attached(row))
        return _("Without the file, which is too large for an email.") if report else ""
    try:
        with report.file.open("rb") as file:
            attachment = (report.file_name, file.read(), _attachment_type(report.content_type))
    except FileNotFoundError:
        raise NotDelivered(_("The report's file is no longer in the storage."), permanent=True) from None
    try:
        _send_mail(row, wording.Message(row.subject, row.body), attachment)
    except NotDelivered as failure:
        if not _suspects_content(failure, [row]):
            raise
        _send_mail(row, wording.report_not_attached(row, is_too_large=failure.suspect is Suspect.SIZE))
        return _("Without the file. %s") % failure
    return ""


def _transmit(rows: Sequence[JobQueueNotification], message: wording.Message) -> None:
    if rows[-1].destination.startswith(recipients.URL):
        types = {_APPRISE_TYPES.get(row.kind, "warning") for row in rows}
        _send_to_url(rows[-1], message, types.pop() if len(types) == 1 else "warning")
    else:
        _send_mail(rows[-1], message)


def _send_mail(row: JobQueueNotification, message: wording.Message, *attachments: Any) -> None:
    from django.core import mail

    # A mail program would decode what looks like an encoded word, and show other text than the user's.
    subject = message.subject.replace("=?", "= ?")
    headers = {"Auto-Submitted": "auto-generated"}
    email = mail.EmailMessage(
        subject, message.body, to=[row.recipient], attachments=attachments, headers=headers
    )
    # Django 6.1 replaces get_connection() with mailers.
    backend: Any = mail.mailers.default if hasattr(mail, "mailers") else mail.get_connection()
    if getattr(backend, "timeout", 0) is None:
        backend.timeout = MAIL_TIMEOUT_SECONDS
    try:
        # Whatever goes wrong up to the login is an outage: no message has been judged yet.
        backend.open()
        try:
            sent = backend.send_messages([email])
        except Exception as error:
            raise failures.of_mail(error) from None
    finally:
        # A mail that was accepted must not be sent again because closing the connection failed.
        with suppress(Exception):
            backend.close()
    if sent == 0:
        raise NotDelivered(_("The email backend did not send the message."), Suspect.CONTENT)


def _attachment_type(content_type: str) -> str:
    """Django re-encodes text and messages, which would change the file's bytes."""
    return "application/octet-stream" if content_type.startswith(("text/", "message/")) else content_type


def _send_to_url(row: JobQueueNotification, message: wording.Message, notify_type: str) -> None:
    url = recipients.url_of(row.destination, row.recipient)
    if url is None:
        raise NotDelivered(
            _("This URL is no longer in JOBQUEUE['ALERT_URLS'] or in its route."), permanent=True
        )
    try:
        import apprise
    except ImportError:
        raise NotDelivered(missing_extra("alerts")) from None
    # What Apprise or a service says about a failure may quote the URL, so none of it is kept.
    try:
        with _LOADING:
            services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
            is_valid = services.add(url)
        for service in services:
            if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
                service.overflow_mode = apprise.OverflowMode.TRUNCATE
        is_sent = is_valid and services.notify(
            message.body, message.subject, apprise.NotifyType(notify_type), apprise.NotifyFormat.TEXT
        )
    except Exception as error:
        raise NotDelivered(_("Apprise failed with %s.") % type(error).__name__) from None
    if not is_valid:
        raise NotDelivered(_("Apprise does not understand this URL."))
    if not is_sent:
        raise NotDelivered(_("The service could not be reached, or refused the message."), Suspect.CONTENT)
