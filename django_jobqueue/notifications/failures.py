"""Why a message did not go out, and whether another try or another message could do better."""

import re
from enum import Enum, auto

from django.utils.translation import gettext as _

_PERMANENT = 500
_TOO_LARGE = 552
#: The server wants a login or TLS first. Until the settings are mended that is an outage.
_NOT_LOGGED_IN = (530, 534, 535, 538)
_ENHANCED_CODE = re.compile(r"\b5\.\d{1,3}\.\d{1,3}\b")
_ABOUT_SIZE = re.compile(r"\b5\.(?:3\.4|2\.3)\b|too (?:big|large)|\bsize\s|\ssize\b", re.IGNORECASE)


class Suspect(Enum):
    """What in the message may be the reason."""

    NOTHING = auto()
    SIZE = auto()
    CONTENT = auto()


class NotDelivered(Exception):
    """Its text is fit to store and show. Unless it is `permanent`, the message is never given up."""

    def __init__(self, text: str, suspect: Suspect = Suspect.NOTHING, *, permanent: bool = False) -> None:
        super().__init__(text)
        self.suspect = suspect
        self.permanent = permanent


class ContentRefused(NotDelivered):
    """The recipient takes other messages, but not this one."""


def of_exception(
    error: Exception, suspect: Suspect = Suspect.NOTHING, *, permanent: bool = False
) -> NotDelivered:
    return NotDelivered(f"{type(error).__name__}: {error}", suspect, permanent=permanent)


def of_mail(error: Exception) -> NotDelivered:
    """For an error of an email backend whose connection is open."""
    from smtplib import SMTPDataError, SMTPRecipientsRefused, SMTPResponseException, SMTPSenderRefused

    if isinstance(error, SMTPRecipientsRefused) and error.recipients:
        return _of_reply(*min(error.recipients.values()), Suspect.NOTHING)
    if isinstance(error, SMTPSenderRefused):
        return _of_reply(error.smtp_code, error.smtp_error, Suspect.NOTHING)
    if isinstance(error, SMTPDataError):
        return _of_reply(error.smtp_code, error.smtp_error, Suspect.CONTENT)
    if isinstance(error, SMTPResponseException):
        return of_exception(error)  # The greeting, which smtplib may put off until the first message.
    if isinstance(error, ValueError) and not isinstance(error, OSError):
        # Django refuses an address or a header.
        return of_exception(error, Suspect.CONTENT, permanent=True)
    # Some servers hang up on a message that they do not want.
    return of_exception(error, Suspect.CONTENT)


def _of_reply(code: int, reply: bytes | str, suspect: Suspect) -> NotDelivered:
    words = " ".join((reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)).split())
    answer = f"{code} {words}"
    if code in _NOT_LOGGED_IN:
        return NotDelivered(_("The mail server answered: %s") % answer)
    if code < _PERMANENT:
        return NotDelivered(_("The mail server answered: %s") % answer, suspect)
    # With an enhanced code of its own, a 552 may also mean a full mailbox or a blocked file.
    if _ABOUT_SIZE.search(words) or (code == _TOO_LARGE and not _ENHANCED_CODE.search(words)):
        suspect = Suspect.SIZE
    return NotDelivered(_("The mail server refused it: %s") % answer, suspect, permanent=True)
