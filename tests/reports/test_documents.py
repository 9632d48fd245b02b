"""What makes a table fit to hand over: its options, its totals, and the project's way to write numbers."""

import enum
import logging
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, localcontext

import pytest
import time_machine
from django import forms
from django.contrib.auth.models import Group

from django_jobqueue import enqueue, registry, report
from django_jobqueue.reports import Table, pdf_file, xlsx_file
from django_jobqueue.testing import run_due
from tests.reports.readers import csv_rows, pdf_pages, workbook

NOVEMBER = date(2026, 11, 30)
SALES = Table(
    {"name": "Name", "year": "Year", "amount": "Amount", "pieces": "Pieces"},
    [("a", 2026, Decimal("1234567.5"), 1000), ("b", 2026, Decimal("-0.25"), None), ("c", 2026, None, 234)],
    totals=["amount", "Pieces"],
)


class Options(forms.Form):
    as_of = forms.DateField(label="Key date", required=False)
    groups = forms.ModelMultipleChoiceField(Group.objects.order_by("name"), required=False)
    basis = forms.ChoiceField(choices=[("Dates", [("due", "Due date")])], initial="due")
    detailed = forms.BooleanField(required=False)
    note = forms.CharField(required=False)
    bank_login = forms.CharField(widget=forms.PasswordInput, required=False)


class Rounding(enum.Enum):
    TO_THOUSANDS = 1000


def with_form(job):
    job.parameters["as_of"] = job.parameters["as_of"] or NOVEMBER
    job.parameters["currency"] = "EUR"
    return ["Number"], [[number] for number in range(70)]


def with_arguments(
    job, group: Group, rounding: Rounding = Rounding.TO_THOUSANDS, api_key: str = "hunter2-default"
):
    return ["Number"], [[1]]


@pytest.fixture
def run(db, monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))

    def run(function, output, **fields):
        form = Options if function is with_form else None
        report(function.__name__, "Balances", form=form)(function)
        with time_machine.travel(datetime(2026, 12, 1, 6, 5, tzinfo=UTC), tick=False):
            enqueue(function, report_output_type=output, time_zone="Europe/Berlin", **fields)
            (log,) = run_due()
        return log

    return run


def texts(log):
    return [" ".join(page.extract_text().split()) for page in pdf_pages(log)]


def test_a_pdf_names_the_options_that_were_used_and_who_ran_it(run, make_user):
    groups = [Group.objects.create(name=name) for name in ("North", "South")]
    parameters = {"groups": groups, "bank_login": "hunter2", "note": "ask for hunter2"}
    first, second = texts(run(with_form, "pdf", parameters=parameters, user=make_user("jörg")))
    assert first.startswith(
        "Balances Key date 11/30/2026 Groups North; South Basis Due date Detailed No "
        "Note ask for ******** Bank login ******** Currency EUR Number 0 1"
    )
    assert first.endswith("Run by jörg on 12/01/2026 07:05 CET Page 1 of 2")
    assert all(words in second for words in ("Key date: 11/30/2026", "North; South", "jörg", "Page 2 of 2"))
    assert "hunter2" not in first + second


def test_arguments_are_named_with_their_defaults(run):
    parameters = {"group": Group.objects.create(name="North")}
    (page,) = texts(run(with_arguments, "pdf", parameters=parameters, parameter_string="token=abc all"))
    assert page.startswith(
        "Balances Group North Rounding To thousands Api key ******** Parameter String token=******** all"
    )


def test_the_record_is_named(run_report):
    assert "Group North" in texts(run_report(SALES, "pdf", record=Group.objects.create(name="North")))[0]


def test_long_options_are_cut_with_a_sign_and_push_out_no_other(run_report):
    parameters = {"a": "word " * 3000, "b": "word " * 3000, "c": "\U00050000"}
    first, second, *rest = texts(run_report((["N"], [[1]] * 60), "pdf", parameters=parameters))
    assert "word … B word" in first
    assert "word … C [U+50000]" in second
    assert rest[0].startswith("Customer list C: [U+50000] | A: word")


def test_a_workbook_ends_with_the_options(run):
    groups = [Group.objects.create(name=name) for name in ("=1+1", "South")]
    book = workbook(run(with_form, "xlsx", parameters={"groups": groups, "bank_login": "hunter2"}))
    assert (book.sheetnames, book.active["A1"].value) == (["Balances", "Options"], "Number")
    assert list(book["Options"].values) == [
        ("Report", "Balances"),
        ("Key date", datetime(2026, 11, 30)),
        ("Groups", "=1+1"),
        (None, "South"),
        ("Basis", "Due date"),
        ("Detailed", False),
        ("Note", "(empty)"),
        ("Bank login", "********"),
        ("Currency", "EUR"),
        ("Run by", "System"),
        ("Run at", datetime(2026, 12, 1, 7, 5)),
        ("Time Zone", "Europe/Berlin"),
    ]
    assert book["Options"]["B3"].data_type == "s"


def test_neither_a_title_nor_a_long_option_fails_a_workbook(run_report):
    book = workbook(run_report(SALES, "xlsx", description="options", parameters={"text": "😀" * 20_000}))
    assert book.sheetnames == ["Report", "Options"]
    assert "".join(cell.value for cell in book["Options"]["B"][1:3]) == "😀" * 20_000


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en-us", "a 2026 1,234,567.50 1,000 b 2026 -0.25 c 2026 234 Total 1,234,567.25 1,234"),
        ("de", "a 2026 1.234.567,50 1.000 b 2026 -0,25 c 2026 234 Gesamt 1.234.567,25 1.234"),
    ],
)
def test_a_pdf_writes_numbers_in_the_projects_language(language, expected, run_report, settings):
    settings.LANGUAGE_CODE = language
    assert expected in texts(run_report(SALES, "pdf"))[0]


