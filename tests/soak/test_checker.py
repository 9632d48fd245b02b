"""Each of the checker's rules can fail, and what is promised to be allowed passes."""

import pytest

from tests.soak import journal, workload
from tests.soak.checker import LARGE_SIZE, NORMAL_SIZE, Checker, Evidence
from tests.soak.workload import CLOCK_STEP, RECEIVERS, SNOOZE_MESSAGE, BatchPlan, Plan


class Story:
    """Builds evidence by hand. Entries and ledger lines follow from the committed verdicts.

    Each runner is named after its kind of receiver.
    """

    def __init__(self, *plans, faults=1):
        self.evidence = Evidence(plans=list(plans), notes=[], committed_tokens=set())
        self._statuses = {plan.name: "error" for plan in plans}
        self.note("enqueued", jobs=list(self._statuses))
        self._claimed = set()
        for kind in RECEIVERS:
            self.note("runner", runner=kind, receiver=kind)
        for _ in range(faults):
            self.note("fault")

    def note(self, event, pid=1, **facts):
        self.evidence.notes.append({"event": event, "pid": pid, **facts})
        return self

    def start(self, job="a", attempt=1, run=None):
        self._run = run or f"run-{len(self.evidence.notes)}"
        return self.note("start", pid=2, run=self._run, job=job, cycle="", attempt=attempt, runner="r")

    def end(self, event="done", run=None):
        return self.note(event, pid=2, run=run or self._run)

    def claim(self, *jobs, attempt=1, with_last_verdict=False, at=0):
        self._claimed |= {(job, attempt) for job in jobs}
        transaction = self._recorded_in if with_last_verdict else len(self.evidence.notes)
        for job in jobs:
            self.note("claim", pid=4, job=job, attempt=attempt, transaction=transaction, started_at=at)
        return self

    def release(self, job):
        self._claimed.remove((job, 1))
        return self.note("release", pid=4, job=job)

    def verdict(self, verdict, job="a", attempt=1, commits=True, error="Its worker fell silent.", **how):
        """`heard` and `row` say what the receiver did, where that is not what its `runner` should do."""
        if (job, attempt) not in self._claimed:
            self.claim(job, attempt=attempt)
        runner = how.get("runner", "busy")
        self._recorded_in = len(self.evidence.notes)
        token = f"token-{self._recorded_in}" if runner == "busy" or verdict == "final failure" else None
        facts = {"job": job, "cycle": "", "attempt": attempt, "verdict": verdict, "runner": runner}
        if how.get("heard", runner != "none"):
            self.note("heard", token=token, **facts)
            if token and how.get("row", commits):
                self.evidence.committed_tokens.add(token)
        if commits:
            self._statuses[job] = "finished" if verdict == "success" else "error"
            self.note("verdict", pid=4, error=error, transaction=self._recorded_in, **facts)
        return self

    def succeeds(self, job="a", attempt=1, **how):
        return self.start(job, attempt).end().verdict("success", job, attempt, **how)

    def gives_up(self, **how):
        return self.start().end("fail").verdict("final failure", **how)

    def snoozes(self, job="a"):
        return self.start(job).end("snoozing").note("snoozed", job=job, attempt=1)

    def asked_to_cancel(self, job="a"):
        return self.note("cancel requested", job=job).note("cancel returned", job=job)

    def cancelled(self, job="a"):
        self._statuses[job] = "finished"
        return self.note("cancelled", job=job)

    def stops(self, status, batch="x", callbacks=None, later=False, ran=True):
        """With its summary, and unless told otherwise with the callbacks that it owes."""
        transaction = len(self.evidence.notes)
        self.note("batch stopped", job=batch, status=status, transaction=transaction)
        self.evidence.batch_summaries += 1
        if callbacks is None:
            callbacks = ["on_complete", "on_success"] if status == "succeeded" else ["on_complete"]
        for name in callbacks:
            self.note("callback enqueued", job=f"{batch} {name}", transaction=transaction + later)
            if ran:
                self.note("verdict", job=f"{batch} {name}", verdict="success")
        return self

    def batch(self, change, batch="x"):
        return self.note(f"batch {change}", job=batch)

    def with_batch(self, batch):
        self.evidence.batches.append(batch)
        self.evidence.plans += batch.plans
        return self.note("enqueued", jobs=[plan.name for plan in batch.plans])

    def signal(self):
        return self.note("signal", job="a", cycle="")

    def leaves(self, **facts):
        vars(self.evidence).update(facts)
        return self

    def broken_rules(self):
        self.evidence.entries = self.evidence.entries or list(self._statuses.items())
        return {violation.rule for violation in Checker(self.evidence).violations()}


