"""The measures. Each yields rows of the table; the figures of one row come from interleaved rounds."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from statistics import median, quantiles

import psutil
import psycopg

from . import report
from .migration import migration
from .queues import HUEY, OURS, OX, QUEUES
from .report import Row, ratio
from .rig import Rig, postgresql, rig

ROUNDS = 3
MILLION = 1_000_000

Rows = Iterator[Row]


def rounds(trials: dict[str, Callable[[], float]]) -> dict[str, float]:
    results = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    return {name: median(result[name] for result in results) for name in trials}


def rigs(stack: ExitStack, queues: Iterable[str]) -> dict[str, Rig]:
    return {queue: stack.enter_context(rig(queue)) for queue in queues}


def drain_rate(on: Rig, jobs: int, workers: int = 2, fill: str = "fill", **environment: str) -> float:
    """From the start of the first jobs to the start of the last ones."""
    on.client(fill, jobs, **environment)
    with on.workers(workers, **environment):
        stamps = on.stamps(jobs)
        # The last outcome is still being written.
        time.sleep(0.3)
    return (jobs - workers) / (stamps[jobs - 1] - stamps[0])


def fresh_drain_rate(queue: str, jobs: int, engine: str = "postgresql", **options: str) -> float:
    with rig(queue, engine) as on:
        return drain_rate(on, jobs, 2, **options)


def pickups(on: Rig, jobs: int = 70, warm_up: int = 10) -> list[float]:
    with on.workers():
        on.client("trickle", 1)
        on.stamps(1)
        began = on.client("trickle", jobs)
        started = on.stamps(jobs + 1)[1:]
    return [(start - begin) * 1000 for begin, start in zip(began, started, strict=True)][warm_up:]


def _drain_rows(jobs: int, rates: dict[str, float]) -> Rows:
    yield Row(f"Drain {jobs:,} jobs, jobs/s", rates, ratio(rates, OX), ratio(rates, HUEY))


def drain() -> Rows:
    trials = {queue: partial(fresh_drain_rate, queue, 2000) for queue in QUEUES}
    cases = {
        "The same without the receiver": partial(fresh_drain_rate, OURS, 2000, BENCH_NO_RECEIVER="1"),
        "In a category with a limit": partial(fresh_drain_rate, OURS, 2000, fill="limited"),
        "With 100 concurrency keys": partial(fresh_drain_rate, OURS, 2000, fill="keyed"),
        "With an owner": partial(fresh_drain_rate, OURS, 2000, fill="owned"),
        "As recurring entries": partial(fresh_drain_rate, OURS, 2000, fill="recurring"),
        "As `django.tasks` tasks": partial(fresh_drain_rate, OURS, 1000, fill="tasks", BENCH_TASKS="1"),
    }
    ahead = "With `claim_ahead=16` and `max_attempts=3`"
    rates = rounds(trials | cases | {ahead: partial(fresh_drain_rate, OURS, 6000, fill="ahead")})
    peers = {queue: rates[queue] for queue in QUEUES}
    report.write_chart(peers)
    yield from _drain_rows(2000, peers)
    for case in cases:
        yield Row(f"{case}, jobs/s", {OURS: rates[case]}, ratio(peers | {OURS: rates[case]}, OX))
    beside = peers | {OURS: rates[ahead]}
    yield Row(f"{ahead}, jobs/s", {OURS: rates[ahead]}, ratio(beside, OX), ratio(beside, HUEY))


def _drain_rate_beside_blocked(jobs: int, noting: list[float]) -> float:
    with rig(OURS) as on:
        on.client("block", 20_000)
        with on.workers():
            noting.append(on.client("until_noted", 20_000))
        return drain_rate(on, jobs)


def costly_drains() -> Rows:
    noting: list[float] = []
    rates = rounds(
        {
            "alone": partial(fresh_drain_rate, OURS, 2000),
            "Jobs that fail for good": partial(fresh_drain_rate, OURS, 500, fill="failing"),
            "Jobs with `fresh_process`": partial(fresh_drain_rate, OURS, 200, fill="fresh"),
            OURS: partial(_drain_rate_beside_blocked, 2000, noting),
        }
    )
    yield Row("Beside 20,000 blocked entries, jobs/s", {OURS: rates[OURS]}, ratio(rates, "alone"))
    yield Row("Taking those out of the claim's way, once, s", {OURS: median(noting)})
    for case in list(rates)[1:3]:
        yield Row(f"{case}, jobs/s", {OURS: rates[case]})


def _drain_rate_beside_a_snapshot(jobs: int) -> float:
    with rig(OURS) as on, psycopg.connect(dbname=on.name) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        return drain_rate(on, jobs)


def long_drain() -> Rows:
    trials = {queue: partial(fresh_drain_rate, queue, 20_000) for queue in (OURS, OX, HUEY)}
    rates = rounds(trials | {"snapshot": partial(_drain_rate_beside_a_snapshot, 20_000)})
    yield from _drain_rows(20_000, rates)
    yield Row("The same while a session holds an old snapshot, jobs/s", {OURS: rates["snapshot"]})


def batches() -> Rows:
    fills = {OURS: "batch", "without": "fill"}
    rates = rounds({name: partial(fresh_drain_rate, OURS, 20_000, fill=fill) for name, fill in fills.items()})
    yield Row("Drain a batch of 20,000, jobs/s", {OURS: rates[OURS]}, ratio(rates, "without"))

    made: list[dict[str, float]] = []

    def making(function: str) -> float:
        with rig(OURS) as on:
            answer = on.client(function, 100_000)
        made.extend([answer] if function == "batch" else [])
        return 100_000 / (answer["rate"] if function == "batch" else answer)

    seconds = rounds({OURS: partial(making, "batch"), "`enqueue_many`": partial(making, "many")})
    yield Row("Making a batch of 100,000, s", {OURS: seconds[OURS]}, ratio(seconds, "`enqueue_many`"))
    yield Row("Memory that this takes, MB", {OURS: median(each["growth"] for each in made)})
    with rig(OURS) as on:
        on.client("batch", 100_000)
        cancelling = on.client("cancel_batch", 100_000)
    yield Row("Cancelling it, until none can start, s", {OURS: cancelling["decided"]})
    yield Row("Until each is cancelled, s", {OURS: cancelling["done"]})
    with rig(OURS) as on:
        on.client("batch", 100_000)
        for name, times in on.client("batch_pages", 7, BENCH_SITE="1").items():
            yield Row(f"{name}, in user lists", {OURS: times})


def partitions() -> Rows:
    def rate(count: int) -> float:
        """Of the first 10,000 jobs, so that even 10,000 partitions are all still waiting."""
        with rig(OURS) as on:
            on.client("partitioned" if count else "fill", 20_000, BENCH_PARTITIONS=str(count))
            with on.workers():
                stamps = on.stamps(10_000)
        return 9_998 / (stamps[9_999] - stamps[0])

    counts = {"without": 0, "3": 3, "1,000": 1000, "10,000": 10_000}
    rates = rounds({name: partial(rate, count) for name, count in counts.items()})
    for name in list(counts)[1:]:
        ours = {OURS: rates[name]}
        yield Row(f"Drain {name} partitions, jobs/s", ours, ratio(rates | ours, "without"))


def rate_limits() -> Rows:
    for limit in (10, 100):
        rates = rounds(
            {OURS: partial(fresh_drain_rate, OURS, limit * 15, fill="rate_limited", BENCH_RATE=f"{limit}/s")}
        )
        yield Row(
            f"Drain under `{limit}/s`, jobs/s",
            rates,
            ratio(rates | {"the limit": limit}, "the limit"),
        )
    with rig(OURS) as on:
        on.client("rate_limited", 10_000, BENCH_RATE="1/h")
        yield from _cost_of_waiting(on, "While 10,000 wait for `1/h`")


def pickup() -> Rows:
    times: dict[str, list[float]] = {queue: [] for queue in QUEUES}
    with ExitStack() as stack:
        for queue, on in [*rigs(stack, QUEUES).items()] * ROUNDS:
            times[queue] += pickups(on)
    medians = {queue: median(each) for queue, each in times.items()}
    yield Row("Enqueue to start, median, ms", medians, ratio(medians, HUEY))
    yield Row(
        "Enqueue to start, p99, ms",
        {q: quantiles(t, n=100, method="inclusive")[98] for q, t in times.items()},
    )


def enqueue() -> Rows:
    with ExitStack() as stack:
        on = rigs(stack, QUEUES)
        trials = {
            queue: partial(on[queue].client, "one_by_one", 1000, BENCH_NO_RECEIVER="1") for queue in QUEUES
        }
        rates = rounds(trials | {"many": partial(on[OURS].client, "many", 10_000, BENCH_NO_RECEIVER="1")})
    many = {OURS: rates.pop("many"), "one by one": rates[OURS]}
    yield Row("Enqueue one by one, jobs/s", rates, ratio(rates, OX))
    yield Row("`enqueue_many` of 10,000, jobs/s", {OURS: many[OURS]}, ratio(many, "one by one"))


def _cost_of_waiting(on: Rig, name: str, seconds: int = 60) -> Rows:
    """A whole minute, so that the dispatcher's once-a-minute maintenance is in it."""
    with on.workers(BENCH_COUNT_STATEMENTS="1"):
        time.sleep(4)
        statements, cpu = len(on.stamps()), on.total(lambda process: sum(process.cpu_times()[:4]))
        time.sleep(seconds)
        rate = (len(on.stamps()) - statements) / seconds
        load = (on.total(lambda process: sum(process.cpu_times()[:4])) - cpu) / seconds * 100
    yield Row(f"{name}, SQL statements/s", {OURS: rate})
    yield Row(f"{name}, % of a core", {OURS: load})


