"""The faults. The seed decides their order, their targets' places and their lengths.

A frozen watchdog cannot kill its job, so its worker must be able to: no other fault comes meanwhile.
"""

import random
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count

import psutil

from tests.soak.journal import note
from tests.soak.workload import CLOCK_STEP
from tests.support.shortages import Hog, limit_processes

#: Below and above the lease.
FREEZE_SECONDS = (0.5, 6)
#: A cut-off worker is thawed after this long even if nobody has taken its job over.
LONGEST_CUT_OFF = 20


def _send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _can_act(process):
    return process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


class Chaos:
    def __init__(self, seed, fleet, server, proxy, pause, cut_off_only=False):
        self._chance, self._fleet, self._server = random.Random(f"faults {seed}"), fleet, server
        self._proxy, self._pause = proxy, pause
        self.counts = Counter()
        #: [when, processes] for each freeze under way, and the same for cut-off workers by their job.
        self._frozen, self._cut_off = [], {}
        #: Each with how often it comes in a round. The first round has one of each.
        self.faults = {
            "kill job": (8, partial(self._kill, "job")),
            "kill watchdog": (3, partial(self._kill, "watchdog")),
            "kill worker": (6, partial(self._kill, "worker")),
            "kill sentinel": (1, partial(self._kill, "sentinel")),
            "kill helper": (2, partial(self._kill, "helper")),
            "freeze job": (3, partial(self._freeze, "job")),
            "freeze watchdog": (1, self._freeze_watchdog),
            "freeze worker": (4, partial(self._freeze, "worker")),
            "freeze helper": (1, partial(self._freeze, "helper")),
            "freeze dispatcher": (1, partial(self._freeze, "dispatcher")),
            "freeze machine": (1, self._freeze_machine),
            "kill dispatcher": (1, partial(self._restart, signal.SIGKILL, False)),
            "kill machine": (1, partial(self._restart, signal.SIGKILL, True)),
            "restart dispatcher": (1, partial(self._restart, signal.SIGTERM, False)),
            "restart dispatcher's group": (1, partial(self._restart, signal.SIGTERM, True)),
            "crash database": (1, partial(self._outage, server.crash, server.start)),
            "restart database": (1, partial(self._outage, server.stop, server.start)),
            "freeze database": (1, partial(self._outage, server.freeze, server.thaw)),
            "stall connections": (1, self._stall),
            CLOCK_STEP: (2, self._step_clock),
            "run out of connections": (1, self._take_connections),
            "run out of processes": (1, self._limit_processes),
        }
        self._schedule = iter(()) if cut_off_only else self._rounds()
        self._due_at, self._struck = 0, len(self.faults) * cut_off_only

    @property
    def first_round_done(self):
        """From 0 to 1."""
        return min(self._struck / len(self.faults), 1)

    @property
    def is_calm(self):
        return not self._frozen and not self._cut_off

    def strike_if_due(self):
        if time.monotonic() < self._due_at or (name := next(self._schedule, None)) is None:
            return
        # A generator for each fault, so that what one finds running does not shift the schedule.
        chance = random.Random(self._chance.random())
        if self.faults[name][1](chance) is not False:
            self.counts[name] += 1
            note("fault", fault=name)
        self._struck += 1
        self._due_at = time.monotonic() + self._chance.uniform(0, 2 * self._pause)

    def follow(self, start, cut_off):
        """Hears of each run's start."""
        if earlier := self._cut_off.get(start["job"]):
            earlier[0] = min(earlier[0], time.monotonic() + 1)
        elif cut_off and start["attempt"] == 1:
            with suppress(psutil.Error, ValueError):
                _watchdog, worker = psutil.Process(start["pid"]).parents()[:2]
                if worker.environ().get("SOAK_RUNNER") == start["runner"]:
                    worker.suspend()
                    self._cut_off[start["job"]] = [time.monotonic() + LONGEST_CUT_OFF, [worker]]
                    self.counts["cut off worker"] += 1
                    note("fault", fault="cut off worker", job=start["job"])

    def thaw_if_due(self):
        now = time.monotonic()
        for when, processes in [*self._frozen, *self._cut_off.values()]:
            if when <= now:
                _send(processes, signal.SIGCONT)
        self._frozen = [freeze for freeze in self._frozen if freeze[0] > now]
        self._cut_off = {job: freeze for job, freeze in self._cut_off.items() if freeze[0] > now}

    def _rounds(self):
        for number in count():
            names = [name for name, (times, _) in self.faults.items() for _ in range(times if number else 1)]
            self._chance.shuffle(names)
            yield from names

    def _pick(self, role, chance, fits=lambda process: True):
        candidates = []
        for runner in self._fleet.runners:
            for process in runner.processes()[role]:
                with suppress(psutil.Error):
                    candidates += [process] if _can_act(process) and fits(process) else []
        return [candidates[int(chance.random() * len(candidates))]] if candidates else []

    def _kill(self, role, chance):
        _send(victims := self._pick(role, chance), signal.SIGKILL)
        return bool(victims)

    def _freeze(self, role, chance):
        until = time.monotonic() + chance.uniform(*FREEZE_SECONDS)
        _send(victims := self._pick(role, chance), signal.SIGSTOP)
        self._frozen.append([until, victims])
        return bool(victims)

    def _freeze_watchdog(self, chance):
        seconds = chance.uniform(0.5, 3)
        victims = self._pick("watchdog", chance, lambda watchdog: _can_act(psutil.Process(watchdog.ppid())))
        _send(victims, signal.SIGSTOP)
        time.sleep(seconds)
        _send(victims, signal.SIGCONT)
        return bool(victims)

    def _freeze_machine(self, chance):
        """The jobs freeze first and thaw last: their watchdogs are promised a moment in which to act."""
        roles, seconds = chance.choice(self._fleet.runners).processes(), chance.uniform(*FREEZE_SECONDS)
        jobs = roles.pop("job", [])
        others = [process for processes in roles.values() for process in processes]
        _send([*jobs, *others], signal.SIGSTOP)
        time.sleep(seconds)
        _send(others, signal.SIGCONT)
        self._frozen = [[when, [p for p in frozen if p not in jobs]] for when, frozen in self._frozen]
        self._frozen.append([time.monotonic() + 1, jobs])

    def _restart(self, number, everything, chance):
        runner = chance.choice(self._fleet.runners)
        victims = [runner.dispatcher]
        if everything:
            victims = [process for processes in runner.processes().values() for process in processes]
        self._fleet.replace(runner)
        _send(victims, number)

    def _outage(self, begin, end, chance):
        note("database down")
        begin()
        time.sleep(chance.uniform(0, 4))
        end()
        note("database up")

    def _stall(self, chance):
        note("database down")
        self._proxy.stall()
        note("database up")

    def _step_clock(self, chance):
        clock = self._server.clock
        clock.step(-120 if clock.offset else 120)

    def _take_connections(self, chance):
        """The job processes that are new meanwhile get none."""
        until = time.monotonic() + chance.uniform(1, 3)
        with Hog() as hog:
            self._kill("job", chance)
            while time.monotonic() < until:
                hog.take()
                time.sleep(0.05)

    def _limit_processes(self, chance):
        """One job process dies, so that another is needed."""
        limit_processes(self._fleet.survivors(), True)
        self._kill("job", chance)
        time.sleep(chance.uniform(1, 3))
        limit_processes(self._fleet.survivors(), False)
