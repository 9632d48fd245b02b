"""What the console says after a button of an entry or a batch was pressed."""

from collections.abc import Mapping

from django.contrib import messages
from django.http import HttpRequest
from django.utils.translation import gettext as _

from .base import ConsoleAdmin, reason

#: Messages are kept in a cookie or the session, and a reason may name its entry.
_MOST_REASONS = 10


def say_refused(model_admin: ConsoleAdmin, request: HttpRequest, action: object, error: Exception) -> None:
    text = _("%(action)s was refused: %(reason)s") % {"action": action, "reason": reason(error)}
    model_admin.message_user(request, text, messages.ERROR)


def say_sent_twice(model_admin: ConsoleAdmin, request: HttpRequest, action: object) -> None:
    model_admin.message_user(request, _("%s was sent twice, and counts once.") % action, messages.INFO)


def commonest(counts: Mapping[str, int]) -> tuple[list[str], int]:
    """The reasons that get a message each, and the sum of the others' counts."""
    reasons = sorted(counts, key=lambda why: -counts[why])
    return reasons[:_MOST_REASONS], sum(counts[why] for why in reasons[_MOST_REASONS:])
