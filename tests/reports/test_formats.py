import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from django_jobqueue.models import JobQueueReport
from django_jobqueue.reports import pdf_fonts, xlsx_file
from tests.reports.readers import content, csv_rows, pdf_pages, workbook

NOON = datetime(2026, 7, 1, 10, tzinfo=UTC)
TEXTS = [
    "=1+1",
    "+49 89 1",
    "-A1",
    "@SUM(A1)",
    " =1",
    "{=A1}",
    "007",
    "https://example.com",
    "<r><t>x</t></r>",
]


def column(values):
    return ["=Name"], [[value] for value in values]


def test_csv_spells_values_the_same_everywhere(run_report):
    row = [
        None,
        True,
        -5,
        Decimal("1E+3"),
        Decimal("-0.50"),
        date(2026, 1, 2),
        NOON,
        'a,"b"\n東京',
        {"k": "ä"},
    ]
    log = run_report((list("abcdefghi"), [row]), time_zone="Europe/Berlin")
    assert content(log).startswith(b"\xef\xbb\xbf")
    assert csv_rows(log)[1] == [
        *("", "True", "-5", "1000", "-0.50", "2026-01-02", "2026-07-01 12:00:00", 'a,"b"\n東京', '{"k": "ä"}')
    ]


def test_csv_text_is_no_formula(run_report):
    cells = [row[0] for row in csv_rows(run_report(column([*TEXTS[:5], "\t1", "-5.0", "-", "a=b"])))]
    assert cells == ["'=Name", "'=1+1", "'+49 89 1", "'-A1", "'@SUM(A1)", "' =1", "'\t1", "-5.0", "-", "a=b"]


def test_xlsx_text_stays_text(run_report):
    cells = workbook(run_report(column(TEXTS), "xlsx", description="A/R [all]: 'open'?")).active["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (text, "s", None) for text in ["=Name", *TEXTS]
    ]


def test_xlsx_keeps_types(run_report):
    expected = {
        7: 7,
        1.5: 1.5,
        True: True,
        Decimal("1234.50"): 1234.5,
        NOON: datetime(2026, 7, 1, 12),
        date(2026, 1, 2): datetime(2026, 1, 2),
        time(8, 30): time(8, 30),
        timedelta(hours=30): timedelta(hours=30),
        # Excel's own types would falsify these.
        10**17 + 1: "100000000000000001",
        Decimal("12345678901234.56"): "12345678901234.56",
        Decimal("0.1234567890123456"): "0.1234567890123456",
        Decimal("1234567890123.4500"): 1234567890123.45,
        datetime.max: "9999-12-31 23:59:59.999999",
        datetime.max.replace(tzinfo=UTC): "9999-12-31 23:59:59.999999+00:00",
        date.max: datetime(9999, 12, 31),
        timedelta(days=3_000_000): "3000000 00:00:00",
        float("inf"): "inf",
        Decimal("NaN"): "NaN",
        date(1753, 1, 1): "1753-01-01",
        UUID(int=1): str(UUID(int=1)),
        "a\x00\ud800": "a\ufffd\ufffd",
    }
    cells = workbook(run_report(column(expected), "xlsx", time_zone="Europe/Berlin")).active["A"][1:]
    assert [(cell.value, type(cell.value)) for cell in cells] == [(v, type(v)) for v in expected.values()]
    assert (cells[3].number_format, cells[5].number_format) == ("#,##0.00", "yyyy-mm-dd")


def test_xlsx_goes_on_in_further_sheets(run_report, monkeypatch):
    monkeypatch.setattr(xlsx_file, "SHEET_ROWS", 3)
    book = workbook(run_report(column(range(5)), "xlsx"))
    assert {sheet.title: [row[0] for row in sheet.values] for sheet in book.worksheets[:-1]} == {
        "Customer list": ["=Name", 0, 1],
        "Customer list (2)": ["=Name", 2, 3],
        "Customer list (3)": ["=Name", 4],
    }


