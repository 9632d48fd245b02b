"""Handing one message to a mail server or to Apprise. Both are imported only here, and only when needed."""

import threading
from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import missing_extra
from ..models import JobQueueNotification, JobQueueReport
from . import recipients, wording

Kind = JobQueueNotification.Kind

MAIL_TIMEOUT_SECONDS = 20.0
#: Encoded, this stays below the 25 MB that the large mail providers accept.
LARGEST_ATTACHMENT = 15 * 2**20
_SMTP_PERMANENT = 500
_SMTP_TOO_LARGE = 552

_APPRISE_TYPES: dict[str, str] = {
    Kind.FINAL_FAILURE: "failure",
    Kind.RECOVERED: "success",
    Kind.SUCCESS: "success",
}
#: Apprise loads its plugins on first use, and a second thread would find only some of them.
_LOADING = threading.Lock()


class NotDelivered(Exception):
    """Its message is fit to store and show."""


class Undeliverable(NotDelivered):
    """No outage: the recipient or the attachment does not exist."""


def send(rows: Sequence[JobQueueNotification]) -> None:
    last = rows[-1]
    message = wording.digest(rows) if len(rows) > 1 else wording.Message(last.subject, last.body)
    if last.destination.startswith(recipients.URL):
        types = {_APPRISE_TYPES.get(row.kind, "warning") for row in rows}
        _send_to_url(last, message, types.pop() if len(types) == 1 else "warning")
    else:
        _send_mail(last, message)


def _send_mail(row: JobQueueNotification, message: wording.Message) -> None:
    if row.kind != Kind.REPORT:
        _hand_to_backend(row, message)
    elif row.report is None or row.report.size > LARGEST_ATTACHMENT or not _send_attached(row, row.report):
        _hand_to_backend(row, wording.report_not_attached(row))


def _send_attached(row: JobQueueNotification, report: JobQueueReport) -> bool:
    """False if the mail server finds it too large, as Postfix does by default from about 7 MB."""
    try:
        with report.file.open("rb") as file:
            attachment = (report.file_name, file.read(), _attachment_type(report.content_type))
    except FileNotFoundError:
        raise Undeliverable(_("The report's file is no longer in the storage.")) from None
    try:
        _hand_to_backend(row, wording.Message(row.subject, row.body), attachment)
    except OSError as error:
        if getattr(error, "smtp_code", None) == _SMTP_TOO_LARGE:
            return False
        raise
    return True


def _hand_to_backend(row: JobQueueNotification, message: wording.Message, *attachments: Any) -> None:
    from smtplib import SMTPRecipientsRefused

    from django.core import mail

    email = mail.EmailMessage(
        *message, to=[row.recipient], attachments=attachments, headers={"Auto-Submitted": "auto-generated"}
    )
    # Django 6.1 replaces get_connection() with mailers.
    backend: Any = mail.mailers.default if hasattr(mail, "mailers") else mail.get_connection()
    if getattr(backend, "timeout", 0) is None:
        backend.timeout = MAIL_TIMEOUT_SECONDS
    try:
        sent = backend.send_messages([email])
    except SMTPRecipientsRefused as error:
        if all(code >= _SMTP_PERMANENT for code, _reply in error.recipients.values()):
            raise Undeliverable(f"{type(error).__name__}: {error}") from None
        raise
    if sent == 0:
        raise NotDelivered(_("The email backend did not send the message."))


def _attachment_type(content_type: str) -> str:
    """Django re-encodes text and messages, which would change the file's bytes."""
    return "application/octet-stream" if content_type.startswith(("text/", "message/")) else content_type


def _send_to_url(row: JobQueueNotification, message: wording.Message, notify_type: str) -> None:
    url = recipients.url_of(row.destination, row.recipient)
    if url is None:
        raise Undeliverable(_("This URL is no longer in JOBQUEUE['ALERT_URLS']."))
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
        raise NotDelivered(_("The service could not be reached, or refused the message."))
