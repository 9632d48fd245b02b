"""The fields that code may give a new entry, for type checkers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict
from uuid import UUID

if TYPE_CHECKING:
    from django.db.models import Model
    from django_stubs_ext import StrOrPromise

    from .models import JobQueueCalendar, JobQueueCategory, JobQueueEntry


class DeclaredFields(TypedDict, total=False):
    """Those of `schedule()`."""

    description: StrOrPromise
    parameter_string: str
    parameters: Mapping[str, Any] | None
    record: Model | None
    record_type: str
    record_id: str | int | UUID
    # The user model is the project's, and `request.user` is typed as perhaps anonymous.
    user: Any
    user_id: Any
    notify_on_success: bool
    report_output_type: str
    email_to: str | Iterable[str]

    earliest_start: datetime | str | None
    expiration: datetime | str | None
    recurring: bool
    minutes_between_runs: int
    run_on_monday: bool
    run_on_tuesday: bool
    run_on_wednesday: bool
    run_on_thursday: bool
    run_on_friday: bool
    run_on_saturday: bool
    run_on_sunday: bool
    starting_time: time | str | None
    ending_time: time | str | None
    next_run_date_formula: str
    cron: str
    time_zone: str
    inactivity_timeout_minutes: int
    missed_runs: str
    start_within: timedelta | str | None
    calendar: JobQueueCalendar | str | None
    calendar_id: str | None
    on_closed_day: str

    category: JobQueueCategory | str | None
    category_id: str | None
    priority: int
    partition: str | int | UUID
    concurrency_key: str
    unique_key: str
    unique_until: Literal["end", "start"]
    unique_for: timedelta | str | int
    run_after: JobQueueEntry | UUID | str | Iterable[JobQueueEntry | UUID | str] | None

    rerun_delay: int | timedelta
    max_attempts: int
    retry_backoff: bool
    stop_on_final_failure: bool
    job_timeout: timedelta | str
    expected_duration: timedelta | str | None


class EntryFields(DeclaredFields, total=False):
    """Those of `enqueue()` and `.using()`."""

    delay: timedelta | float | None
    on_duplicate: Literal["keep", "replace"]
