"""Each of the checker's rules can fail, and what is promised to be allowed passes."""

import pytest

from tests.soak import journal, workload
from tests.soak.checker import Checker, Evidence
from tests.soak.workload import Plan


class Story:
    """Builds evidence by hand. Entries and ledger lines follow from the committed verdicts."""

    def __init__(self, *plans, faults=1):
        self.evidence = Evidence(plans=list(plans), notes=[], committed_tokens=set())
        self._statuses = {plan.name: "error" for plan in plans}
        self.note("enqueued", jobs=list(self._statuses))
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

    def verdict(self, verdict, job="a", attempt=1, commits=True, error="Its worker fell silent."):
        token = f"token-{len(self.evidence.notes)}"
        if commits:
            self.evidence.committed_tokens.add(token)
            self._statuses[job] = "finished" if verdict == "success" else "error"
        facts = {"job": job, "cycle": "", "attempt": attempt, "error": error}
        return self.note("verdict", token=token, verdict=verdict, **facts)

    def succeeds(self, job="a", attempt=1):
        return self.start(job, attempt).end().verdict("success", job, attempt)

    def gives_up(self):
        return self.start().end("fail").verdict("final failure")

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
}  # fmt: skip

BROKEN = {
    "never run": (LOST, story()),
    "failed for no reason": (LOST, Story(Plan(name="a"), faults=0).verdict("final failure")),
    "a success that did not commit": (LOST, story().start().end().verdict("success", commits=False)),
    "a success that did not happen": (LOST, story().start().verdict("success")),
    "alive beside its rerun": (OVERLAP, story(max_attempts=2).start(run="first").verdict("failure")
    .succeeds(attempt=2).end("tick", run="first")),
    "an attempt twice": (TOO_OFTEN, story(max_attempts=2).start().succeeds()),
    "an attempt too many": (TOO_OFTEN, story().start().succeeds(attempt=2)),
    "killed, yet requeued free": (TOO_OFTEN, story().start().note("runner ending", runner="r").succeeds()),
    "an atomic job requeued with no shutdown": (TOO_OFTEN, story(company="c").start().succeeds()),
    "run after its final failure": (TOO_OFTEN, story().verdict("final failure").start()),
    "a category over its limit": (CROWD, pair(category="SERIAL")),
    "a company twice at once": (CROWD, pair(company="c")),
    "two final failures": (ENDING, story().gives_up().verdict("final failure")),
    "a final failure too early": (ENDING, story(max_attempts=2).gives_up()),
    "exhausted in silence": (ENDING, story().start().end("fail").verdict("failure")),
    "two signals": (CALLBACKS, story().gives_up().signal().signal()),
    "a signal for a success": (CALLBACKS, story().succeeds().signal()),
    "no signal from a process that lived": (CALLBACKS, story().gives_up().note("alive")),
    "a callback for no commit": (CALLBACKS, story().succeeds().note("committed", token="other")),
    "posted twice": (LEDGER, story(company="c").succeeds().leaves(ledger=LINES * 2)),
    "half posted": (LEDGER, story(company="c").succeeds().leaves(ledger=LINES[:2])),
    "posted by a failure": (LEDGER, story(company="c").gives_up().leaves(ledger=LINES)),
    "a process": (LEFT, story().succeeds().leaves(processes_left=["7"])),
    "an open log row": (LEFT, story().succeeds().leaves(open_log_rows=["a"])),
    "an entry In Process": (LEFT, story().succeeds().leaves(entries=[("a", "in_process")])),
    "enqueued twice": (LEFT, story().succeeds().leaves(entries=[("a", "finished")] * 2)),
    "a runner that exited": (LEFT, story().succeeds().note("runner failed", runner="r", how="exited")),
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
    assert lacking.broken_rules() == {"a shortage costs no attempt"}
