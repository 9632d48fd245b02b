"""Published Business Central results and sample schedules, kept outside the repository."""

import json
from datetime import date, datetime, time
from pathlib import Path

import pytest

from django_jobqueue.scheduling import DateFormulaError, Schedule, calc_date, to_english, to_language

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
READERS = {
    "days": lambda names: frozenset(map(WEEKDAYS.index, names)),
    "starting_time": time.fromisoformat,
    "ending_time": time.fromisoformat,
    "earliest_start": datetime.fromisoformat,
    "expiration": datetime.fromisoformat,
}


def cases(file, key):
    path = CASES / file
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{path} is absent"))]
    found = json.loads(path.read_text(encoding="utf-8"))[key]
    return list(found.items()) if isinstance(found, dict) else found


@pytest.mark.parametrize("case", cases("schedules.json", "cases"), ids=lambda case: case and case["name"])
def test_schedule(case):
    fields = {
        name: READERS[name](value) if name in READERS else value for name, value in case["entry"].items()
    }
    schedule = Schedule(recurring=True, **fields)
    runs = schedule.upcoming(case.get("count", len(case["runs"])), datetime.fromisoformat(case["after"]))
    assert runs == [datetime.fromisoformat(run) for run in case["runs"]]


@pytest.mark.parametrize("case", cases("date_formulas.json", "valid"), ids=str)
def test_valid_formula(case):
    formula, start, expected = case
    assert calc_date(formula, date.fromisoformat(start)) == date.fromisoformat(expected)


@pytest.mark.parametrize("formula", cases("date_formulas.json", "invalid"))
def test_invalid_formula(formula):
    with pytest.raises(DateFormulaError):
        calc_date(formula, date(2024, 1, 15))


@pytest.mark.parametrize("case", cases("date_formulas.json", "letters"), ids=lambda case: case and case[0])
def test_letters(case):
    language, letters = case
    for unit in ("D", "WD", "W", "M", "Q", "Y"):
        local = "2{unit}-{current}{unit}+{unit}3".format(unit=letters[unit], current=letters["C"])
        english = f"2{unit}-C{unit}+{unit}3"
        assert to_english(local.lower(), language) == english
        assert to_language(english, language) == local
        assert calc_date(local, date(2024, 1, 15), language) == calc_date(english, date(2024, 1, 15))
