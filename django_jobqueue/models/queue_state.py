from __future__ import annotations

from django.db import models
from django.utils.translation import gettext as _

from ..conf import setting
from . import database


class JobQueueState(models.Model):
    """What holds for the whole queue. One row at most; none means the defaults."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    paused = models.BooleanField(default=False)
    #: The `ENVIRONMENT` that this database belongs to.
    environment = models.CharField(max_length=100, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [models.CheckConstraint(name="jobqueue_state_single", condition=models.Q(id=1))]

    def __str__(self) -> str:
        return "paused" if self.paused else "running"

    @classmethod
    def current(cls) -> JobQueueState:
        return database.rows(cls).first() or cls()

    @classmethod
    def change(cls, **values: bool | str) -> None:
        with database.write_transaction():
            database.rows(cls).get_or_create(id=1)
            database.rows(cls).update(**values)
            database.wake_dispatchers()

    @classmethod
    def remember_environment(cls) -> None:
        """A database that has no name yet takes this project's."""
        if setting("ENVIRONMENT") and not cls.current().environment:
            cls.change(environment=setting("ENVIRONMENT"))

    def environment_mismatch(self) -> str:
        """Why nothing may run or be delivered here; blank if all is well."""
        here = setting("ENVIRONMENT") or ""
        if self.environment in ("", here):
            return ""
        return _(
            "This database belongs to the environment “%(stored)s”, but JOBQUEUE['ENVIRONMENT'] is "
            "“%(here)s”. Nothing runs until `manage.py jobqueue adopt`."
        ) % {"stored": self.environment, "here": here}
