from __future__ import annotations

from django.db import models
from django.utils.translation import gettext as _

from .. import clock, db
from ..conf import setting
from ..db import transactions
from .base import QueueModel


def own_environment() -> str:
    """This project's `ENVIRONMENT`, as the row stores it."""
    return setting("ENVIRONMENT") or ""


class JobQueueState(QueueModel):
    """What holds for the whole queue. One row at most; none means the defaults."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    paused = models.BooleanField(default=False)
    #: When the last pause ended. Lateness counts from here.
    resumed_at = models.DateTimeField(null=True, blank=True)
    #: The `ENVIRONMENT` that this database belongs to.
    environment = models.CharField(max_length=100, blank=True)
    #: The keys of declared one-offs that ran and were then deleted, so that `sync` does not make them anew.
    spent_keys = models.JSONField(default=list, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(name="jobqueue_state_single", condition=models.Q(id=1))]

    def __str__(self) -> str:
        return "paused" if self.paused else "running"

    @classmethod
    def current(cls) -> JobQueueState:
        return db.rows(cls).first() or cls()

    @classmethod
    def lock(cls) -> JobQueueState:
        """The row, locked until the caller's transaction ends."""
        if state := db.locked_rows(cls).first():
            return state
        db.backend().insert_if_missing(db.rows(cls), cls(), harmless_field="resumed_at")
        return db.locked_rows(cls).get()

    @classmethod
    def change(cls, **values: bool | str) -> bool:
        """Says whether anything was different before."""
        with transactions.write():
            state = cls.lock()
            changes: dict[str, object] = {name: v for name, v in values.items() if getattr(state, name) != v}
            if changes.get("paused") is False:
                changes["resumed_at"] = clock.stored_now()
            if changes:
                db.rows(cls).update(**changes)
                db.wake_dispatchers()
        return bool(changes)

    @classmethod
    def remember_environment(cls) -> None:
        """A database that has no name yet takes this project's."""
        if setting("ENVIRONMENT") and not cls.current().environment:
            with transactions.write():
                if not cls.lock().environment:
                    cls.change(environment=setting("ENVIRONMENT"))

    def environment_mismatch(self) -> str:
        """Why nothing may run or be delivered here; blank if all is well."""
        here = own_environment()
        if self.environment in ("", here):
            return ""
        return _(
            "This database belongs to the environment “%(stored)s”, but JOBQUEUE['ENVIRONMENT'] is "
            "“%(here)s”. Nothing runs until `manage.py jobqueue adopt`."
        ) % {"stored": self.environment, "here": here}