def story(**fields):
    return Story(Plan(name="a", **fields))


def pair(**fields):
    """Two jobs that run at once."""
    both = Story(Plan(name="a", **fields), Plan(name="b", **fields)).start("a", run="first")
    return both.succeeds("b").end(run="first").verdict("success")


def two(**fields):
    """The fields are the second's. The first has an attempt to spare."""
    return Story(Plan(name="a", max_attempts=2), Plan(name="b", **fields))


def to_cancel(**fields):
    return story(cancel="started", max_attempts=2, **fields).claim("a").start()


def batch_of(kind, **fields):
    """The batch x, with the member a."""
    return Story().with_batch(BatchPlan(name="x", kind=kind, members=(Plan(name="a", **fields),)))


def growing():
    return batch_of("growing", adds="b").succeeds().start("b").verdict("failure", "b")


def grown():
    return growing().succeeds("b", 2)


def failed(kind="failing"):
    return batch_of(kind, failures=1).gives_up(runner="none").leaves(batch_alerts=["x"])


def restarted(**last_stop):
    told = failed("restarted").stops("failed").batch("reopened").succeeds("a-mended")
    return told.stops("succeeded", **last_stop).leaves(entries=[("a-mended", "finished")])


def wrong_month():
    return batch_of("cancelled", cancel="with its batch")


def rated(*times):
    told = Story(*(Plan(name=str(at), category="RATED") for at in times))
    for at in times:
        told.claim(str(at), at=at).succeeds(str(at))
    return told


def at_once(category, *partitions, told=None):
    told = told or Story()
    names = [f"{category}-{number}" for number in range(len(partitions))]
    for name, partition in zip(names, partitions, strict=True):
        told.evidence.plans.append(Plan(name=name, category=category, partition=partition))
        told.note("enqueued", jobs=[name]).start(name, run=name)
    for name in names:
        told.end(run=name).verdict("success", name)
    return told


def with_batches_and_limits(told, lacks):
    def batch(kind, **fields):
        members = (Plan(name=f"of {kind}", **fields),)
        return told.with_batch(BatchPlan(name=kind, kind=kind, members=members))

    if lacks != "rate limit":
        at_once("RATED", "", told=told)
    at_once("TENANTS", "north", "south" if lacks == "full partition" else "north", told=told)
    if lacks != "cancelled batch":
        batch("cancelled", cancel="with its batch").batch("cancelled", "cancelled").cancelled("of cancelled")
        told.stops("cancelled", "cancelled")
    if lacks != "added member":
        batch("growing", adds="added").succeeds("of growing").start("added").verdict("failure", "added")
        told.succeeds("added", 2).stops("succeeded", "growing")
    if lacks != "restart":
        batch("restarted", failures=1).start("of restarted").verdict("final failure", "of restarted")
        told.note("signal", job="of restarted", cycle="")
        told.stops("failed", "restarted").batch("reopened", "restarted").succeeds("of restarted-mended")
        told.stops("succeeded", "restarted").leaves(batch_alerts=["restarted"])


