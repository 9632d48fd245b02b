"""Judges a soak. It touches neither the queue nor the database: it is handed the evidence.

What ran, and when, comes from the jobs' own notes. Claims, releases and verdicts are what triggers saw
commit; they reach the journal a little later. What a receiver has `heard` may or may not have committed.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tests.soak.batch_rules import BatchRules
from tests.soak.workload import (
    BUSY_RECEIVER,
    CALLBACKS,
    CATEGORY_LIMITS,
    CLOCK_STEP,
    LINES_PER_POSTING,
    NO_RECEIVER,
    PARTITION_LIMITS,
    RECEIVERS,
    RUNNERS,
    SNOOZE_MESSAGE,
    STARTS_PER_SECOND,
    WORKERS,
)

#: A soak with fewer jobs need not have taken every path.
NORMAL_SIZE = 200
#: The same for the paths that depend on timing.
LARGE_SIZE = 1000
#: After a kill or a freeze, the queue cannot know that the job had not reached its first line.
_UNPROVABLE = re.compile("killed|fell silent|shut down|timeout")


@dataclass(kw_only=True)
class Evidence:
    plans: list
    notes: list
    committed_tokens: set
    #: (job, line number) of each row.
    ledger: list = field(default_factory=list)
    #: (job, status) of each entry.
    entries: list = field(default_factory=list)
    open_log_rows: list = field(default_factory=list)
    processes_left: list = field(default_factory=list)
    #: (job, start, end) of each closed log row, in the order of their claims.
    log_rows: list = field(default_factory=list)
    batches: list = field(default_factory=list)
    #: The batch of each alert about a member.
    batch_alerts: list = field(default_factory=list)
    batch_summaries: int = 0


class Violation(NamedTuple):
    rule: str
    detail: str


@dataclass
class Run:
    job: str
    cycle: str
    attempt: int
    runner: str
    #: The places in the journal of its first and its last sign of life.
    first: int
    last: int
    last_event: str = "start"


class Checker:
    def __init__(self, evidence):
        self.evidence = evidence
        self.plans = {plan.name: plan for plan in evidence.plans}
        self.notes, runs = defaultdict(list), {}
        callbacks = {batch.callback_name(name) for batch in evidence.batches for name in CALLBACKS}
        of_callbacks = defaultdict(list)
        self._batches = BatchRules(evidence, self.notes, of_callbacks)
        #: For the place of each "heard", that of its process's next note other than "committed".
        self._next_of_process, waiting = {}, {}
        for place, note in enumerate(evidence.notes):
            event = note["event"]
            if event == "start":
                runs[note["run"]] = Run(
                    note["job"], note["cycle"], note["attempt"], note["runner"], place, place
                )
            elif "run" in note:
                runs[note["run"]].last, runs[note["run"]].last_event = place, event
            elif note.get("job") in callbacks:
                of_callbacks[event].append(note)
            else:
                self.notes[event].append({**note, "place": place})
            if event != "committed" and note["pid"] in waiting:
                self._next_of_process[waiting.pop(note["pid"])] = place
            if event == "heard":
                waiting[note["pid"]] = place
        self.runs = list(runs.values())
        self.verdicts = self.notes["verdict"]
        self._receivers = {note["runner"]: note["receiver"] for note in self.notes["runner"]}
        self._heard_of = _grouped(self.notes["heard"], _verdict_key)
        self._claims_in = _grouped(self.notes["claim"], lambda note: note["transaction"])
        self._link_to_claims()
        self._runs_of = _grouped(self.runs, lambda run: (run.job, run.cycle))
        self._verdicts_of = _grouped(self.verdicts, lambda note: (note["job"], note["cycle"]))
        self._cancelled = {note["job"]: note["place"] for note in self.notes["cancelled"]}
        self._signals = Counter((note["job"], note["cycle"]) for note in self.notes["signal"])

    def _link_to_claims(self):
        """Each verdict and release gets the transaction of its job's latest claim."""
        latest = {}
        changes = (*self.notes["claim"], *self.notes["release"], *self.verdicts)
        for note in sorted(changes, key=lambda note: note["place"]):
            if note["event"] == "claim":
                latest[note["job"]] = note["transaction"]
            note["claim"] = latest.get(note["job"])

    def violations(self):
        rules = {
            "no job is lost": self._lost,
            "a shortage costs no attempt": self._failed_unstarted,
            "no job fails for good without having started": self._given_up_unstarted,
            "no job starts before its prerequisites have succeeded": self._too_early,
            "no job overlaps itself": self._overlaps,
            "no job runs more often than its maximum": self._too_often,
            "no category or key exceeds its limit": self._crowding,
            "no partition exceeds its limit": self._crowded_partitions,
            "no category starts faster than its rate limit": self._too_fast,
            "the log shows one run after the other": self._log_times,
            "a batch stops when its members have ended": self._batches.stops,
            "each of a batch's callbacks comes once": self._batches.callbacks,
            "a batch's cancel is final": self._batches.cancels,
            "a batch sends one alert, and a summary for each stop": self._batches.notifications,
            "each cycle ends once": self._endings,
            "a snooze is neither failure nor success": self._snoozes,
            "a cancel is final": self._cancels,
            "receivers hear of each verdict": self._hearing,
            "after-commit callbacks match the commits": self._callbacks,
            "each ledger line exists once": self._ledger,
            "nothing is left": self._leftovers,
            "every path was taken": self._untried,
        }
        return [Violation(rule, detail) for rule, check in rules.items() for detail in check()]

    def paths(self):
        """How often the queue took each of the ways that the soak is meant to try."""
        recording = {note["transaction"] for note in self.verdicts}
        by_receiver = Counter(self._receivers.get(note["runner"]) for note in self.verdicts)
        return {
            "claims that also recorded an outcome": len(recording & self._claims_in.keys()),
            "runs claimed ahead": sum(len(claims) - 1 for claims in self._claims_in.values()),
            "runs released from such a claim": sum(map(self._had_company, self.notes["release"])),
            **{f"verdicts with receiver {kind!r}": by_receiver[kind] for kind in RECEIVERS},
            "snoozes": len(self.notes["snoozed"]),
            "runs resumed from a checkpoint": len(self.notes["resumed"]),
            "cancelled entries": len(self._cancelled),
            "starts under a rate limit": len(self._rated_starts()),
            **self._batches.paths(),
        }

    def rare_paths(self):
        return {
            "cancels during a run": len(self.notes["cancel requested"]),
            "entries noted as blocked": len(self.notes["noted"]),
            "partitions with two runs at once": sum(
                bool(_first_crowd(runs, 1)) for runs in self._by_partition().values()
            ),
            **self._batches.rare_paths(),
        }

    def _rated_starts(self):
        claims = (note for note in self.notes["claim"] if self.plans[note["job"]].category == "RATED")
        return sorted(note["started_at"] for note in claims)

    def _by_partition(self):
        runs = (run for run in self.runs if self.plans[run.job].partition)
        return _grouped(runs, lambda run: (self.plans[run.job].category, self.plans[run.job].partition))

    def unstarted_failures(self):
        failures = (note for note in self.verdicts if note["verdict"] != "success")
        return [note for note in failures if not self._runs_for(note)]

    def _runs_for(self, verdict):
        runs = self._runs_of.get((verdict["job"], verdict["cycle"]), [])
        return [run for run in runs if run.attempt == verdict["attempt"]]

    def _had_company(self, note):
        return len(self._claims_in.get(note["claim"], ())) > 1

    def _committed_hearings(self, verdict):
        heard = self._heard_of.get(_verdict_key(verdict), [])
        return [note for note in heard if note["token"] in self.evidence.committed_tokens]

    def unsignalled_final_failures(self):
        """As their receivers heard of them. A runner without receivers notes no signal either."""
        finals = (note for note in self.verdicts if note["verdict"] == "final failure")
        unsignalled = (note for note in finals if not self._signals[note["job"], note["cycle"]])
        return [heard for note in unsignalled for heard in self._committed_hearings(note)]

    def unplanned_failures(self):
        failures = (note for note in self.verdicts if note["verdict"] != "success")
        return [note for note in failures if note["attempt"] > self.plans[note["job"]].failures]

    def _lost(self):
        # Otherwise a queue that failed every job, and said so, would pass.
        cost = len({note["claim"] for note in self.unplanned_failures()})
        if cost > len(self.notes["fault"]) * RUNNERS * WORKERS:
            yield f"sound attempts failed in {cost} claims: more than one for each worker and fault"
        enqueued = {job for note in self.notes["enqueued"] for job in note["jobs"]}
        ended = {note["job"] for note in self.verdicts if note["verdict"] != "failure"}
        for name in self.plans:
            if name not in enqueued:
                yield f"{name} could not be enqueued"
            elif name not in ended and name not in self._cancelled:
                yield f"{name} has neither succeeded nor failed finally"
        for note in self.verdicts:
            done = any(run.last_event == "done" for run in self._runs_for(note))
            if note["verdict"] == "success" and not done:
                yield f"{note['job']} counts as a success, but attempt {note['attempt']} never got to its end"

    def _failed_unstarted(self):
        for note in self.unstarted_failures():
            if not _UNPROVABLE.search(note["error"]):
                yield f"{note['job']} lost attempt {note['attempt']} without starting: {note['error']}"

    def _given_up_unstarted(self):
        # Even if no fault came at the wrong moment.
        for note in filter(self._had_company, self.notes["claim"]):
            if note["attempt"] >= self.plans[note["job"]].max_attempts:
                yield f"{note['job']} was claimed together with others for its last attempt"
        for note in self.unstarted_failures():
            is_excused = note["claim"] and not self._had_company(note) and _UNPROVABLE.search(note["error"])
            if note["verdict"] == "final failure" and not is_excused:
                yield f"{note['job']} never started attempt {note['attempt']}: {note['error']}"

    def _too_early(self):
        for run in self.runs:
            for name in self.plans[run.job].after:
                # An earlier run may have reached its end too, and then been lost.
                last = self._runs_of.get((name, ""), [None])[-1]
                if not (last and last.last_event == "done" and last.last < run.first):
                    yield f"{run.job} started before {name} had succeeded"

    def _overlaps(self):
        for job, runs in _grouped(self.runs, lambda run: run.job).items():
            if crowd := _first_crowd(runs, 1):
                yield f"{job}: attempts {' and '.join(str(run.attempt) for run in crowd)} ran at once"

    def _too_often(self):
        ending = {note["runner"]: note["place"] for note in reversed(self.notes["runner ending"])}
        snoozes = Counter((note["job"], note["attempt"]) for note in self.notes["snoozed"])
        for (job, cycle), runs in self._runs_of.items():
            plan, counted = self.plans[job], [runs[-1].attempt]
            for run, later in pairwise(runs):
                # A shutdown requeues free what left through check_stop(), and what is atomic.
                shut_down = ending.get(run.runner, later.first) < later.first
                if run.last_event == "snoozing" and snoozes[job, run.attempt]:
                    snoozes[job, run.attempt] -= 1
                elif not (shut_down and (run.last_event == "left" or plan.company)):
                    counted.insert(-1, run.attempt)
            if counted != sorted(set(counted)) or counted[-1] > plan.max_attempts:
                yield f"{job} {cycle} ran attempts {counted}, with a maximum of {plan.max_attempts}"
            for note in self._verdicts_of.get((job, cycle), []):
                place = min(each["place"] for each in (note, *self._committed_hearings(note)))
                if note["verdict"] != "failure" and runs[-1].first > place:
                    yield f"{job} {cycle} ran again after its {note['verdict']}"

    def _crowding(self):
        for field_name in ("category", "concurrency_key"):
            groups = _grouped(self.runs, lambda run, name=field_name: getattr(self.plans[run.job], name))
            for group, runs in groups.items():
                if (
                    group
                    and group not in ("AHEAD", *PARTITION_LIMITS)
                    and (crowd := _first_crowd(runs, CATEGORY_LIMITS.get(group, 1)))
                ):
                    yield f"{field_name} {group} ran {', '.join(run.job for run in crowd)} at once"

    def _crowded_partitions(self):
        for (category, partition), runs in self._by_partition().items():
            if crowd := _first_crowd(runs, PARTITION_LIMITS[category]):
                yield f"{partition} in {category} ran {', '.join(run.job for run in crowd)} at once"

    def _too_fast(self):
        starts = self._rated_starts()
        steps = [note["time"] for note in self.notes["fault"] if note.get("fault") == CLOCK_STEP]
        for place, first in enumerate(starts):
            # The limit goes by the database's clock, so each step of that may let one start come early.
            allowed = STARTS_PER_SECOND + sum(first - 1 < step < first + 2 for step in steps)
            if place + allowed < len(starts) and starts[place + allowed] < first + 1:
                yield f"more than {allowed} runs started in the second from {first:.3f}"

    def _log_times(self):
        for job, rows in _grouped(self.evidence.log_rows, lambda row: row[0]).items():
            times = [time for _job, *both in rows for time in both]
            if job in self.plans and times != sorted(times):
                yield f"{job} started and ended at {', '.join(map(str, times))}"

    def _endings(self):
        cycles = sorted({*self._runs_of, *self._verdicts_of})
        last_cycle = dict(cycles)
        for job, cycle in cycles:
            plan = self.plans[job]
            found = [(note["attempt"], note["verdict"]) for note in self._verdicts_of.get((job, cycle), [])]
            failures = [(attempt, "failure") for attempt in range(1, plan.max_attempts)]
            allowed = [[*failures[:n], (n + 1, "success")] for n in range(plan.failures, plan.max_attempts)]
            allowed.append([*failures, (plan.max_attempts, "final failure")])
            # The soak's end puts a recurring one on hold.
            if job in self._cancelled or (plan.recurring and cycle == last_cycle[job]):
                allowed += [failures[:n] for n in range(plan.max_attempts)]
            if found not in allowed:
                yield f"{job} {cycle}, with a maximum of {plan.max_attempts}, got {found}"

    def _snoozes(self):
        asked = Counter((run.job, run.attempt) for run in self.runs if run.last_event == "snoozing")
        for job, attempt in Counter((note["job"], note["attempt"]) for note in self.notes["snoozed"]) - asked:
            yield f"{job} was snoozed in attempt {attempt} more often than it asked"
        for note in self.verdicts:
            if note["verdict"] != "success" and SNOOZE_MESSAGE in note["error"]:
                yield f"{note['job']} lost attempt {note['attempt']} by snoozing"

    def _cancels(self):
        succeeded = {note["job"] for note in self.verdicts if note["verdict"] == "success"}
        requested = self._cancelled | {note["job"]: note["place"] for note in self.notes["cancel requested"]}
        for job in {note["job"] for note in self.notes["cancel returned"]} | requested.keys():
            if not self.plans[job].cancel:
                yield f"{job} was cancelled unasked"
            if (job in self._cancelled) == (job in succeeded):
                yield f"{job} must be either cancelled or a success"
        failures = [note for note in self.verdicts if note["verdict"] != "success"]
        for note in (*self.notes["claim"], *self.notes["snoozed"], *failures):
            if note["place"] > requested.get(note["job"], note["place"]):
                yield f"{note['job']} had “{note.get('verdict', note['event'])}” after its cancel"
        for run in self.runs:
            if run.last > self._cancelled.get(run.job, run.last):
                yield f"{run.job} still ran when it was shown as cancelled"

    def _hearing(self):
        verdicts = _grouped(self.verdicts, _verdict_key)
        for key, notes in verdicts.items():
            kind, what = self._receivers.get(notes[0]["runner"]), " ".join(map(str, key))
            writes_row = kind == BUSY_RECEIVER or notes[0]["verdict"] == "final failure"
            if kind != NO_RECEIVER and key not in self._heard_of:
                yield f"no receiver heard of {what}"
            elif kind != NO_RECEIVER and writes_row and not self._committed_hearings(notes[0]):
                yield f"the receiver's row did not commit with {what}"
        for key, heard in self._heard_of.items():
            if len(self._committed_hearings(heard[0])) > len(verdicts.get(key, ())):
                yield f"a receiver's row committed without {' '.join(map(str, key))}"

    def _callbacks(self):
        for note in self.notes["committed"]:
            if note["token"] not in self.evidence.committed_tokens:
                yield f"a callback ran for {note['token']}, which is not in the database"
        for (job, cycle), count in self._signals.items():
            verdicts = self._verdicts_of.get((job, cycle), [])
            if count > (finals := sum(note["verdict"] == "final failure" for note in verdicts)):
                yield f"{job} {cycle} got {count} job_failed_finally for {finals} final failures"
        outages = list(zip(self.notes["database down"], self.notes["database up"], strict=True))
        for note in self.unsignalled_final_failures():
            # Excused only if the process died there, or may never have heard that its commit went through.
            lived_until = self._next_of_process.get(note["place"])
            if lived_until and not any(
                down["place"] < lived_until and note["place"] < up["place"] for down, up in outages
            ):
                yield f"{note['job']} {note['cycle']} got no job_failed_finally, though its process lived"

    def _ledger(self):
        lines = _grouped(self.evidence.ledger, lambda line: line[0])
        succeeded = {note["job"] for note in self.verdicts if note["verdict"] == "success"}
        for job, plan in self.plans.items():
            found = sorted(number for _, number in lines.get(job, []))
            if job in succeeded:
                count = LINES_PER_POSTING if plan.company else plan.steps
            else:
                # The steps that it committed stay.
                count = min(len(found), plan.steps)
            if found != (expected := list(range(count))):
                yield f"{job} posted lines {found}, not {expected}"

    def _leftovers(self):
        yield from (f"process {process}" for process in self.evidence.processes_left)
        yield from (f"an open log row of {job}" for job in self.evidence.open_log_rows)
        yield from (f"{note['runner']} {note['how']}" for note in self.notes["runner failed"])
        statuses = _grouped(self.evidence.entries, lambda entry: entry[0])
        last_verdict = {note["job"]: note["verdict"] for note in self.verdicts}
        renamed = {name for batch in self.evidence.batches for name in batch.mended}
        for name, plan in self.plans.items():
            if name in renamed and name not in statuses:
                continue
            ended = "finished" if last_verdict.get(name) == "success" or name in self._cancelled else "error"
            found = [status for _, status in statuses.get(name, [])]
            if found != [expected := "on_hold" if plan.recurring else ended]:
                yield f"{name} has entries {found}, not one that is {expected}"

    def _untried(self):
        for size, paths in ((NORMAL_SIZE, self.paths()), (LARGE_SIZE, self.rare_paths())):
            if len(self.plans) >= size:
                yield from (f"there were no {name}" for name, count in paths.items() if not count)


def _verdict_key(note):
    return note["job"], note["cycle"], note["attempt"], note["verdict"], note["runner"]


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _first_crowd(runs, limit):
    """The first runs of which more than `limit` were alive at once. `runs` are in starting order."""
    alive = []
    for run in runs:
        alive = [*(other for other in alive if other.last > run.first), run]
        if len(alive) > limit:
            return alive
    return None
