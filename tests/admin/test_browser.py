"""The console in headless Chromium, against a live server and a real `run_jobqueue`."""

import json
import re
from pathlib import Path

import pytest
from django.db import connection
from playwright.sync_api import expect

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.admin.browsing import check, follow, press
from tests.admin.pages import OPERATOR, url
from tests.support import evidence
from tests.support.marks import once_per_django
from tests.support.testapp.objects.basic import gated, noop
from tests.support.testapp.objects.console import MARKUP, printer

pytestmark = pytest.mark.timeout(600)


@once_per_django
def test_a_superuser_creates_and_schedules_an_entry_and_downloads_a_report(visit, settings, monkeypatch):
    # Run Once starts a fresh interpreter, and the test settings name the media directory after the process.
    monkeypatch.setenv("JOBQUEUE_TEST_SETTINGS", json.dumps({"MEDIA_ROOT": settings.MEDIA_ROOT}))
    page = visit(url("changelist"), "boss", is_superuser=True)
    expect(page.locator("#jq-tabs")).to_contain_text("Times in Europe/Berlin")
    follow(page, "Add Job Queue Entry")
    expect(page.locator("#jq-banners")).to_contain_text("manage.py run_jobqueue")
    page.get_by_label("Rerun Delay (sec.)").fill("3")
    page.get_by_label("Object ID to Run").select_option("console.patient")
    expect(page.locator(".field-object_caption")).to_contain_text("Try patiently")
    expect(page.get_by_label("Maximum No. of Attempts to Run")).to_have_value("5")
    page.get_by_label("Maximum No. of Attempts to Run").fill("1")
    page.get_by_label("Recurring Job").check()
    page.get_by_label("Run on Saturdays").uncheck()
    page.get_by_label("Run on Sundays").uncheck()
    page.get_by_label("No. of Minutes between Runs").fill("30")
    page.get_by_label("Starting Time").fill("08:00")
    page.get_by_label("Ending Time").fill("18:00")
    page.get_by_label("Time Zone").fill("Europe/Berlin")
    expect(page.locator("#jq-preview")).to_contain_text(
        "Every 30 minutes, 08:00 to 18:00, Monday to Friday, Europe/Berlin"
    )
    expect(page.locator("#jq-preview li")).to_have_text([re.compile("CES?T$")] * 5)
    page.get_by_text("Order and keys").click()
    first = enqueue(noop, description="Goes first")
    page.locator(".field-run_after .select2-search__field").press_sequentially("goes")
    page.locator(".select2-results").get_by_text("Goes first").click()
    check(page)
    press(page, "Save and continue editing")
    press(page, "Set Status to Ready")
    expect(page.locator("#jq-status")).to_contain_text("No dispatcher is running")
    entry = JobQueueEntry.objects.get(object_id="console.patient")
    assert (entry.status, entry.max_attempts, entry.rerun_delay, entry.notify_on_success) == (
        "ready",
        1,
        3,
        True,
    )
    assert (entry.user.username, list(entry.run_after.all())) == ("boss", [first])

    page.goto(url("add"))
    page.get_by_label("Object ID to Run").select_option("console.statement")
    page.get_by_label("Customer", exact=True).fill("Müller")
    press(page, "Save and continue editing")
    follow(page, "Report Request Page")
    page.get_by_label("Copies").fill("3")
    check(page)
    press(page, "Save")
    press(page, "Run Once (Foreground)")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    follow(page, "Report Inbox")
    check(page)
    with page.expect_download() as download:
        follow(page, ".csv")
    assert Path(download.value.path()).read_text("utf-8-sig").splitlines() == ["Customer,Copies", "Müller,3"]


def test_an_operator_reads_an_error_restarts_runs_once_and_stops(visit, runner, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    entry = enqueue(printer, description=f"Labels {MARKUP}", parameter_string=MARKUP, max_attempts=2)
    page = visit(url("changelist"), "otto", *OPERATOR, look={"color_scheme": "dark"})
    page.locator(".action-select").check()
    runner()
    expect(page.locator("#result_list")).to_contain_text("gave up after 2 attempts")
    expect(page.locator("#jq-banners")).to_be_empty()
    expect(page.locator(".action-select")).to_be_checked()
    check(page)
    follow(page, "Labels")
    check(page)
    follow(page, "Show Error")
    expect(page.locator(".jq-error")).to_have_text(f"RuntimeError: Paper jam at {MARKUP}")
    expect(page.locator("pre")).to_contain_text("in printer")
    evidence.open_gate("mended")
    page.go_back()
    press(page, "Restart")
    expect(page.locator("#jq-status .jq-badge")).to_have_text("Finished")

    JobQueueEntry.objects.filter(pk=entry.pk).update(parameters={"slow": True})
    press(page, "Run Once (Foreground)")
    press(page, "Yes, run it")
    expect(page.locator("progress")).to_have_attribute("value", "3")
    expect(page.locator("#jq-output")).to_contain_text(f"Printing {MARKUP}")
    check(page)
    evidence.open_gate("go")
    expect(page.locator("#jq-status .jq-badge")).to_have_text("Success")
    expect(page.locator("#jq-result")).to_contain_text("printed")
    follow(page, "Log Entries")
    expect(page.locator("#jq-recent rect")).to_have_count(4)
    check(page)

    follow(page, "Entries")
    endless = enqueue(gated)
    row = page.locator("#result_list tr", has_text="Run until let go")
    expect(row).to_contain_text("In Process")
    row.get_by_role("checkbox").check()
    expect(page.locator(".action-counter")).to_have_text("1 of 2 selected")
    page.locator("[name=action]").select_option("stop")
    page.locator("button[name=index]").click()
    expect(row).to_contain_text("Stopped")
    assert endless.last_run.cause == "stopped"


@once_per_django
def test_a_viewer_on_a_phone_sees_everything_and_has_no_buttons(visit):
    entry = enqueue(noop, description=MARKUP * 3, recurring=True, minutes_between_runs=90)
    page = visit(
        url("overview"), "vera", "view_jobqueueentry", look={"viewport": {"width": 390, "height": 800}}
    )
    expect(page.locator("#jq-upcoming")).to_contain_text(MARKUP)
    check(page)
    page.goto(url("changelist"))
    expect(page.locator("[name=action]")).to_have_count(0)
    check(page)
    page.goto(url("change", entry.pk))
    expect(page.locator("#jq-preview li")).to_have_count(5)
    expect(page.locator("#content").locator("button, select, input:visible")).to_have_count(0)
    check(page)
