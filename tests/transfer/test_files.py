"""Files as people, Windows and spreadsheets save them, and files that are too large or broken."""

import gzip
import io
import json
import sys
import tracemalloc
import zipfile
from datetime import UTC, datetime, time, timedelta

import pytest
import xlsxwriter

from django_jobqueue import transfer
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.transfer.rows import MAX_BYTES
from tests.transfer.helpers import load, notes, own, problems, workbook

HEADER = "object_id,description,recurring,minutes_between_runs,earliest_start"
ROW = "50100,Prüfen,true,1440,2090-01-23T08:00:00Z"
CLEAN = f"{HEADER}\n{ROW}\n"
CELLS = [50100, "Prüfen", True, 1440, datetime(2090, 1, 23, 8)]
SHEET = "xl/worksheets/sheet1.xml"


def read(content, **options):
    return transfer.read(io.BytesIO(content if isinstance(content, bytes) else content.encode()), **options)


def cell(column, *spellings, **options):
    return read("object_id\t" + column + "".join(f"\nnoop\t{one}" for one in spellings), **options)


def repacked(file, change, method=zipfile.ZIP_DEFLATED):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file)) as old, zipfile.ZipFile(copy, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == SHEET else old.read(name))
    return copy.getvalue()


def with_shared_strings(*rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return file.getvalue()


SAME = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").replace("ü", "u\u0308"),
    "sep line": "sep=~\n" + CLEAN.replace(",", "~"),
    "title and blank rows": f"Jobs; as of today,,\n\n{HEADER}\n,,,,\n   \n{ROW}\n\n",
    "spaces and case": f"{HEADER.upper().replace(',', ' , ')}\n{ROW.replace(',', ' , ')}",
    "captions": CLEAN.replace("minutes_between_runs", "No. of Minutes between Runs"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "repeated header": f"{CLEAN}{HEADER}\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "german": f"{HEADER.replace(',', ';')}\n50.100;Prüfen;WAHR;1.440;23.01.2090 08:00",
    "american": f'{HEADER}\n50100.0,Prüfen,Yes,"1,440",1/23/2090 8:00 AM',
    "workbook": workbook(["Title"], [], [None, *HEADER.split(",")], [None, *CELLS], notes=[["Hello"]]),
    "later sheet": workbook(["Hello"], data=[HEADER.split(","), CELLS]),
    "shared strings": with_shared_strings(HEADER.split(","), ROW.split(",")),
}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_same_as_a_clean_file(name):
    expected = dict(zip(HEADER.split(","), ["50100", *CELLS[1:4], CELLS[4].replace(tzinfo=UTC)], strict=True))
    (row,) = read(SAME[name]).rows
    assert (row.problems, row.values) == ([], expected | {"id": read(CLEAN).rows[0].values["id"]})


@pytest.mark.parametrize(
    ("column", "expected", "spellings"),
    [
        (
            "earliest_start",
            datetime(2027, 1, 31, 18, tzinfo=UTC),
            [
                *(
                    "2027-01-31 18:00",
                    "2027/1/31 6:00:00 PM",
                    "31/01/2027 18:00",
                    "31.01.27 18:00",
                    "46418.75",
                ),
                *("31 Jan 2027 18:00", "January 31, 2027 6 pm", "2027-01-31T23:30:00+0530"),
                *("Sun, 31 Jan 2027 18:00:00 GMT", "2027-01-31T18:00:00.0000000Z", "2027-01-31 13:00 -05"),
            ],
        ),
        ("starting_time", time(18), ["18:00", "6:00\u202fPM", "6pm", "1899-12-30 18:00:00", "0.750"]),
        ("starting_time", time(0, 30), ["12:30 AM", "0:30"]),
        (
            "job_timeout",
            timedelta(hours=26),
            ["P1DT2H", "26:00:00", "1.02:00:00", "1 day 2 hours", "1560 min"],
        ),
        (
            "rerun_delay",
            1440,
            ["1 440", "1\xa0440", "1,440.00", "1.44E+03", "1440,0", "\uff11\uff14\uff14\uff10"],
        ),
        ("time_zone", "Europe/Berlin", ["europe/berlin", " EUROPE/BERLIN "]),
        ("missed_runs", "all", ["ALL", "Run each one"]),
    ],
)
def test_spellings(column, expected, spellings):
    assert [row.values[column] for row in cell(column, *spellings).rows] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("column", "spelling", "cause"),
    [
        ("earliest_start", "01/02/2027", "--date-order"),
        ("earliest_start", "31/01/27", "--date-order"),
        ("earliest_start", "2027-02-30", "not a date"),
        ("earliest_start", "2027-01-31 18:00 EST", "not a date"),
        ("earliest_start", "2027", "not a date"),
        ("earliest_start", "2027-10-31 02:30", "The clocks change"),
        ("earliest_start", "2027-03-28 02:30", "The clocks change"),
        ("starting_time", "8", "not a time of day"),
        ("starting_time", "0.30", "not a time of day"),
        ("starting_time", "13:00 PM", "not a time of day"),
        ("starting_time", "08:00Z", "not a time of day"),
        ("job_timeout", "60", "clear unit"),
        ("job_timeout", "1:30", "clear unit"),
        ("job_timeout", "1.5 hours", "clear unit"),
        ("job_timeout", "P1M", "clear unit"),
        ("rerun_delay", "1.000", "two ways"),
        ("rerun_delay", "1,5", "not a whole number"),
        ("rerun_delay", "NaN", "not a whole number"),
        ("recurring", "maybe", "neither Yes nor No"),
        ("description", "#NAME?", "spreadsheet error"),
        ("parameters", "{'a': 1}", "not valid JSON"),
        ("max_concurrency", "1", "has no such field"),
    ],
)
def test_what_is_unclear_is_named(column, spelling, cause):
    (problem,) = problems(cell(column, spelling, time_zone="Europe/Berlin"))
    assert problem.startswith(f"Row 2: {column}: ")
    assert cause in problem


