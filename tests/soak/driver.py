"""One soak from its first job to its evidence. Django is set up before this is imported."""

import time
from contextlib import suppress

import psutil
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection

from django_jobqueue.models import (
    JobQueueBatch,
    JobQueueCategory,
    JobQueueEntry,
    JobQueueLogEntry,
    JobQueueNotification,
)
from tests.soak import journal, witness, workload
from tests.soak.app.models import LedgerLine, Verdict
from tests.soak.chaos import Chaos
from tests.soak.checker import Evidence
from tests.soak.feeder import Feeder
from tests.soak.fleet import Fleet

PORTION = 20
#: Jobs that may wait. More would only hide a stuck one behind the others.
BACKLOG = 300
#: With no job ending for this long, the rest count as lost.
PATIENCE_SECONDS = 90
#: The runners stay this long after the last note, so that a late outcome or a stray run can show.
QUIET_SECONDS = 3


class Soak:
    def __init__(self, options, server, proxy, directory):
        self._options, self._server, self._proxy, self._directory = options, server, proxy, directory
        self._one_offs = workload.one_offs(options.jobs, options.seed)
        self._batches = {batch.name: batch for batch in workload.batches(options.jobs, options.seed)}
        self._unfed_batches = list(self._batches.values())
        members = [plan for batch in self._batches.values() for plan in batch.plans]
        self._plans = {plan.name: plan for plan in (*workload.RECURRING, *self._one_offs, *members)}
        self._to_end = len(self._one_offs) + len(members)
        #: By the member at whose start it is cancelled.
        self._to_cancel = {
            batch.members[1].name: batch for batch in self._batches.values() if batch.kind == "cancelled"
        }
        self._journal, self._feeder = journal.Reader(), Feeder()
        self._fed, self._ended = 0, set()
        self._progress_at = self._noted_at = self._reported_at = time.monotonic()

    def run(self):
        journal.note("soak", seed=self._options.seed)
        call_command("migrate", run_syncdb=True, verbosity=0)
        witness.install()
        for code, limit in workload.CATEGORY_LIMITS.items():
            JobQueueCategory.objects.create(code=code, max_concurrency=limit)
        JobQueueCategory.objects.create(code="AHEAD", claim_ahead=16)
        for code, limit in workload.PARTITION_LIMITS.items():
            rate_limit = f"{workload.STARTS_PER_SECOND}/s" if code == "RATED" else ""
            JobQueueCategory.objects.create(code=code, max_per_partition=limit, rate_limit=rate_limit)
        User.objects.create(pk=workload.OWNER, username="owner")
        connection.close()
        self._feeder.start()
        self._feeder.enqueue(workload.RECURRING)
        options, fleet = self._options, Fleet(self._directory, self._proxy.database())
        try:
            self._fleet = fleet
            self._chaos = Chaos(
                options.seed, fleet, self._server, self._proxy, options.pause, options.cut_off_only
            )
            self._until(lambda: any(note["event"] == "start" for note in self._journal.notes), feed=False)
            self._until(self._little_is_left, strike=True)
            self._until(lambda: self._chaos.is_calm and self._all_is_recorded())
            # Runners that a late fault started must be up before they can answer SIGTERM.
            self._until(lambda: all(runner.processes()["worker"] for runner in fleet.runners))
            fleet.shut_down()
            return self._evidence()
        finally:
            self._feeder.end()
            fleet.kill()

    def _until(self, condition, feed=True, strike=False):
        while not condition() and time.monotonic() - self._progress_at < PATIENCE_SECONDS:
            self._read()
            self._fleet.tend()
            self._chaos.thaw_if_due()
            if feed:
                self._feed()
            if strike:
                self._chaos.strike_if_due()
            time.sleep(0.05)

    def _read(self):
        witness.copy_to_journal()
        now = time.monotonic()
        for note in self._journal.catch_up():
            self._noted_at = now
            has_failed = note["event"] == "batch stopped" and note["status"] == "failed"
            if has_failed and (batch := self._batches[note["job"]]).kind == "restarted":
                self._feeder.restart_batch(batch)
            if (plan := self._plans.get(note.get("job"))) is None:
                continue
            if note["event"] == "start":
                self._chaos.follow(note, plan.cut_off)
                if plan.cancel == "started":
                    self._feeder.cancel(plan)
                if batch := self._to_cancel.pop(plan.name, None):
                    self._feeder.cancel_batch(batch)
            is_ending = note["event"] == "verdict" and note["verdict"] != "failure" and not plan.recurring
            if (is_ending or note["event"] == "cancelled") and plan.name not in self._ended:
                self._ended.add(plan.name)
                self._progress_at = now
        if now - self._reported_at > 30:
            self._reported_at = now
            print(f"{len(self._ended)} jobs ended, {self._chaos.counts.total()} faults", flush=True)

    def _feed(self):
        ended = len(self._ended) * len(self._one_offs) / self._to_end
        # Held back so that even a short soak has work for every kind of fault to hit.
        allowed = min(len(self._one_offs) * self._chaos.first_round_done, ended + BACKLOG)
        while self._fed < min(allowed, len(self._one_offs)):
            self._feeder.enqueue(self._one_offs[self._fed : self._fed + PORTION])
            self._fed += PORTION
            while (
                len(self._batches) - len(self._unfed_batches) < self._fed // workload.JOBS_PER_BATCH
                and self._unfed_batches
            ):
                self._feeder.enqueue_batch(self._unfed_batches.pop(0))

    def _little_is_left(self):
        return self._chaos.first_round_done == 1 and self._to_end - len(self._ended) <= PORTION

    def _all_is_recorded(self):
        """Only decides when to stop looking. Whether all is well is for the checker to say."""
        if len(self._ended) < self._to_end or JobQueueBatch.objects.filter(completed_at=None).exists():
            return False
        for entry in JobQueueEntry.objects.filter(recurring=True).exclude(status="on_hold"):
            if entry.succeeded_at or entry.failed_finally:
                entry.set_on_hold()
        unsettled = JobQueueEntry.objects.filter(status__in=["ready", "in_process"])
        return time.monotonic() - self._noted_at > QUIET_SECONDS and not unsettled.exists()

    def _evidence(self):
        psutil.wait_procs(self._fleet.survivors(), timeout=10)
        left = []
        for process in self._fleet.survivors():
            with suppress(psutil.Error):
                left.append(f"{process.pid} of {process.environ()['SOAK_RUNNER']} ({process.status()})")
        connection.close()
        witness.copy_to_journal()
        self._journal.catch_up()
        open_rows = JobQueueLogEntry.objects.filter(status="in_process")
        alerts = JobQueueNotification.objects.filter(kind="final_failure", entry__batch__isnull=False)
        return Evidence(
            plans=list(self._plans.values()),
            notes=self._journal.notes,
            committed_tokens=set(Verdict.objects.values_list("token", flat=True)),
            ledger=list(LedgerLine.objects.values_list("job", "number")),
            entries=list(JobQueueEntry.objects.values_list("description", "status")),
            open_log_rows=list(open_rows.values_list("description", flat=True)),
            processes_left=left,
            batches=list(self._batches.values()),
            batch_alerts=list(alerts.values_list("entry__batch__description", flat=True)),
            batch_summaries=JobQueueNotification.objects.filter(kind="batch").count(),
            log_rows=list(
                JobQueueLogEntry.objects.exclude(ended_at=None)
                .order_by("pk")
                .values_list("description", "started_at", "ended_at")
            ),
        )