def test_a_pdf_writes_dates_in_the_projects_language(run_report, settings):
    settings.LANGUAGE_CODE = "de"
    row = [NOVEMBER, datetime(2026, 1, 2, 3, 4, 5, 6), 1234.5, float("inf")]
    assert "30.11.2026 02.01.2026 03:04:05 1.234,5 inf" in texts(run_report((list("abcd"), [row]), "pdf"))[0]


def test_a_workbook_has_the_totals_outside_its_filter(run_report):
    log = run_report(SALES, "xlsx")
    sheet = workbook(log).active
    assert [cell.value for cell in sheet[5]] == ["Total", None, 1234567.25, 1234]
    assert (sheet["C5"].font.b, sheet["C5"].number_format) == (True, "#,##0.00")
    assert (sheet.auto_filter.ref, log.result["rows"]) == ("A1:D4", 3)


def test_totals_cover_all_sheets(run_report, monkeypatch):
    monkeypatch.setattr(xlsx_file, "SHEET_ROWS", 3)
    book = workbook(run_report(Table(["N"], iter([1, 2, 3, 4]), totals=["N"]), "xlsx"))
    assert [[row[0] for row in sheet.values] for sheet in book][:-1] == [["N", 1, 2], ["N", 3, 4], ["N", 10]]


def test_csv_holds_only_the_rows(run_report):
    assert [row[0] for row in csv_rows(run_report(SALES))] == ["Name", "a", "b", "c"]


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        ([], "Total 0"),
        ([0.1, 0.2, Decimal("0.05"), 1], "Total 1.35"),
        ([Decimal("0.00")], "Total 0.00"),
        ([Decimal("99999999.99")] * 200, "Total 19,999,999,998.00"),
        ([timedelta(minutes=50)] * 2, "Total 01:40:00"),
    ],
)
def test_totals_are_exact(cells, total, run_report, monkeypatch):
    monkeypatch.setattr(pdf_file, "_SAMPLE_ROWS", 5)
    with localcontext(prec=5):
        log = run_report(Table(["Name", "N"], (["x", cell] for cell in cells), totals=["N"]), "pdf")
    assert f"{total} Run by" in texts(log)[-1]


def test_a_table_takes_a_queryset(run_report):
    keys = [Group.objects.create(name=name).pk for name in "ab"]
    sheet = workbook(run_report(Table(["name", "id"], Group.objects, totals=["id"]), "xlsx")).active
    assert list(sheet.values)[-1] == ("Total", sum(keys))


@pytest.mark.parametrize("output", ["pdf", "xlsx"])
def test_what_cannot_be_totalled_is_named(output, run_report):
    log = run_report(Table(["N"], [[1], ["n/a"]], totals=["N"]), output)
    assert "Row 2, column “N”: “n/a” cannot be added" in log.error_message
    assert "no column “M” to total" in run_report(Table(["N"], [], totals=["M"]), output).error_message


def test_a_pdf_leaves_nothing_of_its_fonts_in_the_output(run_report, caplog):
    caplog.set_level(logging.INFO)
    assert run_report(SALES, "pdf").output == ""
    assert logging.getLogger("fontTools").level == logging.NOTSET


@pytest.mark.parametrize(
    ("table", "last"),
    [
        (Table(["N", "A"], [["x", 100 / 3], ["y", 100000 / 3]], totals=["A"]), ("Total", 33366.6666666666)),
        (Table(["N", "A", "A"], [["x", 1, 2], ["y", 3, 4]], totals=["A"]), ("Total", 4, 6)),
        (Table(["N", "A"], [["x", 1.5], ["y", float("nan")], ["z", Decimal("NaN")]], ["A"]), ("Total", 1.5)),
        (Table(["A", "Rate"], [[1, 2], [3, 4]], totals=["A"]), (4, None)),
    ],
)
def test_the_total_row_of_awkward_tables(table, last, run_report):
    assert list(workbook(run_report(table, "xlsx")).active.values)[-1] == last


def test_totalled_floats_have_thousands_separators(run_report):
    sheet = workbook(run_report(Table(["A"], [[1234.5]], totals=["A"]), "xlsx")).active
    assert [sheet[place].number_format[:8] for place in ("A2", "A3")] == ["#,##0.00"] * 2


def test_dates_and_choices_are_not_masked_for_their_names(db, monkeypatch):
    class Keys(forms.Form):
        key_date = forms.DateField()
        sort_key = forms.ChoiceField(choices=[("name", "By name")])
        api_key = forms.CharField()

    monkeypatch.setattr(registry, "_objects", dict(registry._objects))

    @report("keys", "Keys", form=Keys)
    def keys(job):
        return ["N"], [[1]]

    parameters = {"key_date": "2026-11-30", "sort_key": "name", "api_key": "hunter2"}
    enqueue(keys, report_output_type="xlsx", parameters=parameters)
    options = dict(workbook(run_due()[0])["Options"].values)
    assert options["Key date"].date() == NOVEMBER
    assert (options["Sort key"], options["Api key"]) == ("By name", "********")
