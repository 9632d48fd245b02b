"""python -m tests.soak: exits 0 if every promise held, and 1 if not."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import django
import pytest

from tests.soak.checker import Checker
from tests.support.proxy import Proxy
from tests.support.servers import PostgreSQL
from tests.support.shortages import Clock

SHOWN_PER_RULE = 5


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.soak", description=sys.modules[__package__].__doc__
    )
    parser.add_argument(
        "--jobs", type=int, default=20_000, help="one-off jobs outside batches (default %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=1, help="decides the jobs and the order of the faults")
    parser.add_argument("--pause", type=float, default=0.8, help="mean seconds between faults")
    parser.add_argument("--cut-off-only", action="store_true", help="only freeze workers under long jobs")
    parser.add_argument("--without-fencing", action="store_true", help="break the queue: the soak must fail")
    parser.add_argument("--keep", action="store_true", help="keep the journal and the logs of a pass too")
    options = parser.parse_args()
    if options.jobs < 1 or not 0 <= options.pause <= 10:
        parser.error("--jobs must be at least 1, and --pause from 0 to 10")
    return options


class ServerWithClock(PostgreSQL):
    def prepare(self):
        super().prepare()
        self.clock = Clock(self.directory)

    def command(self):
        return [
            "env",
            *(f"{name}={value}" for name, value in self.clock.environment.items()),
            *super().command(),
        ]


def soak(options, directory):
    with ServerWithClock() as server, Proxy(server.database()) as proxy:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="tests.soak.settings",
            SOAK_DATABASE=json.dumps(server.database()),
            SOAK_DIRECTORY=str(directory),
            SOAK_WITHOUT_FENCING="1" * options.without_fencing,
        )
        django.setup()
        from tests.soak.driver import Soak

        return Soak(options, server, proxy, directory).run()


def show_figures(checker):
    plans, verdicts = checker.plans.values(), Counter(note["verdict"] for note in checker.verdicts)
    faults = Counter(note["fault"] for note in checker.notes["fault"])
    unstarted = checker.unstarted_failures()
    figures = {
        "one-off jobs": sum(not plan.recurring for plan in plans),
        "  atomic": sum(bool(plan.company) for plan in plans),
        "  others with a concurrency key": sum(bool(plan.key) for plan in plans),
        "  with prerequisites": sum(bool(plan.after) for plan in plans),
        "  with checkpoints": sum(bool(plan.steps) for plan in plans),
        "  members of batches": sum(len(batch.plans) for batch in checker.evidence.batches),
        "runs": len(checker.runs),
        "  cut short": sum(run.last_event not in ("done", "fail", "snoozing") for run in checker.runs),
        **checker.paths(),
        **checker.rare_paths(),
        "releases in all": len(checker.notes["release"]),
        "attempts that faults cost": len(checker.unplanned_failures()),
        "attempts lost before their start": len(unstarted),
        "successes": verdicts["success"],
        "final failures": verdicts["final failure"],
        "  killed between claim and start": sum(note["verdict"] == "final failure" for note in unstarted),
        "  whose after-commit signal a fault took": len(checker.unsignalled_final_failures()),
        "ledger lines": len(checker.evidence.ledger),
        "faults": faults.total(),
        **{f"  {name}": count for name, count in sorted(faults.items())},
    }
    for name, value in figures.items():
        print(f"{name:<44}{value:>7}")


def main():
    options, started = parse_options(), time.monotonic()
    # Unwinding ends the dispatchers and the server.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="jobqueue-soak-"))
    print(f"Seed {options.seed}; the journal and the dispatchers' logs are in {directory}", flush=True)
    checker = Checker(soak(options, directory))
    show_figures(checker)
    broken = Counter()
    for rule, detail in checker.violations():
        broken[rule] += 1
        if broken[rule] <= SHOWN_PER_RULE:
            print(f"BROKEN: {rule}: {detail}")
    verdict = f"{broken.total()} violations" if broken else "Every promise held"
    print(f"{verdict}, in {time.monotonic() - started:.0f} s.")
    if not broken and not options.keep:
        shutil.rmtree(directory)
    return 1 if broken else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pytest.skip.Exception as missing:
        sys.exit(f"The soak starts a PostgreSQL server of its own, but {missing}.")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
