"""Which jobs a seed gives."""

import random
from dataclasses import asdict, dataclass, replace

CATEGORY_LIMITS = {"SERIAL": 1, "PAIR": 2, "POSTING": 4}
PARTITION_LIMITS = {"TENANTS": 2, "RATED": 1}
#: Of the category RATED.
STARTS_PER_SECOND = 5
CLOCK_STEP = "step the database's clock"
#: One runner for each. A receiver's `on_commit` callback keeps a worker from claiming with the same commit.
RECEIVERS = NO_RECEIVER, QUIET_RECEIVER, BUSY_RECEIVER = "none", "quiet", "busy"
RUNNERS = len(RECEIVERS)
WORKERS = 3
COMPANIES = 40
#: The key of the user who owns every fifth job.
OWNER = 1
LINES_PER_POSTING = 3
SNOOZE_MESSAGE = "Snoozed as planned."
#: Several leases long.
LONG_SECONDS = 10
#: Each block of jobs begins with a burst to claim ahead, a queue on one key, and a chain. It ends with
#: jobs under a rate limit and in partitions.
BLOCK, BURST, QUEUE, CHAIN, LIMITED = 170, 45, 25, 10, 20
#: A batch is enqueued after each so many jobs.
JOBS_PER_BATCH = 50
BATCH_KINDS = ("restarted", "cancelled", "growing", "failing")
CALLBACKS = ("on_complete", "on_success")


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    max_attempts: int = 1
    #: How long the first attempt works. Later ones are always short.
    seconds: float = 0
    #: This many attempts end by `failure`: "raise", "crash", "hang" or "kill worker".
    failures: int = 0
    failure: str = "raise"
    category: str | None = None
    #: Makes it an atomic posting, with the company as its concurrency key.
    company: str = ""
    #: A concurrency key for a job that is no posting.
    key: str = ""
    #: The names of its `run_after`.
    after: tuple = ()
    priority: int = 0
    rerun_delay: int = 0
    #: Calls `check_stop()`.
    polite: bool = False
    recurring: bool = False
    #: Its worker is frozen under the first attempt until another worker has taken the job over.
    cut_off: bool = False
    #: It commits this many ledger lines one by one, each with a checkpoint. A failure comes before a commit.
    steps: int = 0
    #: Each attempt snoozes once first.
    snoozes: bool = False
    #: When it is cancelled: once it is "enqueued", has "started", or "with its batch". It may succeed first.
    cancel: str = ""
    partition: str = ""
    #: The name of a member that it adds to its batch.
    adds: str = ""

    @property
    def concurrency_key(self):
        return self.company or self.key

    def as_parameters(self):
        return asdict(self) | {"after": list(self.after)}


@dataclass(frozen=True, kw_only=True)
class BatchPlan:
    name: str
    #: One of `BATCH_KINDS`.
    kind: str
    members: tuple
    #: Its cancel kills the members that run.
    stop: bool = False

    @property
    def added(self):
        return [added_member(plan.adds) for plan in self.members if plan.adds]

    @property
    def mended(self):
        """By the name of a member that fails: the plan that its entry gets for the restart."""
        doomed = [plan for plan in self.members if plan.failures >= plan.max_attempts]
        return {
            plan.name: replace(plan, name=f"{plan.name}-mended", failures=0, max_attempts=20)
            for plan in (doomed if self.kind == "restarted" else ())
        }

    @property
    def plans(self):
        return [*self.members, *self.added, *self.mended.values()]

    def callback_name(self, callback):
        return f"{self.name} {callback}"


RECURRING = [
    Plan(name="recurring-sound", recurring=True, rerun_delay=1, max_attempts=2, seconds=0.05),
    Plan(name="recurring-doomed", recurring=True, rerun_delay=1, max_attempts=2, failures=2),
]


def cycle_name(scheduled_for):
    """`None` stands for the only cycle of a one-off job."""
    return f"{scheduled_for.timestamp():.6f}" if scheduled_for else ""


