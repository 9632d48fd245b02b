"""Who may act on an entry, and whose rights a run has."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from .. import db, registry
from ..conf import Actor
from ..models import JobQueueEntry

VIEW = "django_jobqueue.view_jobqueueentry"
ADD = "django_jobqueue.add_jobqueueentry"
CHANGE = "django_jobqueue.change_jobqueueentry"
OPERATE = "django_jobqueue.operate_jobqueueentry"


def is_superuser(user: Any) -> bool:
    return bool(user.is_active and getattr(user, "is_superuser", False))


def has(user: Actor, permission: str) -> bool:
    return user is not None and hasattr(user, "has_perm") and bool(user.has_perm(permission))


def require(actor: Actor, permission: str) -> None:
    """No actor means that code is acting, and code needs no permission."""
    if actor is not None and not has(actor, permission):
        raise PermissionDenied(
            _("%(user)s lacks the permission %(permission)s.") % {"user": actor, "permission": permission}
        )


def fresh_user(user_id: Any) -> Any:
    """A new instance, because Django caches permissions on the old one."""
    return None if user_id is None else db.rows(get_user_model()).filter(pk=user_id).first()


def why_user_may_not_run(user: Any, remembered_name: str, obj: registry.RegisteredObject | None) -> str:
    if user is None:
        return str(_("The owner “%s” no longer exists.") % remembered_name) if remembered_name else ""
    name = user.get_username()
    if not user.is_active:
        return _("The user “%s” is inactive.") % str(name)
    if missing := [needed for needed in (obj.permissions if obj else ()) if not has(user, needed)]:
        values = {"user": name, "permission": ", ".join(missing)}
        return _("%(user)s lacks the permission %(permission)s.") % values
    return ""


def require_owner_may_run(entry: JobQueueEntry) -> None:
    obj = registry.find(entry.object_type, entry.object_id)
    if reason := why_user_may_not_run(fresh_user(entry.user_id), entry.owner_name, obj):
        raise PermissionDenied(reason)


def make_owner(entry: JobQueueEntry, user_id: Any, *, named_owner: bool) -> None:
    if named_owner and entry.user_id != user_id:
        raise PermissionDenied(_("Only a superuser can name another owner, or the system."))
    entry.user_id = user_id