def idle() -> Rows:
    with rig(OURS) as on:
        yield from _cost_of_waiting(on, "Idle")


def _cpu_seconds(on: Rig) -> dict[str, float]:
    """PostgreSQL must run on this machine."""
    sessions = postgresql(f"SELECT pid FROM pg_stat_activity WHERE datname = '{on.name}'")
    seconds = dict.fromkeys(("worker", "job process"), 0.0)
    seconds["PostgreSQL"] = sum(sum(psutil.Process(pid).cpu_times()[:2]) for (pid,) in sessions)
    for process in (processes := on.processes()):
        # Above a job process are its watchdog, its worker, the sentinel and the dispatcher.
        is_job = len(set(process.parents()) & set(processes)) == 4
        seconds["job process" if is_job else "worker"] += sum(process.cpu_times()[:2])
    return seconds


def _cpu_per_job(queue: str, fill: str) -> dict[str, float]:
    with rig(queue) as on:
        on.client(fill, 6000)
        with on.workers():
            (first, before), (last, after) = ((len(on.stamps(n)), _cpu_seconds(on)) for n in (500, 5000))
    return {part: (after[part] - before[part]) * 1000 / (last - first) for part in after}


def cpu() -> Rows:
    cases = [(OURS, "fill"), (OURS, "ahead"), (OX, "fill")]
    plain, ahead, ox = zip(*([_cpu_per_job(*case) for case in cases] for _ in range(ROUNDS)), strict=True)
    for part in plain[0]:
        yield Row(f"CPU per job, {part}, ms", {OURS: median(each[part] for each in plain)})
        yield Row("The same with `claim_ahead=16`, ms", {OURS: median(each[part] for each in ahead)})
    totals = {name: median(sum(each.values()) for each in runs) for name, runs in ((OURS, plain), (OX, ox))}
    yield Row("CPU per job in all, ms", totals, ratio(totals, OX))