def of_normal_size(*, joined=True, ahead=True, released=True, runners=RECEIVERS, size=NORMAL_SIZE, lacks=""):
    names = [f"job-{number}" for number in range(size)]
    told = Story(Plan(name="a", cancel="started"), *(Plan(name=name, max_attempts=2) for name in names))
    told.snoozes().note("resumed").note("noted").asked_to_cancel().cancelled()
    with_batches_and_limits(told, lacks)
    told.evidence.notes = [note for note in told.evidence.notes if note["event"] != lacks]
    told.succeeds(names[0], runner=runners[0])
    told.claim(*names[1 : 2 + ahead], with_last_verdict=joined)
    if released:
        told.release(names[1])
    for number, name in enumerate(names[1:]):
        told.succeeds(name, runner=runners[number % len(runners)])
    return told


LINES = [("a", 0), ("a", 1), ("a", 2)]
LOST, OVERLAP, TOO_OFTEN, CROWD, ENDING, CALLBACKS, LEDGER, LEFT = (
    "no job is lost",
    "no job overlaps itself",
    "no job runs more often than its maximum",
    "no category or key exceeds its limit",
    "each cycle ends once",
    "after-commit callbacks match the commits",
    "each ledger line exists once",
    "nothing is left",
)
UNSTARTED, EARLY, HEARING, PATHS = (
    "no job fails for good without having started",
    "no job starts before its prerequisites have succeeded",
    "receivers hear of each verdict",
    "every path was taken",
)
SNOOZE, CANCEL = "a snooze is neither failure nor success", "a cancel is final"
PARTITION, RATE, LOG, STOPS, CALLED_BACK, BATCH_CANCEL, ALERTS = (
    "no partition exceeds its limit",
    "no category starts faster than its rate limit",
    "the log shows one run after the other",
    "a batch stops when its members have ended",
    "each of a batch's callbacks comes once",
    "a batch's cancel is final",
    "a batch sends one alert, and a summary for each stop",
)
SIX_IN_A_SECOND = (10, 10.2, 10.4, 10.6, 10.8, 10.99)

SOUND = {
    "a success": story().succeeds(),
    "a final failure": story().gives_up().signal(),
    "killed, then rerun": story(max_attempts=2).start().verdict("failure").succeeds(attempt=2),
    "killed before its first line": story().verdict("final failure").signal(),
    "a verdict rolled back and repeated": story().start().verdict("final failure", commits=False)
    .verdict("final failure").signal(),
    "killed between commit and signal": story().gives_up(),
    "the commit's answer lost": story().gives_up().note("database down", pid=3)
    .note("database up", pid=3).note("alive"),
    "requeued by a shutdown": story().start().note("runner ending", runner="r").end("left").succeeds(),
    "a category at its limit": pair(category="PAIR"),
    "a posting": story(company="c").succeeds().leaves(ledger=LINES),
    "a success that no receiver was there for": story().succeeds(runner="none"),
    "a success that a receiver wrote no row for": story().succeeds(runner="quiet"),
    "no signal without a receiver": story().gives_up(runner="none").note("alive"),
    "claimed ahead and released": two(max_attempts=2).claim("a", "b").succeeds().release("b").succeeds("b"),
    "claimed ahead and lost, with an attempt left": two(max_attempts=2).claim("a", "b").succeeds()
    .verdict("failure", "b").succeeds("b", 2),
    "lost ahead, then alone before its first line": two(max_attempts=2).claim("a", "b").succeeds()
    .verdict("failure", "b").verdict("final failure", "b", 2),
    "a chain": two(after=("a",)).succeeds().succeeds("b"),
    "a soak that took every path": of_normal_size(),
    "a small soak that noted no entry": of_normal_size(lacks="noted"),
    "a large soak that took every path": of_normal_size(size=LARGE_SIZE),
    "snoozed, then a success": story().snoozes().succeeds(),
    "killed while it snoozed": story(max_attempts=2).start().end("snoozing").verdict("failure")
    .succeeds(attempt=2),
    "every step once": story(steps=3).succeeds().leaves(ledger=LINES),
    "cancelled while it waited": story(cancel="enqueued").cancelled(),
    "cancelled after some steps": to_cancel(steps=3).asked_to_cancel().cancelled().leaves(ledger=LINES[:2]),
    "a success that beat its cancel": to_cancel().asked_to_cancel().end().verdict("success"),
    "partitions at their limit": at_once("TENANTS", "north", "north", "south", "south", "", "", ""),
    "starts at the rate limit": rated(10, 10.2, 10.4, 10.6, 10.8, 11),
    "an early start at a step of the clock": rated(*SIX_IN_A_SECOND).note("fault", fault=CLOCK_STEP, time=11),
    "a rerun after a lost run's end": story().succeeds().leaves(log_rows=[("a", 1, 4), ("a", 4, 5)]),
    "a batch that grew": grown().stops("succeeded"),
    "a batch that failed": failed().stops("failed"),
    "a batch restarted": restarted(),
    "a batch cancelled": wrong_month().batch("cancelled").cancelled().stops("cancelled"),
    "a member that outlived the cancel": wrong_month().claim("a").batch("cancelled").succeeds()
    .stops("cancelled"),
    "a batch that beat its cancel": wrong_month().succeeds().stops("succeeded").batch("cancelled"),
}  # fmt: skip