def test_the_date_order_comes_from_the_file_or_the_option():
    def first(*spellings, **options):
        return cell("expiration", "01/02/2027", *spellings, **options).rows[0].values["expiration"]

    assert (first("13/02/2027").month, first("02/13/2027").month, first(date_order="mdy").month) == (2, 1, 1)
    assert first("13/02/2027", "02/13/2027") is None


def test_a_time_without_an_offset_is_in_the_entrys_zone():
    (row,) = read("object_id,expiration,time_zone\nnoop,2027-01-01 09:00,Asia/Tokyo").rows
    assert row.values["expiration"] == datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "encoding", "name"),
    [
        ("SyncÜbertragung", "cp1252", "Windows-1252"),
        ("Mahnläufe", "cp1252", "Windows-1252"),
        ("Opłaty", "cp1250", "Windows-1250"),
        ("Ежедневный отчёт", "cp1251", "Windows-1251"),
        ("日次処理", "shift_jis", "CP932"),
    ],
)
def test_another_encoding_is_read_and_named(text, encoding, name):
    batch = read(f"object_id,description\nnoop,{text}".encode(encoding))
    assert (batch.rows[0].values["description"], batch.encoding.lower()) == (text, name.lower())
    assert (
        f"as in “{text.replace(' ', ', ')}”. If that is wrong, name the right encoding with --encoding"
        in notes(batch)
    )


def test_the_whole_file_decides_its_encoding():
    batch = read(("object_id,description\n" + f"noop,{'x' * 200}\n" * 1100 + "noop,Prüfen").encode())
    assert (batch.rows[-1].values["description"], batch.encoding, batch.notes) == ("Prüfen", "utf-8", [])


def test_a_named_encoding_overrides():
    file = "object_id,description\nnoop,Größe".encode("cp850")
    batch = read(file, encoding="cp850")
    assert (batch.rows[0].values["description"], batch.encoding, batch.notes) == ("Größe", "cp850", [])
    with pytest.raises(transfer.TransferError, match=r"Line 2 is not valid utf-8.*--encoding"):
        read(file, encoding="utf-8")
    for name in ("klingon", "hex", "a\0"):
        with pytest.raises(transfer.TransferError, match="not a known encoding"):
            read(file, encoding=name)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (f"{HEADER}\n50100,a, b,true,1440,2090-01-23", "Row 2: The row has more cells"),
        (CLEAN[:-24], "Row 2: The row has fewer cells"),
        (f"{CLEAN},Total,,1440,", "Row 3: object_id: The object to run is missing"),
        ("object_id,run_on_monday,run_on_tuesday\nnoop,x,", "Row 2: run_on_tuesday: “” is neither"),
        (
            workbook(["object_id", "cron"], ["noop", "#REF!"]),
            "row 2: cron: The cell holds the spreadsheet error",
        ),
        (workbook(["object_id", "description"], ["noop", datetime(2027, 1, 2)]), "format the cell as text"),
    ],
)
def test_a_damaged_row_is_named(file, cause):
    assert cause in problems(read(file))[0]


def test_unknown_columns_and_sheets_are_listed():
    listed = notes(read(workbook(["object_id", "max_atempts"], ["noop", 3], notes=[["Hello"]])))
    assert "Not imported: max_atempts." in listed
    assert "“notes”" in listed


