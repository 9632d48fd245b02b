import os
import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from django_jobqueue.scheduling import DateFormulaError, calc_date, to_english, to_language
from django_jobqueue.scheduling.formula.terms import LETTERS

DAY = date(2027, 5, 19)  # a Wednesday in ISO week 20

FROM_DAY = """
    10D 2027-05-29  3WD 2027-05-22  -2W 2027-05-05  2M 2027-07-19  3Q 2028-02-19  -1Y 2026-05-19
    CW 2027-05-23  -CW 2027-05-17  CM 2027-05-31  -CM 2027-05-01  CQ 2027-06-30  -CQ 2027-04-01
    CY 2027-12-31  -CY 2027-01-01  CD 2027-05-19  -CWD 2027-05-19
    WD3 2027-05-26  WD4 2027-05-20  WD1 2027-05-24  -WD3 2027-05-12  -WD2 2027-05-18  -WD7 2027-05-16
    D20 2027-05-20  D19 2027-06-19  -D18 2027-05-18  -D19 2027-04-19  -D31 2027-04-30
    M6 2027-06-01  M5 2028-05-01  -M4 2027-04-01  -M5 2026-05-01
    Q3 2027-07-01  Q2 2028-04-01  -Q2 2027-04-01  -Q3 2026-07-01
    W21 2027-05-24  W20 2028-05-15  -W19 2027-05-10  -W20 2026-05-11  W53 2027-12-27  -W53 2026-12-28
    Y28 2028-01-01  Y27 2127-01-01  -Y28 2028-01-01  Y0 2100-01-01
    CM+1M 2027-06-30  CM+1M+1M 2027-07-30  CM+2M 2027-07-31  CM+1D 2027-06-01  1D+CM 2027-05-31
""".split()  # noqa: SIM905


@pytest.mark.parametrize(("formula", "expected"), list(zip(FROM_DAY[::2], FROM_DAY[1::2], strict=True)))
def test_terms(formula, expected):
    assert calc_date(formula, DAY) == date.fromisoformat(expected)


@pytest.mark.parametrize("formula", ["cm+1d", "  CM+1D ", "C M + 1 D", "<CM+1D>", "<CM><+1D>", "+CM+001D"])
def test_case_spaces_and_brackets_are_ignored(formula):
    assert calc_date(formula, DAY) == date(2027, 6, 1)
    assert to_english(formula, "en") == "CM+1D"


@pytest.mark.parametrize("formula", ["", "  ", "<>"])
def test_blank_changes_nothing(formula):
    assert calc_date(formula, DAY) == DAY
    assert to_english(formula, "de") == ""


def test_a_datetime_counts_as_its_date():
    assert calc_date("1D", datetime(2027, 5, 19, 8)) == date(2027, 5, 20)


@pytest.mark.parametrize(
    ("formula", "position", "cause"),
    [
        ("1M1D", 3, "needs + or -"),
        ("1D+", 4, "term is missing"),
        ("1D+-1D", 4, "term is missing"),
        ("15", 3, "unit is missing"),
        ("C", 2, "unit is missing"),
        ("1D+M", 5, "number is missing"),
        ("10000D", 1, "from 0 to 9999"),
        ("D32", 2, "from 1 to 31"),
        ("M13", 2, "from 1 to 12"),
        ("Q5", 2, "from 1 to 4"),
        ("1X", 2, '"X" is not allowed'),
        ("²D", 1, "not allowed"),
        ("<" + "0" * 29 + "1D>", 33, "at most 32"),
        ("1D+9999Y-9999Y", 3, "leaves the range"),
    ],
)
def test_an_error_names_place_and_cause(formula, position, cause):
    with pytest.raises(DateFormulaError, match=f"position {position}:") as raised:
        calc_date(formula, DAY)
    assert cause in str(raised.value)
    assert isinstance(raised.value, ValueError)


def test_thirty_two_characters_are_allowed():
    assert calc_date("<" + "0" * 28 + "1D>", DAY) == date(2027, 5, 20)


@pytest.mark.parametrize(("formula", "day"), [("-1D", date(1, 1, 2)), ("1D", date.max), ("CW", date.max)])
def test_the_calendar_has_ends(formula, day):
    with pytest.raises(DateFormulaError, match="range"):
        calc_date(formula, day)


def test_errors_need_no_django_set_up():
    code = "from django_jobqueue.scheduling import *; import datetime; calc_date('1X', datetime.date.max)"
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, "-c", code], env=env, cwd=root, capture_output=True, text=True)
    assert "DateFormulaError" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("language", "typed", "english"),
    [
        ("de-at", "lm+1t", "CM+1D"),
        ("DE", "LM+<1D>", "CM+1D"),
        ("de", "CM+1D", "CM+1D"),
        ("pt_BR", "1A", "1Y"),
        ("no", "NÅ", "CY"),
        ("sv", "1a\N{COMBINING RING ABOVE}", "1Y"),
        ("fi", "1V+1VI+VP1", "1Y+1W+WD1"),
        ("ja", "1D", "1D"),
    ],
)
def test_forms_accept_the_language_and_english(language, typed, english):
    assert to_english(typed, language) == english


@pytest.mark.parametrize("formula", ["<1T>", "1D"])
def test_calc_date_reads_english_in_brackets_and_only_there(formula):
    with pytest.raises(DateFormulaError):
        calc_date(formula, DAY, "de")


@pytest.mark.parametrize("formula", ["1T+1J1", "1D+1Y1"])
def test_the_error_is_that_of_the_likelier_language(formula):
    with pytest.raises(DateFormulaError, match="position 6"):
        to_english(formula, "de")


def test_two_readings_are_asked_about(monkeypatch):
    monkeypatch.setitem(LETTERS, "xx", ("C", "M", "WD", "W", "D", "Q", "Y"))
    with pytest.raises(DateFormulaError, match=r"<1M> .* your language, or <1D> .* English"):
        to_english("1D", "xx")
    assert to_english("1W", "xx") == "1W"
    assert to_language("1D", "xx") == "<1D>"


def test_display_falls_back():
    longest = "+".join(["1W"] * 11)
    assert to_language(longest, "fi") == longest
    assert to_language("broken", "de") == "broken"


TERM = st.builds(
    str.format,
    st.sampled_from(["{0}{1}{2}", "{0}C{2}", "{0}{2}{1}"]),
    st.sampled_from("+-"),
    st.integers(1, 4),
    st.sampled_from(["D", "WD", "W", "M", "Q", "Y"]),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(TERM, max_size=8).map("".join), st.sampled_from(sorted(LETTERS)))
def test_display_round_trips(formula, language):
    assert to_english(to_language(formula, language), language) == formula.removeprefix("+")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("0139+-<> CDWMQYß\0", max_size=8), st.dates())
def test_no_other_exception_escapes(text, day):
    with suppress(DateFormulaError):
        assert calc_date(text, day) == calc_date(to_english(text, "en"), day)
