"""No list, health check or idle pruning reads a large table. The database counts the work; nothing is timed.

JOBQUEUE_TEST_ROWS sets the size of the tables.
"""

import os
from functools import partial

import pytest
from django.db import connection
from django.test import Client
from rest_framework.test import APIClient

from django_jobqueue.admin import paging
from django_jobqueue.admin.overview import page as overview
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry, JobQueueState
from django_jobqueue.monitoring import counts, retention
from django_jobqueue.notifications import late_runs
from tests.support.row_counts import rows_read
from tests.support.rows import ago, make_entry, make_run

ROWS = int(os.environ.get("JOBQUEUE_TEST_ROWS", 8000))


def multiply(row, **columns):
    """Copies of the row. `columns` are SQL, in which `n` numbers the copies."""
    meta, quote = row._meta, connection.ops.quote_name
    names = [f.column for f in meta.concrete_fields if f.column in columns or not f.primary_key]
    thousand = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    thousand = f"SELECT a.d + 10 * b.d + 100 * c.d AS k FROM ({thousand}) a, ({thousand}) b, ({thousand}) c"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""INSERT INTO {meta.db_table} ({", ".join(map(quote, names))})
            SELECT {", ".join(columns.get(name, quote(name)) for name in names)} FROM {meta.db_table}, (
                SELECT x.k + 1000 * y.k AS n FROM ({thousand}) x, ({thousand}) y WHERE y.k < {ROWS // 1000}
            ) numbers WHERE id = %s""",
            [meta.pk.get_db_prep_value(row.pk, connection)],
        )
        if connection.vendor == "mysql":
            cursor.execute(f"ANALYZE TABLE {meta.db_table}")
        elif connection.vendor == "postgresql":
            # Of all tables: plans would otherwise depend on the statistics and dead rows of earlier tests.
            cursor.execute("VACUUM ANALYZE")


@pytest.mark.timeout(1800)
def test_the_work_does_not_grow_with_the_tables(transactional_db, make_user, monkeypatch):
    monkeypatch.setattr(counts, "MOST", 50)
    monkeypatch.setattr(counts, "_MOST_SEARCHED", 20)
    ann, bob = make_user("ann"), make_user("bob")
    make_user("retired", is_active=False)
    JobQueueCategory.objects.create(code="HELD", on_hold=True)
    JobQueueCategory.objects.create(code="BRIEF", keep_days=1)
    JobQueueCategory.objects.create(code="OPEN")
    quiet = make_entry(user=bob, category="BRIEF")
    make_run(quiet, cause="timeout")
    busy = make_entry(user=ann, status="ready", category="HELD", earliest_start=ago(days=2))
    # Ready since after its Earliest Start, so monitoring looks behind each lane's first entry.
    JobQueueEntry.objects.filter(pk=busy.pk).update(last_ready_state=ago(days=1))
    earlier = {
        "sqlite": "datetime(started_at, -n || ' seconds')",
        "postgresql": "started_at - n * interval '1 second'",
        "mysql": "started_at - INTERVAL n SECOND",
    }
    multiply(make_run(busy, ago(days=2)), started_at=earlier[connection.vendor])
    new_id = {
        "sqlite": "printf('%%032x', n)",
        "postgresql": "lpad(to_hex(n), 32, '0')::uuid",
        "mysql": "lpad(hex(n), 32, '0')",
    }
    # A third each: held, due without a category, and due in a category.
    lane = "CASE n %% 3 WHEN 0 THEN 'HELD' WHEN 1 THEN 'OPEN' END"
    multiply(
        busy,
        id=new_id[connection.vendor],
        category_id=lane,
        record_type="'auth.user'",
        record_id="n + 1000000",
    )
    assert JobQueueLogEntry.objects.count() == JobQueueEntry.objects.count() == ROWS + 2

    client, work = APIClient(), {}
    everyone = [
        *("logs/?", f"logs/?entry={busy.pk}", f"logs/?entry={quiet.pk}", "entries/?"),
        *(f"entries/{busy.pk}/?", f"entries/{quiet.pk}/?"),
    ]
    viewers = [
        *(f"logs/?status={status}" for status in ("success", "error", "in_process")),
        *("logs/?cause=timeout", "logs/?category=BRIEF", "logs/?category=HELD", "logs/?ordering=started_at"),
        *(f"logs/?entry={busy.pk}&status=error", f"logs/?user={bob.pk}"),
        *(f"entries/?status={status}" for status in ("error", "in_process", "finished")),
        *(
            "entries/?failed_for_good=true",
            "entries/?owner_is_gone=true",
            "health/?min_dispatchers=0&max_overdue=999999",
            "metrics/?",
        ),
    ]
    for user, paths in (
        (make_user("root", is_superuser=True), everyone + viewers),
        (ann, everyone[:2]),
        (bob, everyone[:1]),
    ):
        client.force_authenticate(user)
        for path in paths:
            with rows_read(work, f"{user} {path}"):
                response = client.get(f"/api/jobqueue/{path}&page_size=5")
                assert response.status_code == 200
                if b'"next": "' in response.content:
                    client.get(response.json()["next"])
    # The overview reads up to these limits, which are near the size of this test's tables.
    monkeypatch.setattr(overview, "capped_counts", partial(paging.capped_counts, cap=50))
    console = Client()
    console.force_login(make_user("boss", is_staff=True, is_superuser=True))
    log = "jobqueuelogentry/?from=2020-01-01"
    for path in (
        "jobqueueentry/overview/",
        f"{log}&to=2020-01-02",
        f"{log}&status=failed",
        f"{log}&failure=x",
    ):
        with rows_read(work, path):
            assert console.get(f"/admin/django_jobqueue/{path}").status_code == 200
    with rows_read(work, "prune"):
        assert not any(retention.prune().values())
    with rows_read(work, "for_record"):
        assert JobQueueEntry.objects.for_record(type(ann)(pk=1000005)).order_by("-created_at", "-id")[:11]
    with rows_read(work, "stranded"):
        assert late_runs._stranded() == []
    for code in (None, "OPEN"):
        with rows_read(work, f"late in {code}"):
            assert late_runs._late_starts(JobQueueState.current(), code)[0]
    with rows_read(work, "scan"):
        assert not JobQueueLogEntry.objects.filter(host="nowhere").exists()
    print(work)
    assert [name for name, rows in work.items() if rows > ROWS / 4] == ["scan"]