BROKEN = {
    "never run": (LOST, story()),
    "failed for no reason": (LOST, Story(Plan(name="a"), faults=0).verdict("final failure")),
    "a success that did not commit": (LOST, story().start().end().verdict("success", commits=False)),
    "a success that did not happen": (LOST, story().start().verdict("success")),
    "Ready for good behind a prerequisite": (LOST, two(after=("a",)).succeeds()),
    "Ready for good after a release": (LOST, story(key="k").claim("a").release("a")),
    "Ready for good before its retry": (LOST, story(key="k", max_attempts=2).start().verdict("failure")),
    "a last attempt claimed ahead": (UNSTARTED, two().claim("a", "b").succeeds().succeeds("b")),
    "given up while claimed ahead": (UNSTARTED, two(max_attempts=2).claim("a", "b").succeeds()
    .verdict("final failure", "b")),
    "given up with no kill to blame": (UNSTARTED, story().verdict("final failure", error="No process.")),
    "started before its prerequisite": (EARLY, two(after=("a",)).succeeds("b").succeeds()),
    "started before its prerequisite's retry": (EARLY, two(after=("a",)).start().end().verdict("failure")
    .succeeds("b").succeeds(attempt=2)),
    "alive beside its rerun": (OVERLAP, story(max_attempts=2).start(run="first").verdict("failure")
    .succeeds(attempt=2).end("tick", run="first")),
    "an attempt twice": (TOO_OFTEN, story(max_attempts=2).start().succeeds()),
    "an attempt too many": (TOO_OFTEN, story().start().succeeds(attempt=2)),
    "killed, yet requeued free": (TOO_OFTEN, story().start().note("runner ending", runner="r").succeeds()),
    "an atomic job requeued with no shutdown": (TOO_OFTEN, story(company="c").start().succeeds()),
    "run after its final failure": (TOO_OFTEN, story().verdict("final failure").start()),
    "a category over its limit": (CROWD, pair(category="SERIAL")),
    "a company twice at once": (CROWD, pair(company="c")),
    "a key twice at once": (CROWD, pair(key="k")),
    "two final failures": (ENDING, story().gives_up().verdict("final failure")),
    "a final failure too early": (ENDING, story(max_attempts=2).gives_up()),
    "exhausted in silence": (ENDING, story().start().end("fail").verdict("failure")),
    "a quiet receiver passed over": (HEARING, story().succeeds(runner="quiet", heard=False)),
    "a receiver's row undone": (HEARING, story().succeeds(row=False)),
    "a row without its verdict": (HEARING, story().verdict("final failure", commits=False, row=True)
    .succeeds()),
    "no signal beside a quiet receiver": (CALLBACKS, story().gives_up(runner="quiet").note("alive")),
    "two signals": (CALLBACKS, story().gives_up().signal().signal()),
    "a signal for a success": (CALLBACKS, story().succeeds().signal()),
    "no signal from a process that lived": (CALLBACKS, story().gives_up().note("alive")),
    "a callback for no commit": (CALLBACKS, story().succeeds().note("committed", token="other")),
    "posted twice": (LEDGER, story(company="c").succeeds().leaves(ledger=LINES * 2)),
    "half posted": (LEDGER, story(company="c").succeeds().leaves(ledger=LINES[:2])),
    "posted by a failure": (LEDGER, story(company="c").gives_up().leaves(ledger=LINES)),
    "a step twice": (LEDGER, story(steps=3).succeeds().leaves(ledger=LINES + LINES[1:2])),
    "a step left out": (LEDGER, story(steps=3).gives_up().leaves(ledger=LINES[::2])),
    "a success before the last step": (LEDGER, story(steps=3).succeeds().leaves(ledger=LINES[:2])),
    "posted though cancelled": (LEDGER, to_cancel(company="c").cancelled().leaves(ledger=LINES)),
    "snoozed for good": (LOST, story().snoozes()),
    "a snooze as a success": (LOST, story().start().end("snoozing").verdict("success")),
    "a snooze as a failure": (SNOOZE, story().start().end("snoozing")
    .verdict("final failure", error=SNOOZE_MESSAGE)),
    "snoozed unasked": (SNOOZE, story().note("snoozed", job="a", attempt=1).succeeds()),
    "rerun free though its snooze was lost": (TOO_OFTEN, story().start().end("snoozing").succeeds()),
    "cancelled unasked": (CANCEL, story().cancelled()),
    "a cancel in vain": (CANCEL, story(cancel="started").gives_up().note("cancel returned", job="a")),
    "a success shown as cancelled": (CANCEL, to_cancel().end().verdict("success").cancelled()),
    "a failure after a cancel": (CANCEL, to_cancel().asked_to_cancel().verdict("failure").cancelled()),
    "claimed after a cancel": (CANCEL, to_cancel().cancelled().claim("a")),
    "alive though cancelled": (CANCEL, to_cancel().cancelled().end("tick")),
    "a process": (LEFT, story().succeeds().leaves(processes_left=["7"])),
    "an open log row": (LEFT, story().succeeds().leaves(open_log_rows=["a"])),
    "an entry In Process": (LEFT, story().succeeds().leaves(entries=[("a", "in_process")])),
    "enqueued twice": (LEFT, story().succeeds().leaves(entries=[("a", "finished")] * 2)),
    "a runner that exited": (LEFT, story().succeeds().note("runner failed", runner="r", how="exited")),
    "an entry Ready": (LEFT, story().succeeds().leaves(entries=[("a", "ready")])),
    "no claim joined to an outcome": (PATHS, of_normal_size(joined=False)),
    "nothing claimed ahead": (PATHS, of_normal_size(ahead=False)),
    "nothing released": (PATHS, of_normal_size(released=False)),
    "no snooze": (PATHS, of_normal_size(lacks="snoozed")),
    "no checkpoint used": (PATHS, of_normal_size(lacks="resumed")),
    "nothing cancelled": (PATHS, of_normal_size(lacks="cancelled")),
    "no run cancelled": (PATHS, of_normal_size(size=LARGE_SIZE, lacks="cancel requested")),
    "no entry noted": (PATHS, of_normal_size(size=LARGE_SIZE, lacks="noted")),
    "no verdict without a receiver": (PATHS, of_normal_size(runners=("quiet", "busy"))),
    "no start under a rate limit": (PATHS, of_normal_size(lacks="rate limit")),
    "no member added": (PATHS, of_normal_size(lacks="added member")),
    "no batch restarted": (PATHS, of_normal_size(lacks="restart")),
    "no batch cancelled": (PATHS, of_normal_size(size=LARGE_SIZE, lacks="cancelled batch")),
    "no partition full": (PATHS, of_normal_size(size=LARGE_SIZE, lacks="full partition")),
    "a partition over its limit": (PARTITION, at_once("TENANTS", "north", "north", "north")),
    "a start too many": (RATE, rated(*SIX_IN_A_SECOND)),
    "a step of the clock long ago": (RATE, rated(*SIX_IN_A_SECOND).note("fault", fault=CLOCK_STEP, time=5)),
    "two early starts for one step": (RATE, rated(*SIX_IN_A_SECOND, 10.9)
    .note("fault", fault=CLOCK_STEP, time=11)),
    "an end before the start": (LOG, story().succeeds().leaves(log_rows=[("a", 2, 1)])),
    "a lost run that ends after its rerun began": (LOG, story().succeeds()
    .leaves(log_rows=[("a", 1, 5), ("a", 4, 6)])),
    "a batch that runs for good": (STOPS, grown()),
    "a batch that stops twice": (STOPS, grown().stops("succeeded").stops("succeeded")),
    "a batch that stops before an added member": (STOPS, growing().stops("succeeded").succeeds("b", 2)),
    "a success with a failed member": (STOPS, failed().stops("succeeded")),
    "a success after the cancel": (STOPS, wrong_month().claim("a").batch("cancelled").succeeds()
    .stops("succeeded")),
    "a restart that does not reopen": (STOPS, failed("restarted").stops("failed").succeeds("a-mended")
    .stops("succeeded")),
    "an added member that never ran": (LOST, batch_of("growing", adds="b").succeeds().stops("succeeded")),
    "no on_complete after a restart": (CALLED_BACK, restarted(callbacks=["on_success"])),
    "no on_success": (CALLED_BACK, restarted(callbacks=["on_complete"])),
    "on_complete twice": (CALLED_BACK, failed().stops("failed", callbacks=["on_complete"] * 2)),
    "on_success after a failure": (CALLED_BACK, failed().stops("failed", callbacks=workload.CALLBACKS)),
    "a callback in a later transaction": (CALLED_BACK, restarted(later=True)),
    "a callback that never ran": (CALLED_BACK, restarted(ran=False)),
    "claimed after the batch's cancel": (BATCH_CANCEL, wrong_month().batch("cancelled").succeeds()
    .stops("cancelled")),
    "a batch's cancel in vain": (BATCH_CANCEL, wrong_month().succeeds().stops("succeeded")),
    "a batch cancelled unasked": (BATCH_CANCEL, grown().batch("cancelled").stops("cancelled")),
    "no alert for a batch": (ALERTS, failed().stops("failed").leaves(batch_alerts=[])),
    "two alerts for a batch": (ALERTS, failed().stops("failed").leaves(batch_alerts=["x", "x"])),
    "no summary after a restart": (ALERTS, restarted().leaves(batch_summaries=1)),
}  # fmt: skip


