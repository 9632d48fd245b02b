"""Which jobs a seed gives."""

import random
from dataclasses import dataclass

CATEGORY_LIMITS = {"SERIAL": 1, "PAIR": 2, "POSTING": 4}
RUNNERS = 3
WORKERS = 3
COMPANIES = 40
#: The key of the user who owns every fifth job.
OWNER = 1
LINES_PER_POSTING = 3
#: Several leases long.
LONG_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    max_attempts: int = 1
    #: How long the first attempt works. Later ones are always short.
    seconds: float = 0
    #: This many attempts end by `failure`: "raise", "crash" or "hang".
    failures: int = 0
    failure: str = "raise"
    category: str | None = None
    #: Makes it an atomic posting, with the company as its concurrency key.
    company: str = ""
    #: Calls `check_stop()`.
    polite: bool = False
    recurring: bool = False
    #: Its worker is frozen under the first attempt until another worker has taken the job over.
    cut_off: bool = False


RECURRING = [
    Plan(name="recurring-sound", recurring=True, max_attempts=2, seconds=0.05),
    Plan(name="recurring-doomed", recurring=True, max_attempts=2, failures=2),
]


def one_offs(count, seed):
    chance = random.Random(f"jobs {seed}")
    spacing = max(min(250, count // 8), 1)
    return [
        _long(number, number // spacing) if number % spacing == 0 else _short(number, chance)
        for number in range(count)
    ]


def _long(number, turn):
    common = {"name": f"long-{number}", "seconds": LONG_SECONDS, "max_attempts": 3}
    company = f"long-{number}"
    return [
        Plan(**common, cut_off=True),
        Plan(**common, cut_off=True, company=company),
        Plan(**common, polite=True),
        Plan(**common, company=company),
    ][turn % 4]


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
