"""How an entry differs from its declaration, and what Reset to Declaration will do and has done."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...declarations import set_up
from ...exceptions import REFUSALS
from ...models import JobQueueEntry
from ..base import ConsoleAdmin, reason
from ..fields import in_words


def differences(entry: JobQueueEntry) -> list[tuple[Any, str, str]]:
    """Each field's caption, declared value and present value."""
    rows = []
    with suppress(ValidationError):
        for name, values in set_up.differences(entry).items():
            field: Any = JobQueueEntry._meta.get_field(name)
            declared, actual = (
                _("The system") if name == "user" and not value else in_words(field, value)
                for value in values
            )
            rows.append((field.verbose_name, declared, actual))
    return rows


def panel(model_admin: ConsoleAdmin, request: HttpRequest, entry: JobQueueEntry) -> dict[str, Any] | None:
    if not entry.key:
        return None
    rows = differences(entry)
    context = {"is_declared": set_up.is_declared(entry), "differences": rows}
    if not (rows and model_admin.has_change_permission(request, entry)):
        return context
    try:
        after = set_up.as_reset(entry, request.user)
    except REFUSALS as error:
        return context | {"note": _("You cannot reset it: %s") % reason(error)}
    if after is None:
        return context | {"note": _("Only a superuser can reset the owner.")}
    warning = ""
    if after.user_id != entry.user_id and after.owner_name != _declared_owner(entry):
        warning = _("A reset changes what this entry runs, so it will run as you from then on.")
    keeps_owner = after.user_id == entry.user_id and entry.owner_name != _declared_owner(entry)
    note = _("Only a superuser can reset the owner.") if keeps_owner else warning
    return context | {"may_reset": True, "note": note, "question": warning}


def _declared_owner(entry: JobQueueEntry) -> str:
    return str((set_up.last_applied(entry) or {}).get("user", ""))


def reset(model_admin: ConsoleAdmin, request: HttpRequest, entry: JobQueueEntry) -> None:
    """Resets the entry, and says what came of it."""
    owner = entry.user_id
    try:
        set_up.reset(entry, request.user)
    except REFUSALS as error:
        model_admin.message_user(request, reason(error), messages.ERROR)
        return
    if not set_up.differences(entry):
        model_admin.message_user(request, _("“%s” matches its declaration again.") % entry, messages.SUCCESS)
        return
    values = {"entry": entry, "owner": entry.owner_label or _("The system")}
    if entry.user_id != owner:
        text = _("“%(entry)s” was reset. That changed what it runs, so it now runs as you.")
    else:
        text = _("“%(entry)s” was reset, except for its owner (%(owner)s).")
    model_admin.message_user(
        request, f"{text % values} {_('Only a superuser can reset the owner.')}", messages.WARNING
    )
