"""The migration from release 1, on large tables, while another connection writes to the entries."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import django
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from .client import clone
from .queues import OURS
from .report import Row
from .rig import empty_rig

APP = "django_jobqueue"


def migration() -> Iterator[Row]:
    count = int(os.environ.get("BENCH_ROWS", 1_000_000))
    with empty_rig(OURS, "postgresql") as on:
        seconds = on.client("migrate_beside_writes", count, module=__name__)
    yield Row(f"Migrating {count:,} entries and as many log entries from 0.1.0, s", {OURS: seconds["all"]})
    yield Row("The longest that a write to the entries took meanwhile, ms", {OURS: seconds["write"] * 1000})


def _fill(count: int) -> Any:
    """All Ready, and a tenth each with a key and a record, so that the new indexes have rows to sort."""
    executor = MigrationExecutor(connection)
    apps = executor.migrate([*executor.loader.graph.leaf_nodes("auth"), (APP, "0001_initial")]).apps
    now = timezone.now()
    shared = {"object_type": "codeunit", "object_id": "noop"}
    entries = apps.get_model(APP, "JobQueueEntry").objects
    entry = entries.create(status="ready", earliest_start=now, scheduled_for=now, **shared)
    clone(
        entry,
        count - 1,
        id="lpad(to_hex(n), 32, '0')::uuid",
        earliest_start="earliest_start + n * interval '1 s'",
        concurrency_key="CASE WHEN mod(n, 10) = 0 THEN n::text ELSE '' END",
        record_type="CASE WHEN mod(n, 10) = 1 THEN 'auth.user' ELSE '' END",
        record_id="CASE WHEN mod(n, 10) = 1 THEN n::text ELSE '' END",
    )
    logs = apps.get_model(APP, "JobQueueLogEntry").objects
    clone(logs.create(entry=entry, status="success", ended_at=now, **shared), count - 1)
    connection.cursor().execute("VACUUM ANALYZE")
    connection.cursor().execute("CHECKPOINT")
    return entries.filter(pk=entry.pk)


def _migrate() -> float:
    started = time.perf_counter()
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes(APP))
    connection.close()
    return time.perf_counter() - started


def migrate_beside_writes(count: int) -> dict[str, float]:
    entry = _fill(count)
    writes = []
    with ThreadPoolExecutor(1) as pool:
        migrating = pool.submit(_migrate)
        while not migrating.done():
            started = time.perf_counter()
            assert entry.update(earliest_start=timezone.now()) == 1
            writes.append(time.perf_counter() - started)
            time.sleep(0.005)
    return {"all": migrating.result(), "write": max(writes)}


if __name__ == "__main__":
    django.setup()
    print(json.dumps(globals()[sys.argv[1]](int(sys.argv[2]))))
