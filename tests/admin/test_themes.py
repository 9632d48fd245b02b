"""The console under the real Unfold, Grappelli and Jazzmin, in headless Chromium.

JOBQUEUE_TEST_SCREENSHOTS names a directory that gets a picture of each page.
"""

import os
import socket
from itertools import combinations
from pathlib import Path

import pytest
from django.conf import settings
from playwright.sync_api import expect

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry, JobQueueNotification
from tests.admin.browsing import PATIENCE, press
from tests.admin.pages import EDITOR, OPERATOR, url
from tests.support.batches import make_batch
from tests.support.driver import Queue, fail
from tests.support.testapp.objects.basic import noop
from tests.support.waiting import wait_for

# A theme does not depend on the database, and each takes a minute.
pytestmark = [pytest.mark.only_on("sqlite"), pytest.mark.timeout(600)]

BOXES = "parts => parts.map(part => part.getBoundingClientRect().toJSON())"


@pytest.fixture(params=["unfold", "grappelli", "jazzmin"])
def page(request, manage, browser, boss):
    """A superuser's page. The server is a process of its own, since Unfold replaces `admin.site`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = "{}:{}".format(*probe.getsockname())
    apps = {"INSTALLED_APPS": [request.param, *settings.INSTALLED_APPS]}
    server = manage("runserver", host, "--noreload", "--insecure", "--skip-checks", overrides=apps)
    context = browser.new_context(base_url=f"http://{host}", viewport={"width": 1400, "height": 900})
    context.set_default_timeout(PATIENCE)
    page, problems = context.new_page(), []
    page.theme, page.site = request.param, f"http://{host}"
    log_in(page, boss)
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
    page.on("response", lambda answer: answer.status >= 500 and problems.append(answer.url))
    wait_for(lambda: "Quit the server" in server.output, what="the server")
    yield page
    context.close()
    assert problems == []


def log_in(page, client):
    page.context.add_cookies(
        [{"name": "sessionid", "value": client.cookies["sessionid"].value, "url": page.site}]
    )


def overlap(one, other):
    return all(
        min(one[end], other[end]) - max(one[start], other[start]) > 1
        for start, end in (("left", "right"), ("top", "bottom"))
    )


def check(page, text, picture=None):
    """The page has the console's tabs and the text, fits the window, and no button lies on another."""
    page.wait_for_load_state()
    expect(page.locator("#jq-tabs")).to_be_visible()
    expect(page.locator("#jq-page")).to_contain_text(text)
    if picture and (directory := os.environ.get("JOBQUEUE_TEST_SCREENSHOTS")):
        page.screenshot(path=Path(directory, f"{page.theme}-{picture}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    buttons = page.locator("#jq-page").locator("[type=submit], .jq-links a, .jq-tools a")
    assert not any(overlap(*pair) for pair in combinations(buttons.evaluate_all(BOXES), 2))
    assert buttons.evaluate_all("all => all.filter(one => one.scrollWidth > one.offsetWidth + 1)") == []


def follow(page, name):
    page.locator(".jq-themed").get_by_role("link", name=name).first.click()


def confirm(page):
    page.locator("form:has([name=post]) [type=submit]").click()
    expect(page.locator("#jq-list")).to_be_visible()


def find_popup(page):
    """It is a window or, in newer Unfold, a frame."""
    page.title()  # lets Playwright hear of it
    frames = (frame for window in page.context.pages for frame in window.frames)
    return next((frame for frame in frames if "_popup" in frame.url), None)


def test_every_page_can_be_used(page, boss):
    queue = Queue(traveller=None)  # the server goes by the real clock
    failed = queue.add(description="Always fails")
    queue.run(fail)
    JobQueueCategory.objects.create(code="MAIL")
    report = enqueue(("report", "console.statement"), parameters={"customer": "Ann"})
    JobQueueCalendar.objects.create(code="HOME")
    alert = JobQueueNotification.objects.create(kind="success", user=boss.user, body="Out of paper")
    for _ in range(50):
        enqueue(noop)

    page.goto(url("changelist"))
    page.locator("#action-toggle").check()
    expect(page.locator(".action-counter")).to_have_text("50 of 50 selected")
    page.get_by_label("Select all 52").check()
    check(page, "Ready", "list")
    page.locator("[name=action]").select_option("set_on_hold")
    with page.expect_navigation():
        press(page, "Go")
    assert not JobQueueEntry.objects.filter(status="ready").exists()
    page.locator(".action-select").first.check()
    expect(page.locator("[name=action] [value=stop]")).to_be_disabled()
    page.locator("[name=action]").select_option("cancel")
    press(page, "Go")
    check(page, "Cancel 1 entry?", "question")
    page.go_back()
    expect(page.locator(".action-select:checked")).to_have_count(0)

    follow(page, "Add Job Queue Entry")
    page.get_by_label("Object ID to Run").select_option("console.patient")
    expect(page.get_by_label("Maximum No. of Attempts to Run")).to_have_value("5")
    page.get_by_label("Time Zone").fill("Mars/Olympus")
    press(page, "Save")
    check(page, "Please correct the error below.")
    page.get_by_label("Time Zone").fill("")
    page.locator("#add_id_category").click()
    popup = wait_for(lambda: find_popup(page), what="the pop-up")
    popup.get_by_label("Code").fill("NEW")
    popup.locator("[name=_save]").click(no_wait_after=True)
    expect(page.locator("#id_category")).to_have_value("NEW")
    page.get_by_text("Order and keys").click()
    page.locator(".field-run_after .select2-search__field").fill("Always")
    page.locator(".select2-results").get_by_text("Always fails").click()
    check(page, "Always fails")
    follow(page, "Overview")
    page.go_back()
    expect(page.locator(".field-run_after")).to_contain_text("Always fails")
    expect(page.locator("#id_category")).to_have_value("NEW")
    press(page, "Save and continue editing")
    press(page, "Set Status to Ready")
    expect(page.locator("#jq-status .jq-badge")).not_to_have_text("On Hold")
    check(page, "Try patiently", "card")
    assert list(JobQueueEntry.objects.get(status="ready").run_after.all()) == [failed]

    batch = make_batch(2, priority=100)
    queue.run(fail)
    for address, *expected in (
        (url("changelist", model="batch"), "1 of 2 ended", "batches"),
        (url("change", batch.pk, model="batch"), "Restart Failed", "batch"),
        (url("overview"), "Failures by error", "overview"),
        (url("error", failed.pk), "Open the run", "error"),
        (url("record", failed.pk), "Object ID to Run"),
        (url("request_page", report.pk), "Copies"),
        (url("history", failed.pk), "Events"),
        (url("changelist", model="logentry"), "Always fails"),
        (url("change", failed.last_run.pk, model="logentry"), "Output", "run"),
        (url("changelist", model="report"), "Report"),
        (url("change", alert.pk, model="notification"), "Out of paper"),
        (url("change", "HOME", model="calendar"), "Weekend Days"),
        (url("change", "MAIL", model="category"), "MAIL", "category"),
    ):
        assert page.goto(address).status == 200
        check(page, *expected)

    follow(page, "Delete")
    confirm(page)
    assert not JobQueueCategory.objects.filter(code="MAIL").exists()

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(url("changelist") + "?q=Always&o=1")
    expect(page.locator("thead").get_by_role("link", name="Next Run")).to_be_visible()
    page.locator("#action-toggle").check()
    check(page, "Always fails", "phone-list")
    page.locator("[name=action]").select_option("delete_selected")
    press(page, "Go")
    confirm(page)
    assert not JobQueueEntry.objects.filter(pk=failed.pk).exists()


def test_staff_export_import_run_once_and_view(page, staff, tmp_path):
    enqueue(noop, description="Travels", recurring=True, cron="0 2 * * *")
    log_in(page, staff("editor", *EDITOR))
    page.goto(url("changelist"))
    follow(page, "Export")
    page.get_by_label("Format").select_option("csv")
    check(page, "It holds no log.", "export")
    with page.expect_download() as download:
        press(page, "Export")
    download.value.save_as(file := tmp_path / "jobs.csv")
    JobQueueEntry.objects.all().delete()

    page.goto(url("changelist"))
    follow(page, "Import")
    press(page, "Preview")
    check(page, "Choose an export", "import")
    page.locator("#id_file").set_input_files(file)
    page.get_by_label("Skip invalid rows").check()
    press(page, "Preview")
    check(page, "Travels", "import-preview")
    press(page, "Import")
    check(page, "Imported from jobs.csv")
    follow(page, "Go to the entries")
    check(page, "Travels")
    entry = JobQueueEntry.objects.get(cron="0 2 * * *")

    log_in(page, staff("operator", *OPERATOR))
    page.goto(url("changelist"))
    check(page, "Travels", "operator-list")
    expect(page.locator("#jq-page").get_by_role("link", name="Add Job Queue Entry")).to_have_count(0)
    follow(page, "Travels")
    expect(page.locator("[name=_save]")).to_have_count(0)
    press(page, "Run Once (Foreground)")
    check(page, "Success", "run-once")
    assert (entry.last_run.status, entry.last_run.trigger) == ("success", "run_once")

    log_in(page, staff("viewer", "view_jobqueueentry"))
    page.goto(url("change", entry.pk))
    check(page, "0 2 * * *", "viewer-card")
    expect(page.locator("#jq-page [type=submit]")).to_have_count(0)
