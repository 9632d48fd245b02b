"""Arguments that are no secrets despite their names, and totals under a strict decimal context."""

from datetime import date
from decimal import FloatOperation, localcontext
from typing import Literal

from django_jobqueue import registry, report
from django_jobqueue.reports import Table
from django_jobqueue.testing import run_due
from tests.reports.readers import workbook


def test_fixed_choices_and_dates_among_arguments_are_not_masked(db, monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))

    @report("keys", "Keys")
    def keys(
        job,
        sort_key: Literal["name", "city"],
        group_keys: list[Literal["region"]] | None,
        key_dates: list[date],
        note: str,
        api_key: str,
    ):
        return ["N"], [[1]]

    keys.using(report_output_type="xlsx").enqueue(
        "name", ["region"], [date(2026, 11, 30)], "by name", "hunter2"
    )
    options = dict(workbook(run_due()[0])["Options"].values)
    shown = [options[label] for label in ("Sort key", "Group keys", "Note", "Api key")]
    assert shown == ["name", "region", "by name", "********"]
    assert options["Key dates"].date() == date(2026, 11, 30)


def test_floats_are_totalled_where_the_project_traps_their_mixing_with_decimals(run_report):
    with localcontext(traps=[FloatOperation]):
        log = run_report(Table(["Name", "Weight"], [("a", 0.1), ("b", 0.2)], totals=["Weight"]), "xlsx")
    assert log.status == "success", log.error_message
    assert list(workbook(log).worksheets[0].values)[-1] == ("Total", 0.3)
