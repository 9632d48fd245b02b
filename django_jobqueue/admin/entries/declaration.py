"""How an entry differs from its declaration, and what Reset to Declaration will do and has done."""

from __future__ import annotations

import json
from contextlib import suppress
from hashlib import sha256
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext as _

from ... import db, limits
from ...db import transactions
from ...declarations import set_up
from ...exceptions import REFUSALS
from ...lifecycle import prerequisites, status
from ...models import JobQueueEntry, tracking
from ..base import ConsoleAdmin, reason
from ..fields import in_words
from .preview import preview_of

_DIGEST = "_differences"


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
    if _starts_at_once(entry, after):
        starts = _("After a reset this job starts now, unless something holds it back.")
        note, warning = f"{note} {starts}".strip(), f"{warning} {starts}".strip()
    return context | {"may_reset": True, "note": note, "question": warning, "digest": _digest(entry, warning)}


def _starts_at_once(entry: JobQueueEntry, after: JobQueueEntry) -> bool:
    changes = set_up.differences(entry)
    if "earliest_start" in changes:
        tracking.mark_changed(after, "earliest_start")
    needed = None
    if "run_after" in changes:
        declared = db.rows(JobQueueEntry).filter(key__in=changes["run_after"][0])
        needed = list(declared.defer(*limits.BULKY_ENTRY_FIELDS))
    return preview_of(after, needed).starts_on_save


def _digest(entry: JobQueueEntry, warning: str) -> str:
    """Of what a reset undoes, and what the page warned of."""
    shown = json.dumps([set_up.differences(entry), warning], sort_keys=True, default=str)
    return sha256(shown.encode()).hexdigest()


def _is_as_shown(model_admin: ConsoleAdmin, request: HttpRequest, entry: JobQueueEntry) -> bool:
    """A script's request has no digest. With nothing to reset, nothing can be undone."""
    if _DIGEST not in request.POST:
        return True
    digest = (panel(model_admin, request, entry) or {}).get("digest")
    return digest in (None, request.POST[_DIGEST])


def _declared_owner(entry: JobQueueEntry) -> str:
    return str((set_up.last_applied(entry) or {}).get("user", ""))


def reset(model_admin: ConsoleAdmin, request: HttpRequest, entry: JobQueueEntry) -> None:
    """Resets the entry, and says what came of it."""
    owner = entry.user_id
    try:
        with transactions.write():
            prerequisites.take_turn_to_link()
            if not _is_as_shown(model_admin, request, status.lock(entry.pk)):
                text = _(
                    "Nothing was reset: the entry has changed since your page showed it. "
                    "Look at how it differs now, and reset it again if you still want to."
                )
                model_admin.message_user(request, text, messages.WARNING)
                return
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
