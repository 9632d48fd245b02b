from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import clock, db
from ..scheduling import Schedule
from .choices import Status
from .columns import SparseIndex, SparseUnique, when_set
from .entry_fields import WEEKDAY_FIELDS, WhatItWaitsFor, WhatRuns, WhenItFails, WhenItRuns, WhereItStands
from .log_entry import JobQueueLogEntry
from .tracking import Tracked


class JobQueueEntry(WhatRuns, WhenItRuns, WhatItWaitsFor, WhenItFails, WhereItStands, Tracked):
    """What runs, when, as whom, and what happens on failure.

    In every action `user` is the actor: checked for permission, and recorded in `events`.
    """

    run_after = models.ManyToManyField(
        "self", verbose_name=_("Run After"), symmetrical=False, blank=True, related_name="dependents"
    )

    #: The fields that the constructor was given; the object's `defaults` fill in the others.
    _given: frozenset[str] = frozenset()
    #: The columns of the row that could not be read.
    _damaged: tuple[str, ...] = ()

    class Meta:
        verbose_name = _("Job Queue Entry")
        verbose_name_plural = _("Job Queue Entries")
        permissions = [("operate_jobqueueentry", "Can operate Job Queue Entry")]
        indexes = [
            SparseIndex(
                name="jobqueue_entry_lanes",
                fields=["status", "priority", "category", "earliest_start", "id"],
                where=Q(status="ready"),
            ),
            SparseIndex(
                name="jobqueue_entry_resting",
                fields=["status", "recurring", "earliest_start"],
                where=Q(status__in=["error", "on_hold_inactive", "on_hold"]),
            ),
            SparseIndex(
                name="jobqueue_entry_expiring",
                fields=["status", "expiration"],
                where=Q(expiration__isnull=False),
            ),
            SparseIndex(
                name="jobqueue_entry_in_line",
                fields=["concurrency_key", "status", "scheduled_for"],
                where=~Q(concurrency_key=""),
            ),
            SparseIndex(
                name="jobqueue_entry_recurring", fields=["recurring", "status"], where=Q(recurring=True)
            ),
            when_set("finished_at", "jobqueue_entry_finished"),
            SparseIndex(
                name="jobqueue_entry_user",
                fields=["user", "owner_name"],
                where=Q(user__isnull=False) | Q(owner_name__gt=""),
            ),
            when_set("category", "jobqueue_entry_category", "finished_at"),
            when_set("calendar", "jobqueue_entry_calendar"),
        ]
        constraints = [
            SparseUnique(fields=["held_key"], name="jobqueue_entry_held_key"),
            SparseUnique(fields=["key"], name="jobqueue_entry_key"),
            models.CheckConstraint(name="jobqueue_entry_status", condition=Q(status__in=Status.values)),
            models.CheckConstraint(name="jobqueue_entry_priority", condition=Q(priority__range=(-100, 100))),
            models.CheckConstraint(
                name="jobqueue_entry_waits_for_a_time",
                condition=Q(earliest_start__isnull=False) | ~Q(status__in=["ready", "on_hold_inactive"]),
            ),
            models.CheckConstraint(
                name="jobqueue_entry_expired_is_finished", condition=Q(expired=False) | Q(status="finished")
            ),
            models.CheckConstraint(
                name="jobqueue_entry_hold_during_run",
                condition=Q(hold_requested=False) | Q(status="in_process"),
            ),
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(kwargs.get("email_to"), list | tuple):
            kwargs["email_to"] = ", ".join(map(str, kwargs["email_to"]))
        for name in ("category", "calendar"):
            if isinstance(kwargs.get(name), str):
                kwargs[f"{name}_id"] = kwargs.pop(name) or None
        super().__init__(*args, **kwargs)
        if kwargs:
            self._given = frozenset(kwargs)

    def __str__(self) -> str:
        return self.description or f"{self.object_type} {self.object_id}"

    def save(
        self,
        *,
        user: Any = None,
        expect: Mapping[str, Any] | None = None,
        update_fields: Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        """Validate and write the fields changed since this instance was loaded.

        `expect` maps fields to the values that the editor last saw; another value is an `EditConflict`.
        """
        from ..lifecycle import edit

        edit.save(self, actor=user, expect=expect or {}, only=update_fields)

    def clean(self) -> None:
        from ..lifecycle import edit

        edit.check(self)

    @property
    def object_number(self) -> int:
        text = str(self.object_id)
        return int(text) if text.isascii() and text.isdigit() else 0

    @property
    def record(self) -> Any:
        """The Record to Process; `None` if there is none, or if it no longer exists."""
        if not self.record_type:
            return None
        try:
            return apps.get_model(self.record_type)._base_manager.filter(pk=self.record_id).first()
        except (LookupError, ValueError, OverflowError, ValidationError):
            return None

    @record.setter
    def record(self, record: models.Model | None) -> None:
        if record is not None and (not isinstance(record, models.Model) or record.pk is None):
            raise ValidationError({"record_id": gettext("The record must be a saved model instance.")})
        self.record_type = "" if record is None else record._meta.label_lower
        self.record_id = "" if record is None else str(record.pk)

    @property
    def owner_is_gone(self) -> bool:
        return self.user_id is None and bool(self.owner_name)

    @property
    def is_running(self) -> bool:
        return db.rows(JobQueueLogEntry).filter(open_for=self.pk).exists()

    @property
    def last_run(self) -> JobQueueLogEntry | None:
        return db.rows(JobQueueLogEntry).filter(entry=self.pk).order_by("-pk").first()

    def is_final_failure(self) -> bool:
        """True for exactly one committed save per exhausted cycle."""
        return (
            self.status == Status.ERROR
            and self._before_save is not None
            and self._before_save["status"] != Status.ERROR
            and self.attempts >= self.max_attempts
        )

    def _schedule(self) -> Schedule:
        calendar = self.calendar
        return Schedule(
            recurring=self.recurring,
            time_zone=self.time_zone or settings.TIME_ZONE,
            days=frozenset(day for day, name in enumerate(WEEKDAY_FIELDS) if getattr(self, name)),
            minutes_between_runs=self.minutes_between_runs,
            starting_time=self.starting_time,
            ending_time=self.ending_time,
            next_run_date_formula=self.next_run_date_formula,
            cron=self.cron,
            rerun_delay=self.rerun_delay,
            earliest_start=clock.aware(self.not_before),
            expiration=clock.aware(self.expiration),
            is_closed=calendar._closed_test() if calendar else None,
            on_closed_day=self.on_closed_day,  # type: ignore[arg-type]
        )

    def upcoming_runs(self, count: int, after: datetime | None = None) -> list[datetime]:
        """When the entry would run if it were set to Ready at `after`, each run taking no time."""
        from ..lifecycle import outlook

        return outlook.upcoming_runs(self, count, clock.aware(after) or clock.now())

    def schedule_in_words(self) -> str:
        """Names the `run_after` entries if they are prefetched; a list needs no query per row."""
        from ..lifecycle import outlook

        return outlook.schedule_in_words(self)

    def why_not_starting(self) -> str:
        """What keeps the entry from starting now; blank if nothing does, or if it is running."""
        from ..lifecycle import explain

        return explain.why_not_starting(self)

    def set_status_to_ready(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.set_status_to_ready(self, user)

    def set_on_hold(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.set_on_hold(self, user)

    def restart(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.restart(self, user)

    def run_now(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.run_now(self, user)

    def stop(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.stop(self, user)

    def wake(self, user: Any = None) -> None:
        from ..lifecycle import actions

        actions.wake(self, user)

    def run_once(
        self, user: Any = None, *, on_progress: Callable[[JobQueueLogEntry], None] | None = None
    ) -> JobQueueLogEntry:
        """Run now, while the caller waits. `on_progress` gets the open log row whenever it changes."""
        from ..runtime.run_once.foreground import run_once

        return run_once(self, user, on_progress)
