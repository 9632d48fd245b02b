"""The application's side of a measure. Runs in its own process, and prints its result as JSON."""

import json
import os
import random
import resource
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from statistics import median
from typing import Any

import django
from django.conf import settings
from django.db import connection, transaction
from django.urls import reverse
from django.utils import timezone

from .queues import OURS, OX

NOOP = ("codeunit", "noop")


def _submit() -> Callable[[], object]:
    from .app.tasks import submit

    return submit


def _rate(count: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def fill(count: int) -> None:
    if settings.QUEUE == OURS:
        many(count)
    elif settings.QUEUE == OX:
        from django_ox.bulk import enqueue_many

        from .app.tasks import noop

        enqueue_many(noop, [((), {})] * count)
    else:
        with transaction.atomic():
            one_by_one(count)
    if connection.vendor == "postgresql" and count < 100_000:
        connection.cursor().execute("ANALYZE")


def one_by_one(count: int) -> float:
    submit = _submit()
    submit()
    return _rate(count - 1, lambda: [submit() for _ in range(count - 1)])


def many(count: int) -> float:
    from django_jobqueue import enqueue_many

    connection.ensure_connection()
    return _rate(count, lambda: enqueue_many(NOOP, [{"parameter_string": str(n)} for n in range(count)]))


def trickle(count: int) -> list[float]:
    """When each call to enqueue began. The pauses let the queue fall idle."""
    submit, pauses, began = _submit(), random.Random(1), []
    for _ in range(count):
        began.append(time.monotonic())
        submit()
        time.sleep(pauses.uniform(0.03, 0.07))
    return began


def _fill_with(count: int, fields: Callable[[int], dict[str, Any]], obj: tuple[str, str] = NOOP) -> None:
    from django_jobqueue import enqueue_many

    enqueue_many(obj, map(fields, range(count)))
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")


def _in_category(count: int, entry_fields: dict[str, Any], **fields: Any) -> None:
    from django_jobqueue.models import JobQueueCategory

    JobQueueCategory.objects.create(code="SOME", **fields)
    _fill_with(count, lambda n: {"category": "SOME", **entry_fields})


def limited(count: int) -> None:
    _in_category(count, {}, max_concurrency=2)


def ahead(count: int) -> None:
    _in_category(count, {"max_attempts": 3}, claim_ahead=16)


def _batch_of(count: int) -> Any:
    from django_jobqueue import enqueue_batch

    from .app.jobs import noop

    return enqueue_batch(noop.using(parameter_string=str(n)).prepare() for n in range(count))


def batch(count: int) -> dict[str, float]:
    """Makes one. Returns its members per second, and the megabytes by which that made the process grow."""
    _batch_of(0).delete()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rate = _rate(count, lambda: _batch_of(count))
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")
    return {"rate": rate, "growth": growth}


def cancel_batch(count: int) -> dict[str, float]:
    """The seconds until no member can start, and until all are cancelled."""
    from django_jobqueue.lifecycle import batch_actions
    from django_jobqueue.models import JobQueueBatch

    made = JobQueueBatch.objects.get()
    decided = count / _rate(count, lambda: batch_actions.cancel(made, None, seconds=0))
    rest = count / _rate(count, lambda: batch_actions.cancel_marked(made.pk, _commit))
    assert made.status == "cancelled"
    return {"decided": decided, "done": decided + rest}


def _commit(step: Callable[[], None], what: str) -> None:
    from django_jobqueue.lifecycle import receivers

    receivers.commit(step)


def partitioned(count: int) -> None:
    partitions = int(os.environ["BENCH_PARTITIONS"])
    _fill_with(count, lambda n: {"partition": f"tenant {n * partitions // count}"})


def rate_limited(count: int) -> None:
    _in_category(count, {}, rate_limit=os.environ["BENCH_RATE"])


def keyed(count: int) -> None:
    _fill_with(count, lambda n: {"concurrency_key": str(n % 100)})


def owned(count: int) -> None:
    from django.contrib.auth.models import User

    owner = User.objects.create(username="owner")
    _fill_with(count, lambda n: {"user": owner})


def recurring(count: int) -> None:
    fields = {"recurring": True, "minutes_between_runs": 60, "earliest_start": timezone.now()}
    _fill_with(count, lambda n: fields)


def tasks(count: int) -> None:
    _fill_with(
        count, lambda n: {"parameters": {"args": [], "kwargs": {}}}, ("task", "benchmarks.app.tasks.noop")
    )


def failing(count: int) -> None:
    _fill_with(count, lambda n: {}, ("codeunit", "fail"))


def fresh(count: int) -> None:
    _fill_with(count, lambda n: {}, ("codeunit", "fresh"))


def block(count: int) -> None:
    """Due entries that cannot start: half wait for one that is On Hold, half for a retry with their key."""
    from django_jobqueue import enqueue
    from django_jobqueue.models import JobQueueEntry

    held = JobQueueEntry.objects.create(object_id="noop")
    retry = enqueue(NOOP, concurrency_key="key", max_attempts=2)
    later = timezone.now() + timedelta(days=2)
    JobQueueEntry.objects.filter(pk=retry.pk).update(attempts=1, earliest_start=later)
    _fill_with(count, lambda n: {"run_after": [held]} if n < count / 2 else {"concurrency_key": "key"})


def until_noted(count: int) -> float:
    """The seconds from the first note of a blocked entry to the last."""
    from django_jobqueue.models import JobQueueEntry

    noted = JobQueueEntry.objects.filter(status="ready", blocked_by__isnull=False)
    first = None
    while (so_far := noted.count()) < count:
        first = first or (time.monotonic() if so_far else None)
        time.sleep(0.1)
    return time.monotonic() - first if first else 0


def clone(row: Any, count: int, **columns: str) -> None:
    fields = [f.column for f in row._meta.concrete_fields if f is not row._meta.auto_field]
    names = ", ".join(f'"{name}"' for name in fields)
    values = ", ".join(columns.get(name, f'"{name}"') for name in fields)
    table = row._meta.db_table
    connection.cursor().execute(
        f"INSERT INTO {table} ({names}) SELECT {values} FROM {table}, generate_series(1, %s) n WHERE id = %s",
        [count, row.pk],
    )


def crowd(count: int) -> None:
    """So many waiting entries, a third each future, held and in a full category; and as many log rows."""
    from django_jobqueue import enqueue
    from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry

    now = timezone.now()
    JobQueueCategory.objects.create(code="FULL", max_concurrency=1)
    held = JobQueueEntry.objects.create(object_id="noop", description="Held")
    future = enqueue(NOOP, earliest_start=now + timedelta(days=30), priority=1)
    queued, running = (enqueue(NOOP, category="FULL", priority=2) for _ in range(2))
    JobQueueEntry.objects.filter(pk=running.pk).update(status="in_process")
    shared = {"object_type": "codeunit", "object_id": "noop", "description": "Noop"}
    JobQueueLogEntry.objects.create(
        entry=running, open_for=running.pk, lease_until=1e12, category_code="FULL", **shared
    )
    for number, entry in enumerate((held, future, queued)):
        new_id = f"lpad(to_hex({number}::bigint * {count} + n), 32, '0')::uuid"
        clone(entry, count // 3 + 1, id=new_id, earliest_start="earliest_start - n * interval '1 ms'")
    log = JobQueueLogEntry.objects.create(entry=held, status="success", ended_at=now, due_at=now, **shared)
    # Three a second, so that every window of the overview is crowded; one in a hundred failed.
    ago, failed = f"now() - ({count} - n) * interval '300 ms'", "mod(n, 100) = 0"
    clone(
        log,
        count,
        **dict.fromkeys(("started_at", "ended_at", "due_at"), ago),
        status=f"CASE WHEN {failed} THEN 'error' ELSE 'success' END",
        cause=f"CASE WHEN {failed} THEN 'exception' ELSE '' END",
    )
    connection.cursor().execute("VACUUM ANALYZE")
    connection.cursor().execute("CHECKPOINT")


def _in_user_lists(pages: dict[str, str | Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median time of each page or call, as a multiple of the admin's user list."""
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.test import Client

    call_command("migrate", verbosity=0)
    browser = Client()
    browser.force_login(User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0])

    def seconds(page: str | Callable[[], object]) -> float:
        started = time.perf_counter()
        if callable(page):
            page()
        else:
            assert browser.get(page).status_code == 200, page
        return time.perf_counter() - started

    users = median(seconds(reverse("admin:auth_user_changelist")) for _ in range(rounds))
    return {name: median(seconds(page) for _ in range(rounds)) / users for name, page in pages.items()}


def admin(name: str, *arguments: object) -> str:
    return reverse(f"admin:django_jobqueue_jobqueue{name}", args=arguments)


def batch_pages(rounds: int) -> dict[str, float]:
    """With half of the members done, and one in a hundred failed."""
    from django_jobqueue.models import JobQueueBatch

    made = JobQueueBatch.objects.get()
    keys = list(made.entries.order_by("pk").values_list("pk", flat=True))
    done = made.entries.filter(pk__lt=keys[len(keys) // 2])
    done.update(status="finished", finished_at=timezone.now())
    for account in range(5):
        failed = made.entries.filter(pk__in=keys[account * 100 :: 500])
        failed.update(status="error", finished_at=None, error_message=f"Account {account} is blocked.")
    connection.cursor().execute("ANALYZE")
    return _in_user_lists({"Its page": admin("batch_change", made.pk), "`counts()`": made.counts}, rounds)


def pages(rounds: int) -> dict[str, float]:
    from django_jobqueue.models import JobQueueEntry

    entry = JobQueueEntry.objects.filter(log_entries__status="success", description="Held")[0]
    last_run = entry.last_run
    assert last_run
    urls = {
        "entry list": admin("entry_changelist"),
        "card": admin("entry_change", entry.pk),
        "delete confirmation": admin("entry_delete", entry.pk),
        "overview": admin("entry_overview"),
        "log list": admin("logentry_changelist"),
        "one entry's log": f"{admin('logentry_changelist')}?entry={entry.pk}",
        "one run": admin("logentry_change", last_run.pk),
        "categories": admin("category_changelist"),
        "logs/": "/api/logs/",
        "logs/ of one entry": f"/api/logs/?entry={entry.pk}",
    }
    return _in_user_lists(dict(urls), rounds)


if __name__ == "__main__":
    django.setup()
    print(json.dumps(globals()[sys.argv[1]](int(sys.argv[2]))))