def _megabytes(on: Rig) -> float:
    return on.total(lambda process: process.memory_full_info().pss) / 2**20


def memory() -> Rows:
    def after_jobs(on: Rig, workers: int = 2) -> float:
        on.client("fill", 300)
        with on.workers(workers):
            on.stamps(300)
            time.sleep(1)
            return _megabytes(on)

    with ExitStack() as stack:
        sizes = rounds(
            {queue: partial(after_jobs, on) for queue, on in rigs(stack, (OURS, OX, HUEY)).items()}
        )
    yield Row("Memory (PSS), MB", sizes, ratio(sizes, OX))
    with rig(OURS) as on:
        yield Row("Memory of each further worker, MB", {OURS: (after_jobs(on, 8) - sizes[OURS]) / 6})
    with rig(OURS) as on:
        on.client("fill", 100_000)
        with on.workers():
            early, late = ((on.stamps(jobs), _megabytes(on))[1] for jobs in (10_000, 100_000))
    yield Row("Memory after 100,000 jobs, MB", {OURS: late}, f"{late / early:.2f}x that after 10,000")


def crowded() -> Rows:
    with rig(OURS) as full, rig(OURS) as empty:
        full.client("crowd", MILLION)
        both = {OURS: full, "empty": empty}
        rates = rounds({name: partial(drain_rate, on, 2000, fill="many") for name, on in both.items()})
        times = rounds({name: partial(lambda on: median(pickups(on)), on) for name, on in both.items()})
        pages = full.client("pages", 7, BENCH_SITE="1")
    yield Row("Drain among a million rows, jobs/s", {OURS: rates[OURS]}, ratio(rates, "empty"))
    yield Row("Enqueue to start among them, ms", {OURS: times[OURS]}, ratio(times, "empty"))
    print("Pages:", ", ".join(f"{name} {times:.1f}x" for name, times in pages.items()), file=sys.stderr)
    slowest = max(pages, key=pages.__getitem__)
    yield Row(f"Slowest page among them ({slowest}), in user lists", {OURS: pages[slowest]})


