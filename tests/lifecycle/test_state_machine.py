"""Random histories of actions, edits, outcomes and time, against what must always hold."""

import random
from collections import Counter
from contextlib import suppress
from datetime import time, timedelta
from itertools import pairwise

import pytest

from django_jobqueue import GiveUp, InvalidTransition, clock
from django_jobqueue.lifecycle.finish import Outcome
from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry
from tests.support.driver import START, edit, fail, fresh, idle

SCHEDULES = [
    {"recurring": False},
    {"recurring": True, "minutes_between_runs": 20},
    {"recurring": True, "minutes_between_runs": 45, "starting_time": time(8), "ending_time": time(14)},
    {"recurring": True, "starting_time": time(10)},
    {"recurring": True, "cron": "*/30 * * * *"},
    {"recurring": True, "next_run_date_formula": "1D", "starting_time": time(9, 30)},
]
NO_SCHEDULE = {"minutes_between_runs": 0, "cron": "", "next_run_date_formula": ""} | dict.fromkeys(
    ("starting_time", "ending_time")
)
OPTIONS = {
    "max_attempts": [0, 1, 2, 3],
    "rerun_delay": [0, 600],
    "stop_on_final_failure": [False, False, True],
    "missed_runs": ["once", "once", "skip", "all"],
    "concurrency_key": ["", "acme"],
    "category_id": [None, "TWO"],
}
ACTIONS = ["set_status_to_ready", "set_status_to_ready", "set_on_hold", "restart", "run_now", "wake", "stop"]
MOVES = {
    "on_hold": {"ready"},
    "ready": {"in_process", "on_hold", "finished"},
    "in_process": {"ready", "error", "finished", "on_hold", "on_hold_inactive"},
    "error": {"ready", "on_hold"},
    "on_hold_inactive": {"ready", "on_hold", "finished"},
    "finished": {"ready"},
}


def give_up(job):
    raise GiveUp


class History:
    def __init__(self, queue, seed):
        self.queue, self.random, self.runs = queue, random.Random(seed), []
        JobQueueCategory.objects.create(code="TWO", max_concurrency=2)
        self.entries = [
            queue.add(
                **self.random.choice(SCHEDULES),
                **{name: self.random.choice(values) for name, values in OPTIONS.items()},
                expiration=self.random.choice([None, None, START + timedelta(days=2)]),
            )
            for _ in range(3)
        ]
        #: The model: failures in the cycle, exhausted cycles, and entries that a person wants held.
        self.failures, self.exhausted, self.held = Counter(), Counter(), set()

    def act(self):
        entry, action = self.random.choice(self.entries), self.random.choice(ACTIONS)
        before = fresh(entry)
        with suppress(InvalidTransition):
            getattr(entry, action)()
            if action in ("set_on_hold", "stop"):
                self.held.add(entry.pk)
            elif action != "wake":
                self.held.discard(entry.pk)
                if action == "run_now" or before.status not in ("ready", "in_process"):
                    self.failures[entry.pk] = 0

    def edit(self):
        entry, name = self.random.choice(self.entries), self.random.choice([*OPTIONS, None, None])
        change = (
            {name: self.random.choice(OPTIONS[name])} if name else NO_SCHEDULE | self.random.choice(SCHEDULES)
        )
        before, after = fresh(entry), edit(entry, **change)
        entry.description = str(self.random.random())
        entry.save()
        assert (
            (before.status, before.attempts)
            == (after.status, after.attempts)
            == (entry.status, entry.attempts)
        )

    def wait(self):
        self.queue.wait(minutes=self.random.choice([1, 10, 30, 300]))

    def start(self):
        if run := self.queue.claim():
            entry, now = run.entry, clock.now()
            assert entry.pk not in self.held
            assert entry.earliest_start <= now <= (entry.expiration or now)
            assert run.info.attempt == self.failures[entry.pk] + 1
            self.runs.append(run)

    def end(self):
        if not self.runs:
            return
        run = self.runs.pop(self.random.randrange(len(self.runs)))
        key, step = run.entry.pk, self.random.choice([None, None, idle, fail, fail, fail, give_up, "requeue"])
        if step == "requeue":
            self.queue.record(run, Outcome(cause="shutdown", requeue=True))
            return
        before = fresh(run.entry)
        self.queue.complete(run, step)
        self.failures[key] += 1
        no_time = before.expiration and fresh(run.entry).attempts > self.failures[key]
        if step in (None, idle):
            self.failures[key] = 0
        elif step is give_up or self.failures[key] >= before.max_attempts or no_time:
            self.exhausted[key] += 1
            self.failures[key] = 0

    def check(self):
        running = list(JobQueueLogEntry.objects.filter(status="in_process"))
        assert sorted(log.entry_id for log in running) == sorted(run.entry.pk for run in self.runs)
        assert sum(run.entry.category_id == "TWO" for run in self.runs) <= 2
        assert sum(run.entry.concurrency_key == "acme" for run in self.runs) <= 1
        for entry in map(fresh, self.entries):
            assert (entry.status == "in_process") == any(log.entry_id == entry.pk for log in running)
            if (
                entry.recurring
                and entry.status == "error"
                and not (entry.stop_on_final_failure or entry.expiration)
            ):
                assert entry.earliest_start, "It would never start again."


@pytest.mark.parametrize("seed", range(10))
def test_what_always_holds(queue, listen, seed):
    saves = []
    listen(lambda e: saves.append((e.pk, e.previous and e.previous.status, e.status, e.is_final_failure())))
    history = History(queue, seed)
    steps = [history.act, history.edit, history.wait, history.start, history.end]
    for step in history.random.choices(steps, weights=[3, 1, 2, 5, 4], k=80):
        step()
        history.check()

    assert JobQueueLogEntry.objects.count() >= 3
    for entry in history.entries:
        own = [save[1:] for save in saves if save[0] == entry.pk]
        assert own[-1][1] == fresh(entry).status
        assert all(earlier[1] == later[0] for earlier, later in pairwise(own)), "A change was not announced."
        assert all(new == old or new in MOVES[old] for old, new, _ in own[1:])
        assert sum(final for _, _, final in own) == history.exhausted[entry.pk]
