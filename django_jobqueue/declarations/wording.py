"""What `migrate` and `jobqueue sync` say about a change."""

from django.utils.translation import gettext as _

from .syncing import Change


def describe(change: Change, *, done: bool = True) -> str:
    sentences = {
        "create": (_("Would create “%s”."), _("Created “%s”.")),
        "update": (_("Would update “%s”."), _("Updated “%s”.")),
        "remove": (_("Would retire “%s”: no code declares it."), _("Retired “%s”: no code declares it.")),
        "restore": (_("“%s” is declared again."),) * 2,
        "fail": (_("Cannot apply “%s”."), _("Could not apply “%s”.")),
    }
    parts = [sentences[change.action][done] % change.key, change.error]
    if change.fields:
        parts.append(_("Changed: %s.") % ", ".join(change.fields))
    if change.kept:
        parts.append(_("Kept as edited: %s.") % ", ".join(change.kept))
    return " ".join(filter(None, parts))
