"""The example's billing batch, on two dispatchers: through kills, a race at its end, and a cancel."""

import fcntl
import os
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from xml.etree import ElementTree

import psutil
import pytest
from django.db import connection, connections
from django.utils.html import strip_tags

from django_jobqueue.models import JobQueueBatch, JobQueueEntry, JobQueueLogEntry, JobQueueNotification
from example_project.closing import billing
from example_project.closing.models import Bill, Company, Subscriber
from tests.admin.pages import url
from tests.support import evidence
from tests.support.commands import is_dead
from tests.support.faults import SHORT_LEASE, wait_until_drained
from tests.support.sizes import size
from tests.support.testapp.objects import month_end as staged
from tests.support.waiting import wait_for

SEED = int(os.environ.get("JOBQUEUE_TEST_SEED", 1))

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def accountant(transactional_db, make_user):
    return make_user("accountant", is_staff=True, is_superuser=True)


def subscribe(count, failing=0):
    """Of those that fail, a third are blocked, and the others have no mandate."""
    company = Company.objects.create(code="N", name="North")
    bad = random.Random(SEED).sample(range(count), failing)
    blocked, without_mandate = bad[: failing // 3], bad[failing // 3 :]
    Subscriber.objects.bulk_create(
        Subscriber(f"S{n:05}", company.pk, 49, has_mandate=n not in without_mandate, blocked=n in blocked)
        for n in range(count)
    )


def middleware(function):
    return {"MIDDLEWARE": [f"{function.__module__}.{function.__name__}"]}


def callbacks(batch):
    enqueued = JobQueueEntry.objects.filter(batch=batch).exclude(batch_callback=None)
    return Counter(enqueued.values_list("batch_callback", flat=True))


def summaries():
    entries = JobQueueEntry.objects.filter(batch_callback="on_complete").order_by("created_at")
    return [entry.get_result(1) for entry in entries]


def notifications(user):
    return Counter(JobQueueNotification.objects.filter(user=user).values_list("kind", flat=True))


def wait_until_stopped(batch):
    wait_for(lambda: batch.status != "running" or time.sleep(0.1), 200, "the batch to stop")
    wait_until_drained()


def wait_for_members(count):
    wait_for(lambda: len(evidence.notes("member")) >= count or time.sleep(0.03), 200, f"{count} members")


def held_member(gate):
    """The process and the run of a member that waits at the gate, and so cannot end before it is killed."""
    for note in evidence.notes("held"):
        with suppress(psutil.NoSuchProcess):
            if note["gate"] == gate and not is_dead(job := psutil.Process(note["pid"])):
                return job, note["run"]
    return None


def kill(victim, job, dispatchers, start):
    if victim == "job":
        job.kill()
    elif victim == "worker":
        job.parents()[1].kill()
    else:
        (its_own,) = [each for each in dispatchers if job in each.processes()]
        its_own.kill()
        dispatchers[dispatchers.index(its_own)] = start()
    wait_for(lambda: is_dead(job), 90, f"the job to end with its {victim}")


def progress_bar(client, batch):
    """The members that have ended, all members, and the widths in percent by colour."""
    page = client.get(url("change", batch.pk, model="batch")).text
    bar = ElementTree.fromstring(re.search(r'<svg class="jq-batch-bar".*?</svg>', page)[0])
    widths = {part.get("class"): float(part.get("width").rstrip("%")) for part in bar}
    return int(bar.get("aria-valuenow")), int(bar.get("aria-valuemax")), widths


def ended(batch):
    return batch.entries.filter(status__in=["finished", "error"]).count()


def full_bar(count, failed):
    widths = {"jq-good": 100 * (count - failed) / count, "jq-bad": 100 * failed / count}
    return count, count, pytest.approx(widths | {"jq-idle": 0, "jq-warn": 0}, abs=0.1)


def test_one_alert_one_summary_and_a_restart_through_kills(accountant, runner, client):
    count, failing = size(90, full=2000), size(9, full=30)
    subscribe(count, failing)
    client.force_login(accountant)
    chance, victims = random.Random(SEED), ["job", "worker", "dispatcher"] * size(1, full=5)
    chance.shuffle(victims)
    gates = [str(number) for number in sorted(chance.sample(range(1, count), len(victims)))]

    def start():
        options = SHORT_LEASE | middleware(staged.hold_members)
        return runner(
            jobqueue=options, env={staged.KILL_AT_CALLBACKS: "1", staged.HOLD_FROM: " ".join(gates)}
        )

    dispatchers = [start(), start()]
    batch = billing.bill_month("2026-12", accountant)
    killed, progress = [], []
    for gate, victim in zip(gates, victims, strict=True):
        job, run = wait_for(partial(held_member, gate), 200, f"a member from number {gate} on")
        kill(victim, job, dispatchers, start)
        killed.append(run)
        if victim == "job":
            # Or the next kill might take its worker before that has recorded the crash.
            wait_for(JobQueueLogEntry.objects.filter(pk=run, open_for=None).exists, 90, "the crash's record")
        before, (done, total, _widths), after = ended(batch), progress_bar(client, batch), ended(batch)
        assert before <= done <= after < total == count
        progress.append(done)
        evidence.open_gate(gate)
    wait_until_stopped(batch)

    causes = [JobQueueLogEntry.objects.get(pk=run).cause for run in killed]
    assert causes == ["crash" if victim == "job" else "lost" for victim in victims]
    assert progress == sorted(progress)
    assert progress_bar(client, batch) == full_bar(count, failing)
    assert (batch.status, callbacks(batch)) == ("failed", {"on_complete": 1})
    assert notifications(accountant) == {"final_failure": 1, "batch": 1}
    page = strip_tags(client.get(url("change", batch.pk, model="batch")).text)
    errors = Counter(batch.entries.filter(status="error").values_list("error_message", flat=True))
    assert [page.count(error) for error in errors] == [1, 1]
    assert errors == {
        "The account is blocked.": failing // 3,
        "There is no direct debit mandate.": failing - failing // 3,
    }
    assert (Bill.objects.count(), Bill.objects.filter(released=True).count()) == (count - failing, 0)

    Subscriber.objects.update(blocked=False, has_mandate=True)
    assert client.post(url("restart_failed", batch.pk, model="batch")).status_code == 302
    wait_until_stopped(batch)

    assert (batch.status, callbacks(batch)) == ("succeeded", {"on_complete": 2, "on_success": 1})
    assert notifications(accountant) == {"final_failure": 1, "batch": 2}
    assert summaries() == [
        f"{count - failing} of {count} billed, {failing} failed, 0 cancelled.",
        f"{count} of {count} billed, 0 failed, 0 cancelled.",
    ]
    assert Bill.objects.filter(released=True).count() == count
    assert progress_bar(client, batch) == full_bar(count, 0)
    assert [note["moment"] for note in evidence.notes("died")] == ["before", "after"] * 2
    print(Counter(JobQueueLogEntry.objects.values_list("cause", flat=True)))


def test_last_members_that_end_at_the_same_instant_call_back_once(accountant, runner, tmp_path):
    subscribe(4)
    (lock_file := tmp_path / "lock").touch()
    for _ in range(2):
        runner(jobqueue=middleware(staged.end_together), env={staged.LOCK_FILE: str(lock_file)})
    expected = {}
    for number in range(size(4, full=40)):
        fails = bool(number % 2)
        Subscriber.objects.filter(number__lt="S00002").update(blocked=fails)
        with lock_file.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            batch = billing.bill_month(f"{2000 + number}-12", accountant)
            arrivals = 4 * (number + 1)
            wait_for(lambda: len(evidence.notes("at the end")) == arrivals, 90, "four members")  # noqa: B023
        wait_until_stopped(batch)
        expected[batch] = {"on_complete": 1} if fails else {"on_complete": 1, "on_success": 1}
    assert {batch: callbacks(batch) for batch in expected} == expected
    assert notifications(accountant) == {"final_failure": len(expected) // 2, "batch": len(expected)}


def test_nothing_starts_after_a_cancel_has_committed(accountant, runner):
    count = size(300, full=2000)
    subscribe(count)
    for _ in range(2):
        runner("--workers", 4, jobqueue=middleware(staged.note_members))
    batch = billing.bill_month("2025-12", accountant)
    wait_for_members(8)
    assert batch.counts()["running"] == 8
    evidence.open_gate()
    wait_for_members(size(16, full=200))
    runs = JobQueueLogEntry.objects.filter(entry__in=batch.entries)
    looks = []

    def look():
        """The claims that have committed, and after that, whether the cancel has."""
        claims = set(runs.values_list("pk", flat=True))
        return claims, JobQueueBatch.objects.filter(cancelled_at__isnull=False).exists()

    with ThreadPoolExecutor(1) as outside:

        def look_after_each_statement(execute, *arguments):
            result = execute(*arguments)
            if not (looks and looks[-1][1]):
                looks.append(outside.submit(look).result())
            return result

        with connection.execute_wrapper(look_after_each_statement):
            batch.cancel(accountant)
        outside.submit(connections.close_all).result()
    wait_until_stopped(batch)

    # Another connection saw every claim that there ever was, at a time when the cancel had not committed.
    claimed = [claims for claims, is_cancelled in looks if not is_cancelled][-1]
    assert set(runs.values_list("pk", flat=True)) == claimed
    assert len(evidence.notes("member")) == len(claimed)
    counts, billed = batch.counts(), Bill.objects.count()
    print(f"{len(looks[0][0])} claims at the click, {len(claimed)} at the commit and at the end; {counts}")
    assert (counts["succeeded"], counts["cancelled"]) == (billed, count - billed) and billed < count
    assert (batch.status, callbacks(batch)) == ("cancelled", {"on_complete": 1})
    assert not Bill.objects.filter(released=True).exists()
