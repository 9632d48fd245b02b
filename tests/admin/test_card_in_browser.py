"""What the scripts and the stylesheet of the card and the list add, in Chromium."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.admin.browsing import check, follow, press
from tests.admin.pages import OPERATOR, url
from tests.support.driver import fresh
from tests.support.rows import ago, make_entry
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.card import list_notes

# test_accidents.py has the server's side, on every database.
pytestmark = [pytest.mark.only_on("sqlite"), pytest.mark.timeout(600)]

PHONE = {"viewport": {"width": 390, "height": 800}}
#: Far enough apart for the browser to send both, and before the first is answered.
TWO_CLICKS = "button => { button.click(); setTimeout(() => button.click(), 5) }"


def test_defaults_after_a_refused_save_and_double_clicks(visit):
    JobQueueCategory.objects.create(code="POSTING", on_hold=True)
    page = visit(url("add"), "boss", is_superuser=True)
    sent = []
    page.on("request", lambda asked: asked.is_navigation_request() and sent.append(asked.method))
    page.get_by_label("Object ID to Run").select_option("console.patient")
    expect(page.get_by_label("Maximum No. of Attempts to Run")).to_have_value("5")
    page.get_by_label("No. of Minutes between Runs").fill("30")
    expect(page.locator("#jq-preview")).to_contain_text("unless Recurring Job is ticked")
    press(page, "Save")
    expect(page.locator(".field-minutes_between_runs")).to_contain_text("unless Recurring Job is ticked")
    page.get_by_label("Object ID to Run").select_option("card.post")
    expect(page.locator("#id_category")).to_have_value("POSTING")
    page.get_by_label("Recurring Job").check()
    page.get_by_label("Starting Time").fill("08:00")
    page.get_by_label("Time Zone").fill("europe/berlin")
    expect(page.locator("#jq-preview")).to_contain_text("Europe/Berlin")
    sent.clear()
    page.locator("[name=_continue]").evaluate(TWO_CLICKS)
    expect(page.locator("#jq-status")).to_be_visible()
    columns = ("category", "max_attempts", "notify_on_success", "minutes_between_runs")
    assert JobQueueEntry.objects.values_list(*columns).get() == ("POSTING", 3, False, 30)

    page.get_by_role("button", name="Run Now").evaluate(TWO_CLICKS)
    expect(page.locator(".messagelist")).to_contain_text("cannot start yet")
    assert sent.count("POST") == 2
    press(page, "Run Once (Foreground)")
    expect(page.locator("#jq-question")).to_contain_text("POSTING is on hold")

    page.goto(url("add", model="category"))
    page.locator("#id_code").fill("posting")
    page.locator("[name=_save]").click()
    expect(page.locator(".errorlist")).to_contain_text("POSTING")
    assert JobQueueCategory.objects.count() == 1


def test_the_preview_says_what_save_does_and_when_it_is_stale(visit):
    where_it_is_noon = f"Etc/GMT{timezone.now().hour - 12:+}"
    entry = enqueue(noop, recurring=True, minutes_between_runs=30, time_zone=where_it_is_noon)
    planned = ago(minutes=-20)
    JobQueueEntry.objects.update(earliest_start=planned, scheduled_for=planned)
    page = visit(url("change", entry.pk), "boss", is_superuser=True)
    page.clock.install()
    preview, stale = page.locator("#jq-preview"), page.locator("#jq-preview-stale")
    page.get_by_label("Ending Time").fill("18:00")
    page.locator("[name=_continue]").click()
    expect(page.locator(".messagelist")).to_be_visible()
    assert fresh(entry).ending_time and fresh(entry).earliest_start == planned
    page.get_by_label("No. of Minutes between Runs").fill("45")
    expect(preview).to_contain_text("After Save this job starts now")
    page.get_by_label("Next Run Date Formula").fill("CM")
    # Before the Ending Time there, typed in the browser's zone.
    noon = datetime(2040, 1, 15, 12, tzinfo=ZoneInfo(where_it_is_noon)).astimezone(ZoneInfo("Europe/Berlin"))
    page.get_by_label("Earliest Start").fill(f"{noon:%Y-%m-%dT%H:%M}")
    expect(preview.locator("li").first).to_contain_text("From Earliest Start, not from the formula")
    expect(preview).not_to_contain_text("After Save")
    expect(preview).to_contain_text("On the last day of each month")
    check(page)

    cookies = page.context.cookies()
    page.context.clear_cookies(name="sessionid")
    page.clock.fast_forward(10_000)
    expect(stale).to_be_visible()
    page.context.add_cookies(cookies)
    page.clock.fast_forward(10_000)
    expect(stale).to_be_hidden()


def test_long_selections_can_be_saved_and_a_deleted_record_is_not_dropped(visit):
    needed = enqueue_many(noop, [{}] * 2000)
    notes = Note.objects.bulk_create(Note(text=str(number)) for number in range(1100))
    chosen = {"notes": [note.pk for note in notes]}
    entry = enqueue(list_notes, run_after=needed, parameters=chosen)
    page = visit(url("change", entry.pk), "boss", is_superuser=True)
    page.locator("#id_description").fill("Last of all")
    page.locator("#id_options-title").fill("All")
    page.locator("[name=_save]").click()
    expect(page.locator(".messagelist")).to_contain_text("Last of all")
    assert (entry.run_after.count(), fresh(entry).parameters) == (2000, chosen | {"title": "All"})

    viewer = visit(url("request_page", entry.pk), "vera", "view_jobqueueentry")
    expect(viewer.locator("#id_options-notes option")).to_have_count(len(notes))
    expect(viewer.locator("#id_options-first option")).to_have_count(0)
    expect(viewer.locator("#id_options-notes option").first).to_have_text(str(notes[0].pk))

    Note.objects.all().delete()
    page.goto(url("request_page", entry.pk))
    page.locator("#content [type=submit]").click()
    expect(page.locator(".errorlist")).to_contain_text("no longer exists")
    assert fresh(entry).parameters["notes"] == chosen["notes"]


def test_on_a_phone_the_list_sorts_selects_all_offers_what_fits_and_asks(visit):
    finished = make_entry(status="finished", description="A posting")
    held = make_entry(description="B")
    page = visit(url("changelist"), "otto", *OPERATOR, look=PHONE)
    follow(page, "Description")
    expect(page.locator("#result_list tbody th").first).to_contain_text("A posting")
    offered = page.locator("[name=action] option:enabled")
    page.locator(".action-select").first.check()
    expect(offered).to_have_text(["---------", "Set Status to Ready", "Run Now"])
    page.locator("#action-toggle").check()
    expect(offered).to_have_count(5)
    check(page)
    page.locator("[name=action]").select_option("set_status_to_ready")
    page.locator("button[name=index]").click()
    expect(page.locator("#jq-question")).to_contain_text("A posting (Finished)")
    check(page)
    press(page, "Only the others")
    expect(page.locator(".field-next_run").get_by_text("Next Run")).to_be_visible()
    page.locator("#action-toggle").check()
    assert (fresh(finished).status, fresh(held).status) == ("finished", "ready")
    page.locator("[name=action]").select_option("cancel")
    page.locator("button[name=index]").click()
    press(page, "Yes, cancel")
    expect(page.locator(".messagelist")).to_contain_text("Cancel: done for 1 entry.")
    expect(page.locator(".messagelist")).to_contain_text("Left unchanged: 1.")

    follow(page, "A posting")
    expect(page.locator("fieldset:has(.field-recurring) + #jq-schedule")).to_be_visible()
    page.locator(".field-recurring").evaluate("field => field.scrollIntoView({block: 'center'})")
    expect(page.locator("#jq-gist")).to_be_in_viewport()
    expect(page.locator("#jq-gist")).to_contain_text("Once")
    expect(page.locator(".jq-natural")).to_have_count(0)
    press(page, "Run Now")
    press(page, "Yes, run it")
    expect(page.locator("#jq-status .jq-badge")).to_have_text("Ready")
