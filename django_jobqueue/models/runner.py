from __future__ import annotations

from collections.abc import Collection
from uuid import UUID, uuid4

from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock, db, processes
from .base import QueueModel

HEARTBEAT_SECONDS = 5
SILENT_AFTER_SECONDS = 4 * HEARTBEAT_SECONDS


def is_served(category: str | None, only: Collection[str], excluded: Collection[str]) -> bool:
    """What `--category` and `--exclude-category` mean."""
    return category not in excluded and (not only or category in only)


class JobQueueRunner(QueueModel):
    """One `run_jobqueue`. The row outlives it for a while, to tell which objects were known lately."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    host = models.CharField(_("Host"), max_length=255)
    process = models.CharField(_("Process"), max_length=64)
    workers = models.PositiveSmallIntegerField(_("Workers"))
    categories = models.JSONField(_("Categories"), default=list, blank=True)
    excluded_categories = models.JSONField(_("Excluded Categories"), default=list, blank=True)
    #: Object IDs by type.
    known_objects = models.JSONField(default=dict, blank=True)
    started_at = models.DateTimeField(_("Started"), default=clock.stored_now)
    stopped_at = models.DateTimeField(_("Stopped"), null=True, blank=True)
    #: By the database's clock, in seconds since 1970.
    heartbeat = models.FloatField()
    #: Messages by the codes of `trouble`. They count until that time, by the database's clock.
    troubles = models.JSONField(null=True, blank=True)
    troubles_until = models.FloatField(null=True, blank=True)

    silent_seconds: float

    class Meta:
        verbose_name = _("Job Queue Runner")
        verbose_name_plural = _("Job Queue Runners")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.host}:{self.process.partition(':')[0]}"

    @classmethod
    def recent(cls) -> list[JobQueueRunner]:
        """All dispatchers on record, each with its `silent_seconds`."""
        silence = db.DatabaseClock() - models.F("heartbeat")
        return list(db.rows(cls).annotate(silent_seconds=silence).order_by("started_at"))  # type: ignore[no-redef]

    @classmethod
    def live(cls) -> list[JobQueueRunner]:
        return [runner for runner in cls.recent() if runner.is_alive()]

    @classmethod
    def note_troubles(cls, runner_id: UUID | None, troubles: dict[str, str], seconds: float) -> None:
        row = db.rows(cls).filter(pk=runner_id)  # type: ignore[misc]
        row.update(troubles=troubles, troubles_until=db.DatabaseClock() + float(seconds))

    def is_alive(self) -> bool:
        if self.stopped_at:
            return False
        # Negative once the database's clock was set back.
        if abs(self.silent_seconds) < SILENT_AFTER_SECONDS:
            return True
        # On SQLite a job's long transaction keeps heartbeats from being written.
        return db.backend().has_one_writer and bool(processes.lives(self.host, self.process))

    @property
    def present_troubles(self) -> dict[str, str]:
        now = self.heartbeat + self.silent_seconds
        return self.troubles if self.troubles and now < (self.troubles_until or 0) else {}

    def knows(self, object_type: str, object_id: str) -> bool:
        return object_id in self.known_objects.get(object_type, ())

    def serves(self, category: str | None) -> bool:
        return is_served(category, self.categories, self.excluded_categories)