REFUSED = {
    "is empty": b" \n",
    "format is not known": "a,b\n1,2",
    "comes twice.": "object_id,Object ID\n1,2",
    "Row 3 has a quotation mark": f'{CLEAN}1,"open,true,1,\n{ROW}',
    "version “2”": json.dumps(own() | {"version": 2}),
    "version “3”": "object_id,format_version\nnoop,3",
    "line 2, column 1: JSON has no comments": "\n// mine\n{}",
    " comma ": '{"a": 1,\n}',
    "“a” comes twice in one object": '{"a": 1, "a": 2}',
    "nested too deeply": "[" * 200_000,
    "holds no schedules": '[{"model": "auth.user", "fields": {}}]',
    "old (.xls)": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "compressed": gzip.compress(b"[]"),
    "damaged": workbook(["object_id"])[:-40],
    "cell B2 has no result": workbook(["object_id", "priority"], ["noop", "=1+1"]),
    "unusual compression": repacked(workbook(["object_id"]), bytes, zipfile.ZIP_BZIP2),
    "no Excel workbook (.xlsx)": repacked(
        workbook(["object_id"]), lambda xml: b'<!DOCTYPE a [<!ENTITY e "x">]>' + xml
    ),
    "row number is too high": repacked(
        workbook(["object_id"], [1]), lambda xml: xml.replace(b'r="2"', b'r="9999999999"')
    ),
    "more than 50,000 rows": "object_id\n" + "1\n" * 50_001,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_says_why(cause):
    with pytest.raises(transfer.TransferError) as refusal:
        read(REFUSED[cause])
    assert cause in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    file = workbook(["object_id"])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(transfer.TransferError, match=r"the xlsx extra: pip install .openpyxl"):
        read(file)


class TestSizeLimit:
    def test_a_large_file(self):
        with pytest.raises(transfer.TransferError, match="larger than 20 MB"):
            read(b" " * (MAX_BYTES + 1))

    @pytest.mark.parametrize("admits_it", [True, False])
    def test_a_small_workbook_that_unpacks_to_a_huge_one(self, admits_it):
        file = io.BytesIO(workbook(["object_id"]))
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("xl/sharedStrings2.xml", "w") as member:
                for _ in range(100):
                    member.write(b" " * 2**20)
            if not admits_it:
                archive.filelist[-1].file_size = 10
        tracemalloc.start()
        try:
            with pytest.raises(transfer.TransferError, match="more than 20 MB" if admits_it else "damaged"):
                read(file.getvalue())
            assert tracemalloc.get_traced_memory()[1] < 3 * MAX_BYTES
        finally:
            tracemalloc.stop()

    def test_one_long_text_in_many_cells(self):
        file = with_shared_strings(["object_id"], *[["x" * 32_000] * 10] * 70)
        assert len(file) < 20_000
        with pytest.raises(transfer.TransferError, match="more than 20 MB"):
            read(file)


@pytest.mark.django_db
def test_no_value_of_any_field_crashes_an_import():
    from django_jobqueue.transfer.sources.own_format import FIELDS
    from tests.transfer.test_business_central import API

    odd = [
        None,
        True,
        -1,
        1e300,
        10**30,
        "\ud800",
        "9" * 5000,
        [[]],
        {"a": 1},
        "9999-12-31T23:59-23:00",
        "P999999999D",
    ]
    for value in odd:
        files = [
            own(
                *({name: value} for name in FIELDS["entry"]),
                categories=[{"code": f"c{name}", name: value} for name in FIELDS["category"]],
                calendars=[{"code": f"c{name}", name: value} for name in FIELDS["calendar"]],
            ),
            [API | {"jobQueueEntryId": None, "id": None, name: value} for name in API],
            list(dump_items(value)),
        ]
        for file in files:
            assert load(file, ready=True, dry_run=True).rows
    assert not JobQueueEntry.objects.exists()


def dump_items(value):
    q2 = {"func": "noop", "next_run": "2090-01-01", "name": "", "args": "", "kwargs": "", "repeats": -1}
    for kind, more in {"I": {"minutes": 1}, "W": {}, "C": {"cron": "@daily"}}.items():
        fields = q2 | more | {"schedule_type": kind}
        for name in fields:
            yield {"model": "django_q.schedule", "pk": kind + name, "fields": fields | {name: value}}
    beat = {"interval": ["every", "period"], "crontab": ["minute", "timezone"], "clocked": ["clocked_time"]}
    good = {"every": 1, "period": "days", "clocked_time": "2090-01-01"}
    for kind, names in beat.items():
        model = f"django_celery_beat.{kind}schedule"
        yield {"model": model, "pk": "good", "fields": good}
        for name in [*names, "start_time", "last_run_at", "date_changed", "args", kind]:
            yield {"model": model, "pk": name, "fields": good | {name: value}}
            for once in (True, False):
                task = {
                    "name": f"{kind}{name}{once}",
                    "task": "noop",
                    "one_off": once,
                    kind: name,
                    name: value,
                }
                yield {"model": "django_celery_beat.periodictask", "fields": task}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_overrules_a_named_encoding(encoding):
    batch = read("\ufeffobject_id,description\nnoop,Müller".encode(encoding), encoding="cp1252")
    assert batch.rows[0].values["description"] == "Müller"
