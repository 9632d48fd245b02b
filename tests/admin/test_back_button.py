"""Back, in Chromium and in Firefox. Each has its own rules for restoring a form.

Playwright drives only its own build of Firefox, so the installed one is driven through Marionette.
"""

import shutil
from datetime import UTC, datetime

import pytest
from django.http import HttpResponse
from marionette_driver.marionette import Marionette

from django_jobqueue import enqueue
from django_jobqueue.admin import JobQueueEntryAdmin
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry
from tests.admin.browsing import PATIENCE
from tests.admin.pages import url
from tests.support.driver import edit, fresh
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.console import statement
from tests.support.waiting import wait_for

# What a browser restores does not depend on the database.
pytestmark = [pytest.mark.only_on("sqlite"), pytest.mark.timeout(600)]

LATER = datetime(2040, 1, 2, 8, tzinfo=UTC)


class Tab:
    def until(self, condition):
        wait_for(lambda: self.evaluate(condition), PATIENCE / 1000, what=condition)

    def value(self, selector):
        return self.evaluate(f"document.querySelector({selector!r})?.value")

    def away_and_back(self, meanwhile=lambda: None):
        self.leave_by("#jq-tabs a")
        meanwhile()
        self.back()


class ChromiumTab(Tab):
    def __init__(self, page):
        self.page = page
        self.open, self.back, self.type = page.goto, page.go_back, page.fill
        self.choose, self.click = page.select_option, page.click

    def leave_by(self, selector):
        # Not `expect_navigation`, which a draft that is stored in the history also satisfies.
        with self.page.expect_event("load"):
            self.click(selector)

    def evaluate(self, expression):
        return self.page.evaluate(expression)


class FirefoxTab(Tab):
    def __init__(self, driver, site):
        self.driver, self.site, self.back = driver, site, driver.go_back

    def open(self, address):
        self.driver.navigate(self.site + address)

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def leave_by(self, selector):
        self.evaluate("window.isOld = true")
        self.click(selector)
        self.until("!window.isOld && document.readyState === 'complete'")

    def choose(self, selector, value):
        self.click(f'{selector} [value="{value}"]')

    def type(self, selector, text):
        field = self.driver.find_element("css selector", selector)
        field.clear()
        field.send_keys(text)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not installed")
    folder = tmp_path_factory.mktemp("firefox")
    # Marionette's own profile turns updates and telemetry off. Without DNS, only localhost is left.
    driver = Marionette(
        app="fxdesktop",
        bin=program,
        port=0,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
        prefs={"network.dns.disabled": True, "network.proxy.type": 0},
    )
    # pytest removes the folder. The profile would try to when Python exits, and fail noisily.
    driver.instance.profile.restore = False
    try:
        driver.start_session()
        driver.timeout.implicit = PATIENCE / 1000
        driver.set_window_rect(width=1400, height=1000)
        yield driver
    finally:
        driver.cleanup()


@pytest.fixture(params=["chromium", "firefox"])
def tab(request, transactional_db, live_server, visit, staff):
    if request.param == "chromium":
        yield ChromiumTab(visit(url("overview"), "boss", is_superuser=True))
        return
    driver = request.getfixturevalue("firefox")
    tab = FirefoxTab(driver, live_server.url)
    tab.open("/admin/login/")
    session = staff("boss", is_superuser=True).cookies["sessionid"].value
    driver.add_cookie({"name": "sessionid", "value": session, "path": "/"})
    tab.open(url("overview"))
    yield tab
    driver.navigate("about:blank")


def test_a_card_saves_only_what_was_typed(tab):
    entry = enqueue(statement, parameters={"customer": "C1"}, recurring=True, minutes_between_runs=30)

    def colleague_and_queue():
        edit(entry, max_attempts=7, run_on_sunday=False, parameters={"customer": "C2"})
        JobQueueEntry.objects.update(earliest_start=LATER, scheduled_for=LATER)

    tab.open(url("change", entry.pk))
    tab.away_and_back(colleague_and_queue)
    assert tab.value("#id_max_attempts") == "7"
    tab.type("#id_description", "Mine")
    tab.away_and_back(lambda: edit(entry, rerun_delay=9))
    assert tab.value("#id_description") == "Mine"
    tab.leave_by("[name=_save]")
    entry = fresh(entry)
    assert (entry.description, entry.max_attempts, entry.rerun_delay) == ("Mine", 7, 9)
    assert (entry.earliest_start, entry.run_on_sunday, entry.parameters) == (LATER, False, {"customer": "C2"})

    tab.open(url("request_page", entry.pk))
    tab.away_and_back(lambda: edit(entry, parameters={"customer": "C3"}))
    tab.type("#id_options-copies", "2")
    tab.leave_by("#content [type=submit]")
    assert fresh(entry).parameters == {"customer": "C3", "copies": 2}


def test_what_was_typed_survives_an_error_page(tab, monkeypatch):
    tab.open(url("change", enqueue(noop).pk))
    tab.type("#id_description", "Mine")
    with monkeypatch.context() as patch:
        patch.setattr(JobQueueEntryAdmin, "_show_or_save", lambda *args: HttpResponse("Try again later."))
        tab.leave_by("[name=_save]")
    tab.back()
    tab.leave_by("[name=_save]")
    assert JobQueueEntry.objects.get().description == "Mine"


def test_a_category_keeps_its_hold_and_a_calendar_its_days(tab):
    for model, row, theirs in (
        ("category", JobQueueCategory.objects.create(code="A"), {"on_hold": True}),
        ("calendar", JobQueueCalendar.objects.create(code="A"), {"weekend_days": [5], "country": "DE"}),
    ):
        rows = type(row).objects
        tab.open(url("change", "A", model=model))
        tab.away_and_back(lambda: rows.update(**theirs))  # noqa: B023
        tab.type("#id_description", "Mine")
        tab.leave_by("[name=_save]")
        assert rows.values("description", *theirs).get() == {"description": "Mine", **theirs}


def test_no_tick_moves_to_another_entry(tab):
    enqueue(noop)
    tab.open(url("changelist"))
    tab.click("#action-toggle")
    tab.choose("[name=action]", "set_on_hold")
    tab.away_and_back(lambda: enqueue(noop))
    assert tab.evaluate("document.querySelectorAll('.action-select').length") == 2
    assert tab.evaluate("document.querySelectorAll('#result_list :checked').length") == 0


def test_an_add_card_keeps_its_object_and_options_until_it_is_saved(tab):
    tab.open(url("add"))
    tab.choose("#id_object_id", "console.statement")
    tab.type("#id_options-customer", "C1")
    tab.type("#id_description", "Mine")
    for _ in range(2):
        tab.away_and_back()
        tab.until("document.querySelector('#id_options-customer')?.value === 'C1'")
    tab.leave_by("[name=_save]")
    saved = JobQueueEntry.objects.values_list("description", "parameters", "report_output_type")
    assert saved.get() == ("Mine", {"customer": "C1"}, "csv")

    tab.back()
    assert tab.value("#id_description") == ""
    tab.choose("#id_object_id", "noop")
    tab.leave_by("[name=_save]")
    assert saved.count() == 2
