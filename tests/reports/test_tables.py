"""What a report may return."""

import io
from collections import namedtuple
from dataclasses import make_dataclass

import pytest
from django.core.files import File
from django.core.files.base import ContentFile
from django.db.models import F
from django.db.models.functions import Length
from django.utils.translation import gettext_lazy

from django_jobqueue.models import JobQueueReport
from tests.reports.readers import content, csv_rows
from tests.support.testapp.models import Note

Pair = namedtuple("Pair", "a b")
Record = make_dataclass("Record", ["a", "b"])

SPELLINGS = {
    "pair": (["a", "b"], [(1, 2), (3, 4)]),
    "pair as a list": [("a", "b"), [[1, 2], [3, 4]]],
    "generators": (iter("ab"), (iter(row) for row in [(1, 2), (3, 4)])),
    "lazy names": ([gettext_lazy("a"), "b"], [(1, 2), (3, 4)]),
    "mapping": {"columns": ["a", "b"], "rows": [(1, 2), (3, 4)]},
    "dicts": [{"a": 1, "b": 2}, {"b": 4, "a": 3}],
    "columns pick from dicts": (["a", "b"], [{"b": 2, "a": 1, "c": 0}, {"a": 3, "b": 4}]),
    "captions over dicts": (["a", "b"], [{"x": 1, "y": 2}, {"x": 3, "y": 4}]),
    "keys with captions": ({"x": "a", "y": "b"}, [{"y": 2, "x": 1}, {"x": 3, "y": 4}]),
    "named tuples": (Pair(1, 2), Pair(3, 4)),
    "dataclasses": [Record(1, 2), Record(3, 4)],
    "header first": [["a", "b"], [1, 2], [3, 4]],
    "header yielded first": iter([("a", "b"), (1, 2), (3, 4)]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_table(run_report, spelling):
    log = run_report(SPELLINGS[spelling])
    assert csv_rows(log) == [["a", "b"], ["1", "2"], ["3", "4"]]
    assert log.result["rows"] == 2


@pytest.mark.parametrize(
    ("returned", "rows"),
    [
        ([["a", "b"], [1, 2]], [["a", "b"], ["1", "2"]]),
        ((["a"], ["xy", "z"]), [["a"], ["xy"], ["z"]]),
        (({"x": "a", "y": "b"}, [{"other": 1}]), [["a", "b"], ["", ""]]),
        ((["a", "b"], []), [["a", "b"]]),
        ((["a", "b"], [[1]]), [["a", "b"], ["1", ""]]),
    ],
)
def test_small_tables(run_report, returned, rows):
    assert csv_rows(run_report(returned)) == rows


def test_a_column_that_no_row_has_is_named_in_the_output(run_report):
    log = run_report((["name", "note", "Amount"], [{"name": "x", "amount": 1}, {"name": "y", "note": "z"}]))
    assert "no row has such a key: ['Amount']" in log.output


def test_querysets(run_report):
    note = Note.objects.create(text="child", parent=Note.objects.create(text="root"))
    notes, key = Note.objects.filter(pk=note.pk), str(note.pk)
    sized = notes.annotate(size=Length("text"))
    for returned, expected in [
        (notes, [["id", "text", "parent_id"], [key, "child", str(note.parent_id)]]),
        (sized.only("text").prefetch_related("parent"), [["id", "text", "size"], [key, "child", "5"]]),
        (notes.defer("parent"), [["id", "text"], [key, "child"]]),
        (sized.values("size", "parent__text"), [["size", "parent__text"], ["5", "root"]]),
        (notes.values("text", up=F("parent__text")), [["text", "up"], ["child", "root"]]),
        (sized.values_list("size", "text"), [["size", "text"], ["5", "child"]]),
        (notes.values_list("text").annotate(n=Length("text")), [["text", "n"], ["child", "5"]]),
        (notes.values_list("text", flat=True), [["text"], ["child"]]),
        (notes.values_list("text", "id", named=True), [["text", "id"], ["child", key]]),
        (notes.values("text").none(), [["text"]]),
        ((["Text", "Size"], sized.values("text", "size")), [["Text", "Size"], ["child", "5"]]),
        (({"parent": "Above", "text": "Text"}, notes), [["Above", "Text"], ["root", "child"]]),
    ]:
        assert csv_rows(run_report(returned)) == expected


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("done", "returned a value of type str"),
        (7, "returned a value of type int"),
        ({"sent": 3}, "returned a value of type dict"),
        (io.BytesIO(b"x"), "django.core.files.File"),
        ([(1, 2), (3, 4), (5, 6)], "(column names, rows)"),
        ((["a"], [(1,), (1, 2)]), "Row 2 has 2 cells, but the table has 1 columns."),
        ([{"a": 1}, {"a": 1, "b": 2}], "Row 2 has the key “b”"),
        ((["c"], [Record(1, 2)]), "Row 1: 'Record' object has no attribute 'c'"),
    ],
)
def test_what_is_no_table_fails_the_run_with_the_reason(run_report, returned, message):
    log = run_report(returned)
    assert (log.status, JobQueueReport.objects.count()) == ("error", 0)
    assert message in log.error_message


def test_a_queryset_that_fails_halfway_leaves_the_connection_usable(run_report):
    Note.objects.bulk_create(Note(text="x") for _ in range(2100))
    assert "Row 1 has 2 cells" in run_report((["a"], Note.objects.values_list("id", "text"))).error_message
    assert Note.objects.count() == 2100


def test_a_file_is_stored_as_it_is(run_report, tmp_path):
    log = run_report(ContentFile(b"\x00\xff", name="payments.zip"), "pdf")
    assert content(log) == b"\x00\xff"
    assert (log.report.file_name, log.report.content_type, log.report.size) == (
        "payments.zip",
        "application/zip",
        2,
    )

    with (tmp_path / 'a"b\n.txt').open("w") as closed:
        closed.write("ä")
    log = run_report(File(closed))
    assert (content(log).decode(), log.report.file_name) == ("ä", "a b .txt")
    assert content(run_report(ContentFile("ö"))).decode() == "ö"


def test_processing_only_runs_the_rows_and_stores_nothing(run_report):
    rows = ([Note.objects.create(text="posted")] for _ in range(3))
    log = run_report((["note"], rows), "none")
    assert (log.status, log.result, Note.objects.count()) == ("success", {"rows": 3}, 3)
    assert run_report(None, "pdf").status == run_report(ContentFile(b"x"), "none").status == "success"
    assert not JobQueueReport.objects.exists()
