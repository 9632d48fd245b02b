"""A case for each rule, each term and each language. A new one that lacks its case fails here."""

from datetime import date

import pytest

from django_jobqueue.scheduling import DateFormulaError, calc_date, to_english, to_language
from django_jobqueue.scheduling.formula.terms import ENGLISH, LETTERS
from django_jobqueue.scheduling.kinds import Kind, kind_of
from tests.scheduling.helpers import WORKDAYS, assert_runs, at, one_off, schedule

#: Each is switched on at noon on Thursday, 7 January 2027.
RULES = {
    Kind.ONE_OFF: (one_off(start="15:00"), ["01-07 15:00"]),
    Kind.FORMULA: (schedule("06:00", formula="CM+5D"), ["02-05 06:00", "03-05 06:00", "04-05 06:00"]),
    Kind.CRON: (schedule(cron="15 9 * * fri,mon"), ["01-08 09:15", "01-11 09:15", "01-15 09:15"]),
    Kind.WHOLE_DAYS: (
        schedule("13:00", minutes=2880, days=WORKDAYS),
        ["01-07 13:00", "01-11 13:00", "01-13 13:00"],
    ),
    Kind.INTERVAL: (schedule("08:00", "14:00", minutes=100), ["01-07 12:00", "01-07 13:40", "01-08 08:00"]),
    Kind.DAILY: (schedule("07:30", days=WORKDAYS), ["01-08 07:30", "01-11 07:30", "01-12 07:30"]),
    Kind.CONTINUOUS: (
        schedule(end="12:01", rerun_delay=40),
        ["01-07 12:00", "01-07 12:00:40", "01-08 00:00"],
    ),
}

#: From Tuesday, 29 February 2028, in ISO week 9: with a plus, and with a minus.
LEAP_DAY = date(2028, 2, 29)
TERMS = {
    "3D": ("2028-03-03", "2028-02-26"),
    "3WD": ("2028-03-03", "2028-02-26"),
    "3W": ("2028-03-21", "2028-02-08"),
    "3M": ("2028-05-29", "2027-11-29"),
    "3Q": ("2028-11-29", "2027-05-29"),
    "3Y": ("2031-02-28", "2025-02-28"),
    "CD": ("2028-02-29", "2028-02-29"),
    "CWD": ("2028-02-29", "2028-02-29"),
    "CW": ("2028-03-05", "2028-02-28"),
    "CM": ("2028-02-29", "2028-02-01"),
    "CQ": ("2028-03-31", "2028-01-01"),
    "CY": ("2028-12-31", "2028-01-01"),
    "D3": ("2028-03-03", "2028-02-03"),
    "WD3": ("2028-03-01", "2028-02-23"),
    "W3": ("2029-01-15", "2028-01-17"),
    "M3": ("2028-03-01", "2027-03-01"),
    "Q3": ("2028-07-01", "2027-07-01"),
    "Y3": ("2103-01-01", "2103-01-01"),
}

#: "CM+1D" and "-WD1+2W-CQ+CY" in each language.
SPELLINGS = {
    "en": ("CM+1D", "-WD1+2W-CQ+CY"),
    "cs": ("BM+1D", "-DT1+2T-BK+BR"),
    "da": ("LM+1D", "-UD1+2U-LK+LÅ"),
    "de": ("LM+1T", "-WT1+2W-LQ+LJ"),
    "es": ("PM+1D", "-DS1+2S-PT+PA"),
    "fi": ("NK+1P", "-VP1+2VI-NQ+NV"),
    "fr": ("FM+1J", "-JS1+2S-FT+FA"),
    "is": ("LM+1D", "-VD1+2V-LF+LÁ"),
    "it": ("CM+1G", "-GS1+2S-CT+CA"),
    "nb": ("NM+1D", "-UD1+2U-NK+NÅ"),
    "nl": ("LM+1D", "-WD1+2W-LK+LJ"),
    "pl": ("BM+1D", "-DT1+2T-BK+BR"),
    "pt": ("CM+1D", "-DS1+2S-CT+CA"),
    "sv": ("LM+1D", "-VD1+2V-LK+LÅ"),
}


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind is not Kind.NO_RULE], ids=str)
def test_rule(kind):
    plan, runs = RULES[kind]
    assert kind_of(plan) is kind
    assert_runs(plan, "01-07 12:00", *runs)
    assert len(plan.upcoming(9, at("01-07 12:00"))) == (1 if kind is Kind.ONE_OFF else 9)


@pytest.mark.parametrize("unit", ENGLISH[1:])
@pytest.mark.parametrize("form", ["3{}", "C{}", "{}3"])
def test_term(form, unit):
    term = form.format(unit)
    assert tuple(str(calc_date(sign + term, LEAP_DAY)) for sign in "+-") == TERMS[term]


@pytest.mark.parametrize(
    "term", ["D0", "D32", "WD0", "WD8", "W0", "W54", "M0", "M13", "Q0", "Q5", "Y100", "10000D"]
)
def test_a_number_out_of_its_terms_range(term):
    with pytest.raises(DateFormulaError):
        calc_date(term, LEAP_DAY)


@pytest.mark.parametrize("language", LETTERS)
def test_letters(language):
    for english, local in zip(SPELLINGS["en"], SPELLINGS[language], strict=True):
        assert (to_english(local, language), to_language(english, language)) == (english, local)
        assert calc_date(local, LEAP_DAY, language) == calc_date(english, LEAP_DAY)