@pytest.mark.parametrize("name", SOUND)
def test_what_may_happen_passes(name):
    assert SOUND[name].broken_rules() == set()


@pytest.mark.parametrize("name", BROKEN)
def test_what_must_not_happen_fails(name):
    rule, told = BROKEN[name]
    assert rule in told.broken_rules()


def test_the_seed_decides_the_jobs():
    assert workload.one_offs(100, seed=1) == workload.one_offs(100, seed=1) != workload.one_offs(100, seed=2)


def test_a_chain_waits_only_for_earlier_jobs_of_its_own():
    earlier = set()
    for plan in workload.one_offs(1000, seed=1):
        assert earlier.issuperset(plan.after)
        earlier |= {plan.name} if plan.name.startswith("chained") else set()
    assert earlier


def test_a_torn_note_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("SOAK_DIRECTORY", str(tmp_path))
    reader = journal.Reader()
    journal.note("first")
    with journal.path().open("a") as file:
        file.write('\n{"event": "to')
    reader.catch_up()
    journal.note("second")
    reader.catch_up()
    assert [note["event"] for note in reader.notes] == ["first", "second"]


def test_an_attempt_that_a_shortage_cost_is_found():
    lacking = story().verdict("final failure", error="OperationalError: too many clients").signal()
    assert lacking.broken_rules() == {"a shortage costs no attempt", UNSTARTED}