def one_offs(count, seed):
    chance = random.Random(f"jobs {seed}")
    spacing = max(min(250, count // 8), 1)
    plans, chain = [], []
    for number in range(count):
        block, place = divmod(number, BLOCK)
        if number % spacing == 0:
            plans.append(_long(number, number // spacing))
        elif place < BURST:
            plans.append(_in_burst(number, place, chance))
        elif place < BURST + QUEUE:
            plans.append(_in_queue(number, place, f"key-{block}", chance))
        elif place < BURST + QUEUE + CHAIN:
            chain.append(_in_chain(number, chain, chance))
            plans.append(chain[-1])
        elif place >= BLOCK - LIMITED:
            plans.append(_limited(number, place, chance))
        else:
            chain = []
            plans.append(_interrupted(number, chance) if place % 7 == 1 else _short(number, chance))
    return plans


def batches(job_count, seed):
    chance, found = random.Random(f"batches {seed}"), []
    for number in range(job_count // JOBS_PER_BATCH):
        name, kind = f"batch-{number}", BATCH_KINDS[number % len(BATCH_KINDS)]
        members = tuple(_member(name, kind, place, chance) for place in range(8))
        found.append(BatchPlan(name=name, kind=kind, members=members, stop=chance.random() < 0.5))
    return found


def _member(batch, kind, place, chance):
    """Only those that are meant to may fail for good, so that the batch's status is known."""
    name = f"{batch}-member-{place}"
    if kind in ("restarted", "failing") and place in (1, 7):
        return Plan(name=name, max_attempts=2, failures=2, failure=chance.choice(["raise", "raise", "crash"]))
    plan = Plan(
        name=name,
        max_attempts=20,
        failures=int(chance.random() < 0.25),
        rerun_delay=int(chance.random() < 0.3),
        seconds=chance.choice([0, 0, 0.05]),
        category=chance.choice([None, None, "AHEAD"]),
        company=name if place % 3 == 0 else "",
    )
    if kind == "cancelled":
        # Two at a time, so that some still wait when the cancel comes.
        return replace(plan, cancel="with its batch", category="TENANTS", partition=batch, seconds=0.3)
    return replace(plan, adds=f"{name}-added") if kind == "growing" and place in (2, 7) else plan


def added_member(name):
    return Plan(name=name, max_attempts=20, failures=1)


def _limited(number, place, chance):
    category = "RATED" if place % 2 else "TENANTS"
    return Plan(
        name=f"{category.lower()}-{number}",
        category=category,
        partition=chance.choice(["north", "north", "north", "south", ""]),
        seconds=chance.choice([0, 0.02, 0.3] if category == "RATED" else [0.1, 0.3]),
        max_attempts=3,
        failures=int(chance.random() < 0.3),
        failure="crash" if chance.random() < 0.2 else "raise",
    )


def _in_burst(number, place, chance):
    """Most are instant, so workers claim ahead. A slow one makes them release the rest."""
    common = {"name": f"burst-{number}", "category": "AHEAD"}
    if place == 25:
        return Plan(**common, max_attempts=3, failures=1, failure="kill worker")
    # Claimed along with those just before it, it would fail for good without a start.
    if place == 28:
        return Plan(**common, max_attempts=1)
    seconds = 0.15 if place % 6 == 5 else 0
    return Plan(**common, max_attempts=chance.choice([2, 3]), seconds=seconds, failures=int(place % 20 == 12))


def _in_queue(number, place, key, chance):
    """One key across several lanes. Each way in which a run can end must let the next one start."""
    (failures,) = chance.choices([0, 1, 3], [65, 27, 8])
    return Plan(
        name=f"queued-{number}",
        key=key,
        category=chance.choice([None, None, "AHEAD", "PAIR"]),
        priority=chance.choice([0, 0, 0, 1]),
        seconds=chance.choice([0, 0, 0.02]),
        max_attempts=3,
        failures=failures,
        failure="crash" if chance.random() < 0.1 else "raise",
        rerun_delay=int(chance.random() < 0.3),
        snoozes=place % 12 == 2,
        cancel="enqueued" if place % 12 == 7 else "",
    )


def _in_chain(number, earlier, chance):
    """It waits for one or two of the last three. None may fail for good, or the rest would rightly wait."""
    needed = chance.sample(earlier[-3:], min(len(earlier), chance.choice([1, 1, 2])))
    return Plan(
        name=f"chained-{number}",
        after=tuple(plan.name for plan in needed),
        category=chance.choice([None, "AHEAD"]),
        key=chance.choice(["", "", f"chain-{number // BLOCK}"]),
        seconds=chance.choice([0, 0.02, 0.06]),
        max_attempts=20,
        failures=int(chance.random() < 0.3),
    )


def _long(number, turn):
    common = {"name": f"long-{number}", "seconds": LONG_SECONDS, "max_attempts": 3}
    company = f"long-{number}"
    return [
        Plan(**common, priority=10, cut_off=True),
        Plan(**common, priority=10, cut_off=True, company=company),
        Plan(**common, polite=True),
        Plan(**common, company=company),
    ][turn % 4]


def _interrupted(number, chance):
    common = {"max_attempts": 20, "category": chance.choice([None, "AHEAD", "PAIR"])}
    if number % 3 == 0:
        failure, snoozes = chance.choice(["raise", "raise", "crash"]), chance.random() < 0.5
        return Plan(**common, name=f"stepped-{number}", steps=6, failures=2, failure=failure, snoozes=snoozes)
    if number % 3 == 1:
        return Plan(**common, name=f"snoozing-{number}", snoozes=True, failures=chance.choice([0, 1]))
    name = f"cancelled-{number}"
    kind = chance.choice([{"polite": True}, {"polite": True, "steps": 6}, {"company": name}])
    return Plan(**common, **kind, name=name, cancel="started", seconds=chance.choice([0.1, 1]))


def _short(number, chance):
    kind = chance.choices(
        ["plain", "posting", "flaky", "doomed", "crash", "hang"], [630, 200, 100, 60, 8, 2]
    ).pop()
    # Without a few slower ones, nearly every kill would land between two jobs.
    (seconds,) = chance.choices([0, 0.005, 0.02, 0.06, 0.6], [40, 20, 20, 14, 6])
    common = {"name": f"{kind}-{number}", "seconds": seconds}
    if kind == "posting":
        company, crashes = f"company-{chance.randrange(COMPANIES)}", int(chance.random() < 0.05)
        return Plan(
            **common, category="POSTING", company=company, max_attempts=20, failures=crashes, failure="crash"
        )
    most = chance.choice([1, 2, 3, 5])
    return Plan(
        **common,
        category=chance.choices([None, "AHEAD", "SERIAL", "PAIR"], [45, 40, 5, 10]).pop(),
        max_attempts=most,
        failures={"plain": 0, "flaky": most - 1, "doomed": most}.get(kind, 1),
        failure=kind if kind in ("crash", "hang") else "raise",
        polite=chance.random() < 0.3,
    )
