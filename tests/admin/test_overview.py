"""The overview and the log tell the same story."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.utils import timezone

from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from django_jobqueue.monitoring import failures
from tests.admin.pages import OPERATOR, url
from tests.support import driver
from tests.support.rows import ago, make_entry, make_run

LOG = url("changelist", model="logentry")


def fail(entry, message, at=None, **fields):
    return make_run(entry, at or ago(minutes=5), **{"cause": "exception", **fields}, error_message=message)


def listed(client, address):
    return list(client.get(address).context["cl"].result_list)


def a_bad_day():
    """15 runs of the last day have the status Error: 11 failures in 10 groups, and 4 interruptions."""
    posting = make_entry(description="Post invoices", status="error", error_message="Account 6310 is blocked")
    fail(posting, "Account 4400 is blocked", ago(hours=3))
    fail(posting, "Account 6310 is blocked")
    mended = make_entry(description="Fetch rates", status="finished", succeeded_at=ago(), finished_at=ago())
    for name in "ABCDEFG":
        fail(mended, f"Bank {name} is away", ago(hours=5))
    fail(mended, "Account 1200 is blocked")
    make_run(mended)
    fail(make_entry(description="Send reminders", status="ready", attempts=1), "The mail server is away")
    for cause in ("stopped", "stopped", "shutdown", "shutdown"):
        fail(mended, "Ended", cause=cause)
    fail(mended, "Account 1300 is blocked", ago(days=3))
    soon = timezone.now() + timedelta(hours=2)
    hourly = {"recurring": True, "minutes_between_runs": 60}
    for status, fields in [("ready", {})] * 11 + [("on_hold_inactive", {}), ("error", hourly)]:
        make_entry(status=status, earliest_start=soon, **fields)
    # None of these starts by itself within a day.
    make_entry(status="ready", earliest_start=soon + timedelta(days=1))
    expiring = make_entry(status="ready", earliest_start=soon)
    JobQueueEntry.objects.filter(pk=expiring.pk).update(expiration=soon - timedelta(hours=1))
    for status in ("on_hold", "error", "error", "error", "error"):
        make_entry(status=status, earliest_start=soon)


@pytest.mark.parametrize("query", ["", "?period=hour", "?period=week&errors=all"])
def test_every_number_links_to_exactly_its_rows(staff, query):
    a_bad_day()
    otto = staff("otto", *OPERATOR)
    otto.cookies["jobqueue_zone"] = "Asia%2FKolkata"
    page = otto.get(url("overview") + query).text
    followed = []
    for address, inside in re.findall(r'<a [^>]*href="(/admin/[^"]+/\?[^"]+)"[^>]*>(.*?)</a>', page):
        text = re.sub(r"<[^>]+>", " ", inside).strip()
        if number := re.search(r"(?:Runs|Failed|Interrupted): (\d+)$|^(\d+)[\u00d7 ]|^All (\d+)", text):
            rows = otto.get(unescape(address)).context["cl"].result_count
            assert rows == int(number[number.lastindex]), text
            followed.append(text)
    assert len(followed) >= 12
    assert {"Interrupted: 4", "All 14 entries that start within 24 hours", "All 6 entries in Error"} <= {
        *followed
    }


def test_failures_say_what_differs_and_what_became_of_them(boss):
    a_bad_day()
    response = boss.get(url("overview"))
    groups = [group for group, _url in response.context["failure_rows"]]
    assert [(group.message, group.variants, len(group.ids), group.fate) for group in groups[:3]] == [
        ("Account … is blocked", ["6310", "4400"], 2, "gave_up"),
        ("The mail server is away", [], 1, "retrying"),
        ("Account 1200 is blocked", [], 1, "succeeded"),
    ]
    assert "These are 8 of 10 groups" in response.text and "Failed: 11" in response.text
    assert len(boss.get(url("overview") + "?errors=all").context["failure_rows"]) == 10
    assert len(listed(boss, LOG + "?status=error")) == 16


def test_a_later_occurrence_does_not_change_what_became_of_a_failure(queue):
    def fates():
        return {group.fate.value: len(group.ids) for group in failures.of_runs(runs.all()).groups}

    runs = JobQueueLogEntry.objects
    entry = queue.add(recurring=True, minutes_between_runs=30, max_attempts=2, rerun_delay=0)
    queue.drain(driver.fail)
    assert fates() == {"gave_up": 2}
    queue.wait(minutes=30)
    queue.run(driver.fail)
    assert fates() == {"gave_up": 2, "retrying": 1}
    queue.run()
    assert fates() == {"gave_up": 2, "succeeded": 1}
    queue.wait(minutes=30)
    queue.drain(driver.fail)
    entry.restart()
    assert fates() == {"gave_up": 2, "succeeded": 1, "retrying": 2}
    queue.run()
    assert fates() == {"gave_up": 2, "succeeded": 3}


def test_a_ready_entry_without_an_active_owner_needs_attention(boss, make_user):
    ann, bob = make_user("ann"), make_user("bob")
    for owner in (ann, bob, boss.user, None):
        make_entry(status="ready", user=owner, earliest_start=ago(days=-3))
    ann.is_active = False
    ann.save()
    bob.delete()
    response = boss.get(url("overview"))
    reasons = ["The owner “bob” no longer exists.", "The user “ann” is inactive."]
    assert sorted(why for _entry, why in response.context["attention"]["ownerless"]) == reasons
    assert reasons[0] in response.text


def test_entries_are_grouped_as_runs_are_and_a_sample_says_so(db, monkeypatch):
    for message in ("Invoice 1001 is locked\nby Ann", "Invoice 1001 is locked\nby Bob", "Disk full"):
        make_entry(status="error", error_message=message)
    make_entry(status="ready", attempts=1, error_message="Disk full")
    found = failures.of_entries(JobQueueEntry.objects.all())
    assert [(group.message, len(group.ids)) for group in found.groups] == [
        ("Invoice 1001 is locked …", 2),
        ("Disk full", 1),
    ]
    monkeypatch.setattr(failures, "SAMPLE", 2)
    assert (found.sampled, failures.of_entries(JobQueueEntry.objects.all()).sampled) == (0, 2)


def test_the_overview_leads_with_what_needs_a_person(boss):
    assert "No entry is in Error or overdue." in boss.get(url("overview")).text
    make_entry(description="Gave in", status="error")
    make_entry(description="Waits", status="ready", earliest_start=ago(hours=1))
    make_run(make_entry(description="Dead", status="in_process"), status="in_process", lease_until=1)
    JobQueueCategory.objects.create(code="HELD", on_hold=True)
    first_panel = boss.get(url("overview")).text.partition('id="jq-counts"')[0]
    assert [word for word in ("Gave in", "Waits", "Dead", "HELD") if word not in first_panel] == []


def test_the_log_filters_by_days_and_times_in_the_viewers_zone(boss):
    boss.cookies["jobqueue_zone"] = "Asia%2FTokyo"
    before, first, last, after = (
        make_run(at=datetime(2026, 3, *moment, tzinfo=UTC))
        for moment in ((1, 14, 59), (1, 15, 0), (2, 14, 59), (2, 15, 0))
    )
    assert listed(boss, LOG + "?from=2026-03-02&to=2026-03-02") == [last, first]
    assert listed(boss, LOG + "?from=&to=2026-03-01") == [before]
    assert listed(boss, LOG + "?from=2026-03-02T23:59") == [after, last]
    for nonsense in ("soon", "2026-02-30", "9999-12-31", "0001-01-01T00:00"):
        assert boss.get(f"{LOG}?to={nonsense}").status_code == 302, nonsense
    assert listed(boss, LOG + "?failure=gone") == []