def test_xlsx_never_cuts_a_cell(run_report):
    assert "Row 2, column “=Name”" in run_report(column(["", "x" * 32_768]), "xlsx").error_message
    assert "at most 32,767" in run_report(column(["😀" * 16_384]), "xlsx").error_message
    assert "at most 32,767" in run_report((["x" * 32_768], [[1]]), "xlsx").error_message
    assert workbook(run_report(column(["ü" * 32_767]), "xlsx")).active["A2"].value == "ü" * 32_767


@pytest.mark.parametrize("output", ["csv", "xlsx", "pdf"])
def test_an_empty_list_is_an_empty_report(run_report, output):
    log = run_report([], output)
    assert content(log)
    assert log.result["rows"] == 0


def test_pdf_repeats_the_heading_and_loses_no_row(run_report):
    rows = [(f"row-{number}-", Decimal("1.50"), date(2026, 1, 2)) for number in range(120)]
    pages = [page.extract_text() for page in pdf_pages(run_report((["Name", "Amount", "Due"], rows), "pdf"))]
    assert len(pages) == 3
    for number, page in enumerate(pages, 1):
        assert all(
            text in page for text in ("Customer list", "Amount", "1.50", "01/02/2026", f"Page {number}")
        )
    assert all("".join(pages).count(row[0]) == 1 for row in rows)


def test_pdf_pads_amounts_and_rounds_none(run_report):
    amounts = map(Decimal, ["7", "1.5", "2.25", "0.123456789"])
    text = pdf_pages(run_report(column(amounts), "pdf"))[0].extract_text()
    assert text.split()[3:7] == ["7.00", "1.50", "2.25", "0.123456789"]


def test_pdf_splits_a_cell_that_is_taller_than_a_page(run_report):
    words = [f"w{number}w" for number in range(3000)]
    pages = pdf_pages(run_report(column([" ".join(words), "Q" * 500, "{nb} **x** (a\\"]), "pdf"))
    text = " ".join(page.extract_text() for page in pages)
    assert len(pages) > 1
    assert [word for word in text.split() if word.startswith("w")] == words
    assert text.count("Q") == 500
    assert "{nb} **x** (a\\" in text


def test_pdf_widens_the_page_for_many_columns(run_report):
    names = [f"Column{number}" for number in range(40)]
    (page,) = pdf_pages(run_report((names, [[NOON] * 40]), "pdf"))
    assert page.mediabox.width > 3 * page.mediabox.height
    assert page.extract_text().count("07/01/2026 10:00:00") == 40


@pytest.mark.parametrize("text", ["Łódź Ελλάδα Москва", "東京", "שלום"])
def test_pdf_prints_other_scripts(run_report, text):
    if not pdf_fonts.InstalledFonts().having(text[0]):
        pytest.skip(f"No font for {text} is installed.")
    printed = pdf_pages(run_report(column([text, "after"]), "pdf"))[0].extract_text()
    assert text in printed or text[::-1] in printed
    assert "after" in printed


def test_pdf_without_any_font_prints_western_text_and_names_what_it_lacks(run_report, monkeypatch, tmp_path):
    (tmp_path / "broken.ttf").write_text("not a font")
    monkeypatch.setattr(pdf_fonts, "directories", lambda: [tmp_path])
    assert "Müller 5 €" in pdf_pages(run_report(column(["Müller 5 €"]), "pdf"))[0].extract_text()
    log = run_report(column(["東"]), "pdf")
    assert "“東” (U+6771 CJK UNIFIED IDEOGRAPH-6771)" in log.error_message
    assert "fonts-noto-cjk" in log.error_message
    assert JobQueueReport.objects.count() == 1


def test_pdf_never_prints_a_box_for_a_missing_glyph(run_report):
    assert "U+50000" in run_report(column(["\U00050000"]), "pdf").error_message


@pytest.mark.parametrize(("output", "module"), [("pdf", "fpdf"), ("xlsx", "xlsxwriter")])
def test_a_missing_extra_is_named(run_report, monkeypatch, output, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"the {output} extra: pip install " in run_report(column([1]), output).error_message