def same_second() -> Rows:
    fills = {OURS: "recurring", "one-offs": "fill"}
    rates = rounds({name: partial(fresh_drain_rate, OURS, 10_000, fill=fill) for name, fill in fills.items()})
    seconds = {name: 10_000 / rate for name, rate in rates.items()}
    yield Row("10,000 recurring entries due at once, s", {OURS: seconds[OURS]}, ratio(seconds, "one-offs"))


def scaling() -> Rows:
    settled: list[float] = []

    def rate(workers: int) -> float:
        whole = drain_rate(on, 30 * workers, workers, BENCH_SLEEP="0.1")
        if workers == 32:
            stamps = on.stamps()[10 * workers : 28 * workers]
            settled.append((len(stamps) - 1) / (stamps[-1] - stamps[0]))
        return whole

    with rig(OURS) as on:
        rates = rounds({str(workers): partial(rate, workers) for workers in (1, 8, 32)})
    for workers in (8, 32):
        both = {OURS: rates[str(workers)], "linear": rates["1"] * workers}
        yield Row(f"{workers} workers, jobs of 100 ms, jobs/s", {OURS: both[OURS]}, ratio(both, "linear"))
    both[OURS] = median(settled)
    yield Row("The same once all 32 have connected, jobs/s", {OURS: both[OURS]}, ratio(both, "linear"))


def other_databases() -> Rows:
    engines = {"SQLite": "sqlite3"} | ({"MariaDB": "mysql"} if find_spec("MySQLdb") else {})
    for name, engine in engines.items():
        rates = rounds({queue: partial(fresh_drain_rate, queue, 500, engine) for queue in (OURS, OX)})
        yield Row(f"Drain 500 jobs on {name}, jobs/s", rates, ratio(rates, OX))


MEASURES = (
    drain,
    costly_drains,
    long_drain,
    batches,
    partitions,
    rate_limits,
    pickup,
    enqueue,
    idle,
    cpu,
    memory,
    crowded,
    same_second,
    scaling,
    other_databases,
    migration,
)


def main(wanted: list[str]) -> None:
    if unknown := set(wanted) - {measure.__name__ for measure in MEASURES}:
        sys.exit(f"No such measure: {', '.join(unknown)}.")
    if postgresql("SHOW fsync") + postgresql("SHOW synchronous_commit") != [("on",), ("on",)]:
        sys.exit("The benchmark needs a PostgreSQL with fsync and synchronous_commit on.")
    print(report.heading(postgresql("SHOW server_version")[0][0]))
    for measure in MEASURES:
        if not wanted or measure.__name__ in wanted:
            for row in measure():
                print(row, flush=True)


if __name__ == "__main__":
    ROUNDS = int(sys.argv[1])
    main(sys.argv[2:])
