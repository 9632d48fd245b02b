"""What keeps an entry from running whatever its status, in a few words and as a sentence."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _

from .. import clock, registry
from ..conf import Actor
from ..models import JobQueueEntry
from . import permissions, planning

ShowTime = Callable[[datetime], str]


class Obstacle(NamedTuple):
    brief: str
    sentence: str


def of(entry: JobQueueEntry, owner: Actor, show_time: ShowTime) -> list[Obstacle]:
    """The caller reads `owner`, so that a list can read all of its owners at once."""
    found = (
        held_category(entry),
        passed_expiration(entry, show_time),
        unfit_owner(entry, owner),
        _unknown_object(entry),
    )
    return list(filter(None, found))


def held_category(entry: JobQueueEntry) -> Obstacle | None:
    if entry.category and entry.category.on_hold:
        return Obstacle(_("category on hold"), _("Its category %s is on hold.") % entry.category)
    return None


def passed_expiration(entry: JobQueueEntry, show_time: ShowTime) -> Obstacle | None:
    if entry.expiration and planning.is_past_expiration(entry, clock.now()):
        sentence = _("Its expiration, %s, has passed.") % show_time(clock.aware(entry.expiration))
        return Obstacle(_("past its expiration"), sentence)
    return None


def unfit_owner(entry: JobQueueEntry, owner: Actor) -> Obstacle | None:
    obj = registry.find(entry.object_type, entry.object_id)
    if not (sentence := permissions.why_user_may_not_run(owner, entry.owner_name, obj)):
        return None
    if owner is None:
        return Obstacle(_("owner deleted"), sentence)
    return Obstacle(_("owner lacks a permission") if owner.is_active else _("owner inactive"), sentence)


def _unknown_object(entry: JobQueueEntry) -> Obstacle | None:
    if registry.find(entry.object_type, entry.object_id):
        return None
    return Obstacle(_("object not registered"), registry.not_registered(entry.object_type, entry.object_id))
