"""In a browser: the overview's links, live pages that say when they are stale, and a job's write lock."""

from urllib.parse import urljoin

import pytest
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler
from playwright.sync_api import expect

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueLogEntry, JobQueueNotification
from tests.admin.browsing import check, follow, press
from tests.admin.pages import EDITOR, OPERATOR, url
from tests.admin.test_overview import a_bad_day
from tests.admin.test_status_panel import declared, put
from tests.support.marks import once_per_django
from tests.support.rows import ago, make_entry, make_notification, make_run
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.console import locker

pytestmark = pytest.mark.timeout(600)


def refresh(page):
    """As when the tab comes back into view, which saves waiting for the timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@once_per_django
def test_the_overview_leads_to_the_rows_behind_its_numbers(visit):
    a_bad_day()
    page = visit(url("overview"), "otto", *OPERATOR)
    expect(page.locator("#jq-tabs")).to_contain_text("Europe/Berlin")
    check(page)
    rows = page.locator("#result_list tbody tr")
    for link, count in (("All 14 entries", 14), ("2\u00d7 · Gave up", 2), ("Failed: 11", 11)):
        page.goto(url("overview"))
        follow(page, link)
        expect(rows).to_have_count(count)
    check(page)
    page.get_by_label("Started from").fill("2020-01-01T00:00")
    press(page, "Show")
    expect(rows).to_have_count(12)


@once_per_django
def test_live_pages_follow_the_truth_or_say_that_they_cannot(visit):
    entry = declared(parameter_string="edited", recurring=True, cron="0 3 * * 0")
    page = visit(url("change", entry.pk), "eve", *EDITOR, *OPERATOR, "view_jobqueuenotification")
    expect(page.locator("#jq-preview")).to_contain_text("Every Sunday at 03:00")
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    press(page, "Reset to Declaration")
    expect(page.locator(".messagelist")).to_contain_text("it now runs as you")
    assert "will run as you" in questions[0]

    put(entry, status="in_process")
    make_run(entry, ago(hours=1), status="in_process", lease_until=1, host="web1")
    refresh(page)
    expect(page.locator("#jq-status")).to_contain_text("Its worker on web1 has fallen silent")
    check(page)
    follow(page, "Worker silent")
    expect(page.locator("#jq-status")).to_contain_text("the job is probably dead")

    stuck = put(make_entry(status="error", max_attempts=5), attempts=5, expiration=ago(), owner_name="gone")
    make_run(stuck, cause="exception", attempt=1)
    make_run(stuck, cause="exception", trigger="run_once")
    page.goto(url("change", stuck.pk))
    for text in ("gave up after 1 attempt", "has passed.", "The owner “gone” no longer exists."):
        expect(page.locator("#jq-status")).to_contain_text(text)

    failed = make_entry(status="error")
    note = make_notification(
        kind="final_failure",
        entry=failed,
        recipient="ap@example.com",
        deliver_at=ago(),
        created_at=ago(hours=1),
    )
    page.goto(url("change", note.pk, model="notification"))
    message = page.locator("#jq-notification")
    expect(message).to_contain_text("Waiting to be sent")
    message.get_by_text("Done.").select_text()
    JobQueueNotification.objects.update(deliver_at=None, delivered_at=ago())
    put(failed, status="finished", succeeded_at=ago())
    refresh(page)
    expect(page.locator("#jq-held")).to_be_visible()
    page.evaluate("getSelection().removeAllRanges()")
    refresh(page)
    expect(message).to_contain_text("It has succeeded since this message")
    expect(message).to_contain_text("Sent")
    expect(page.locator("#jq-held")).to_be_hidden()
    # The session ends.
    page.context.clear_cookies(name="sessionid")
    refresh(page)
    expect(page.locator("#jq-offline")).to_be_in_viewport()


@pytest.mark.only_on("sqlite")
def test_a_job_that_holds_the_write_lock_shows_its_output_and_is_named(
    visit, settings, live_server, monkeypatch
):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django_jobqueue.middleware.WriteLockMiddleware"]
    # The server loaded its middleware when it started.
    monkeypatch.setattr(live_server.thread.httpd, "application", StaticFilesHandler(WSGIHandler()))
    other = enqueue(noop)
    page = visit(url("change", enqueue(locker).pk), "boss", is_superuser=True)
    press(page, "Run Once (Foreground)")
    expect(page.locator("#jq-output")).to_contain_text("Posting")
    expect(page.locator("#jq-banners")).to_contain_text("“Hold a transaction open” has been running")
    # On a page of its own, since the browser logs a 503 as an error.
    second = page.context.new_page()
    second.goto(url("change", other.pk))
    press(second, "Set On Hold")
    expect(second.locator("li")).to_contain_text("“Hold a transaction open” has been running")
    login = page.context.browser.new_page()
    login.goto(urljoin(page.url, "/admin/login/"))
    login.get_by_label("Username").fill("boss")
    login.get_by_label("Password").fill("boss")
    press(login, "Log in")
    expect(login.locator("li")).to_contain_text("A background job has been running")
    login.close()
    second.get_by_role("link", name="Open the run").click()
    press(second, "Stop")
    expect(second.locator("#jq-status")).to_contain_text("Stopped")
    assert "Posting" in JobQueueLogEntry.objects.get().output
