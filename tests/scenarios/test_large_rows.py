"""Whatever reads many entries or runs needs no more memory when each of them holds a megabyte.

JOBQUEUE_TEST_LARGE_ROWS sets their number.
"""

import os
from contextlib import contextmanager
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import transaction
from django.db.models.signals import post_delete
from django.test import Client
from django.urls import reverse

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.db import portions
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from django_jobqueue.monitoring import retention
from tests.support.capped import capped
from tests.support.rows import ago, make_run
from tests.support.testapp.objects.basic import noop

ROWS = int(os.environ.get("JOBQUEUE_TEST_LARGE_ROWS", 50))
#: The emoji makes Python spend four bytes on each character, so the database has only a quarter to move.
LARGE = {"text": "x" * 300_000 + "😀"}
LIST = "admin:django_jobqueue_jobqueueentry_changelist"

pytestmark = pytest.mark.timeout(ROWS * 6)


@pytest.fixture
def keys(transactional_db, monkeypatch):
    monkeypatch.setattr(portions, "MOST_BYTES", portions.MOST_BYTES // 4)
    entries = enqueue_many(noop, [{"parameters": LARGE}] * ROWS)
    for entry in entries:
        make_run(entry, ago(days=100), result=LARGE)
    return [str(entry.pk) for entry in entries]


@pytest.fixture
def boss(make_user):
    client = Client()
    client.force_login(make_user("boss", is_staff=True, is_superuser=True))
    return client


def in_little_memory(**steps):
    """Each step's result, or else why it failed."""
    results = {}
    for name, step in steps.items():
        try:
            results[name] = capped(step, megabytes=45, cpu_seconds=ROWS // 2)
        except pytest.fail.Exception as failure:
            results[name] = str(failure)[-60:]
    return results


def test_lists_exports_and_bulk_actions(keys, boss, tmp_path):
    waiting = enqueue(noop, run_after=keys[:1000], description="Last of all")
    output = tmp_path / "output"

    def command(*arguments, holds):
        with output.open("w", encoding="utf-8") as file:
            call_command("jobqueue", *map(str, arguments), stdout=file, stderr=StringIO())
        with output.open(encoding="utf-8") as file:
            return sum(holds in line for line in file) == ROWS

    def card():
        page = boss.get(reverse("admin:django_jobqueue_jobqueueentry_change", args=[waiting.pk]))
        return b"It waits for these to succeed" in page.content

    def hold():
        boss.post(reverse(LIST), {"action": "set_on_hold", "_selected_action": keys[:900]})
        return JobQueueEntry.objects.filter(status="on_hold").count() == len(keys[:900])

    limit = ("--limit", ROWS + 1)
    try:
        results = in_little_memory(
            admin_list=lambda: b"Last of all" in boss.get(reverse(LIST)).content,
            card=card,
            entries=lambda: command("list", *limit, holds=waiting.object_caption),
            entries_as_json=lambda: command("list", *limit, "--json", holds='        "text": "x'),
            runs=lambda: command("logs", *limit, holds="Success"),
            runs_as_json=lambda: command("logs", *limit, "--json", holds="x" * 1000),
            runs_with_output=lambda: command("logs", *limit, "--output", holds="Success"),
            export=lambda: command("export", holds="x" * 1000),
            hold=hold,
        )
    finally:
        output.unlink(missing_ok=True)
    assert results == dict.fromkeys(results, True)


@contextmanager
def listening(model, field, seen):
    def note(instance, **kwargs):
        seen.append(getattr(instance, field) == LARGE)

    post_delete.connect(note, model)
    try:
        yield
    finally:
        post_delete.disconnect(note, model)


def test_deleting_with_and_without_a_receiver(keys, boss):
    def undone(step):
        def run():
            with transaction.atomic():
                result = step()
                transaction.set_rollback(True)
            return result

        return run

    def prune():
        JobQueueEntry.objects.update(status="finished", finished_at=ago(days=100))
        gone = retention.prune(seconds=None)
        return gone["entries"] == gone["log_entries"] == ROWS

    def delete_selected():
        boss.post(reverse(LIST), {"action": "delete_selected", "post": "yes", "_selected_action": keys[:900]})
        return JobQueueEntry.objects.count() == len(keys[900:])

    def heard(step, times):
        seen = []
        with listening(JobQueueEntry, "parameters", seen), listening(JobQueueLogEntry, "result", seen):
            return step() and seen == [True] * times

    results = in_little_memory(
        prune=undone(prune),
        delete_selected=undone(delete_selected),
        prune_heard=undone(lambda: heard(prune, 2 * ROWS)),
        delete_selected_heard=undone(lambda: heard(delete_selected, len(keys[:900]))),
    )
    assert results == dict.fromkeys(results, True)
