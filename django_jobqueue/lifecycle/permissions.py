"""Who may act on an entry, and whose rights a run has."""

from functools import cache
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db import connections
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


def name_of(user: Any) -> str:
    """As a row remembers it. Never blank, which would read as the system."""
    return str(user.get_username() or user.pk)[:255]


def is_run_for_owner(entry: JobQueueEntry, user_id: Any) -> bool:
    """Not if someone's Run Once lends their own rights to another user's entry. The system's is anyone's."""
    return user_id == entry.user_id or (entry.user_id is None and not entry.owner_is_gone)


def fresh_user(user_id: Any) -> Any:
    """A new instance, because Django caches permissions on the old one."""
    return None if user_id is None else db.rows(get_user_model()).filter(pk=user_id).first()


def user_of_run(user_id: Any) -> Any:
    """`fresh_user` for a key that was read from a row. Compiling the query would be half of its cost."""
    model = get_user_model()
    connection = db.connection()
    if not (sql := _select_by_key(model, connection.alias)):
        return fresh_user(user_id)
    key = model._meta.pk.get_db_prep_value(user_id, connection)
    return next(iter(model._base_manager.raw(sql, [key], using=connection.alias)), None)


@cache
def _select_by_key(model: Any, alias: str) -> str:
    """Blank if a base manager of the project's, or a parent's table, has a say in the query."""
    if not model._base_manager.auto_created or model._meta.parents:
        return ""
    sql, parameters = model._base_manager.order_by().query.get_compiler(alias).as_sql()
    return (
        "" if parameters else f"{sql} WHERE {connections[alias].ops.quote_name(model._meta.pk.column)} = %s"
    )


def django_decides(user: Actor) -> bool:
    """Whether the user's permissions are checked by Django's own code alone."""
    paths = [getattr(getattr(user, "has_perm", None), "__module__", ""), *settings.AUTHENTICATION_BACKENDS]
    return all(str(path).startswith("django.contrib.auth.") for path in paths)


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


def make_owner(entry: JobQueueEntry, actor: Any, *, named_owner: bool) -> None:
    """For whoever has said what the entry runs."""
    if named_owner and entry.user_id != actor.pk:
        raise PermissionDenied(_("Only a superuser can name another owner, or the system."))
    obj = registry.find(entry.object_type, entry.object_id)
    if obj and obj.runs_any_code and not is_superuser(actor):
        values = {"user": actor, "permission": "is_superuser"}
        raise PermissionDenied(_("%(user)s lacks the permission %(permission)s.") % values)
    entry.user_id = actor.pk
