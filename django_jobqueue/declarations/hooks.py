"""The system check of declarations, and their receivers for `migrate` and for deletions."""

import sys
from typing import Any

from django.core import checks
from django.db import connections, router
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import pre_delete

from .. import db
from ..conf import setting
from ..lifecycle import status
from ..lifecycle.model_receivers import receiver_with_proxies
from ..models import JobQueueEntry, JobQueueState, Status
from . import declared, reading, syncing


@checks.register("django_jobqueue")
def check_declarations(**kwargs: object) -> list[checks.CheckMessage]:
    return [
        checks.Error(f"schedule({key!r}) is wrong: {text}", id="django_jobqueue.E020")
        for key, text in reading.read_all().mistakes.items()
    ]


def after_migrate(*, using: str, verbosity: int = 1, **kwargs: Any) -> None:
    """Also called after `flush`, and for every test database."""
    if using != db.alias() or not router.allow_migrate_model(using, JobQueueEntry):
        return
    if JobQueueEntry._meta.db_table not in connections[using].introspection.table_names():
        return
    keyed = db.rows(JobQueueEntry).filter(key__isnull=False)
    if not (declared or setting("ENVIRONMENT") or keyed.exists()) or not _is_fully_migrated(using):
        return
    JobQueueState.remember_environment()
    stdout = kwargs.get("stdout") or sys.stdout
    # These do not fail `migrate`: the schema is done, and a test database may lack an owner for good.
    for change in syncing.sync():
        if change.error or verbosity >= 1:
            (sys.stderr if change.error else stdout).write(f"Job queue: {syncing.describe(change)}\n")
    if mismatch := JobQueueState.current().environment_mismatch():
        sys.stderr.write(f"Job queue: {mismatch}\n")


def _is_fully_migrated(alias: str) -> bool:
    executor = MigrationExecutor(connections[alias])
    return not executor.migration_plan(executor.loader.graph.leaf_nodes("django_jobqueue"))


@receiver_with_proxies(pre_delete, JobQueueEntry)
def remember_spent_key(instance: JobQueueEntry, **kwargs: object) -> None:
    if instance.key is None:
        return
    # The instance may be older than the run.
    keys = JobQueueState.lock().spent_keys
    entry = status.lock_if_present(instance.pk)
    if (
        entry
        and not entry.recurring
        and (entry.status == Status.FINISHED or entry.attempts or entry.last_run)
    ):
        db.rows(JobQueueState).update(spent_keys=sorted({*keys, instance.key}))
