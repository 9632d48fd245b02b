from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from django_jobqueue import clock
from django_jobqueue.admin import JobQueueEntryAdmin, paging
from django_jobqueue.models import JobQueueCategory, JobQueueLogEntry, JobQueueNotification
from tests.admin.browsing import check, follow, press
from tests.admin.pages import OPERATOR, Form, said, url
from tests.support.batches import counts, failing, make_batch, member
from tests.support.driver import Queue, fresh

VIEW = "view_jobqueuebatch"
HOSTILE = '<b id="injected">x</b>'


def page_of(batch):
    return url("change", batch.pk, model="batch")


def buttons(client, batch):
    text = client.get(page_of(batch)).text
    return [name for name in ("Restart Failed", "Cancel", "Stop Running Jobs") if f">{name}</button>" in text]


def post(client, batch, button, **data):
    return client.post(url(button, batch.pk, model="batch"), data, follow=True)


def listed(client, address):
    return list(client.get(address).context["cl"].result_list)


def test_each_count_and_each_error_leads_to_exactly_its_rows(queue, boss, monkeypatch):
    monkeypatch.setattr(paging.BoundedChangeList, "window", 2)
    soon = clock.now() + timedelta(minutes=1)
    batch = make_batch(10, calls=[member(expiration=soon)])
    queue.wait(minutes=2)
    no_address = [queue.run(failing(f"Customer {number} has no address")) for number in (1001, 1002)]
    locked = queue.run(failing("The period is locked"))
    queue.run(), queue.claim()
    first, second, *_others = batch.entries.filter(status="ready")
    first.cancel(), second.set_on_hold()
    make_batch(1, priority=9), make_batch(0)
    queue.run(failing("The period is locked"))

    context = boss.get(page_of(batch)).context
    assert [tile["count"] for tile in context["tiles"]] == [11, 4, 1, 1, 3, 1, 1]
    assert [len(listed(boss, tile["url"])) for tile in context["tiles"]] == [11, 4, 1, 1, 3, 1, 1]
    assert [set(listed(boss, link)) for _group, link in context["failure_rows"]] == [
        set(no_address),
        {locked},
    ]
    assert "Customer … has no address" in context["failure_rows"][0][0].message
    assert "On Hold: 1." in context["why"]
    for query in ("batch=none", "outcome=none"):
        assert boss.get(f"{url('changelist')}?{query}").status_code == 302
    assert listed(boss, f"{url('changelist')}?failure=none") == []


def test_the_list_shows_progress_and_takes_no_query_per_batch(queue, boss):
    def queries():
        with CaptureQueriesContext(connection) as made:
            boss.get(url("changelist", model="batch")), boss.get(url("changelist"))
        return len(made)

    batch = make_batch(3, user=boss.user)
    queue.run(failing("No address"))
    before = queries()
    done = make_batch(0, user=boss.user)
    make_batch(2, user=boss.user)
    assert queries() == before
    text = boss.get(url("changelist", model="batch")).text
    assert ("1 of 3 ended" in text, "1 failed" in text) == (True, True)
    assert listed(boss, url("changelist", model="batch") + "?status=succeeded") == [done]
    assert page_of(batch) in boss.get(url("changelist")).text
    assert page_of(batch) in boss.get(url("change", batch.entries.first().pk)).text


def test_an_owner_comes_from_the_notification_and_sees_only_their_own_errors(queue, staff):
    ann, bob = staff("ann"), staff("bob")
    batch = make_batch(1, user=ann.user, calls=[member(user=bob.user)])
    queue.run(failing("Of Bob")), queue.run(failing("Of Ann"))
    foreign = make_batch(1)
    notifications = JobQueueNotification.objects.filter(user=ann.user)
    assert {each.kind for each in notifications} == {"final_failure", "batch"}
    for each in notifications:
        assert f'href="{page_of(batch)}"' in ann.get(url("change", each.pk, model="notification")).text
    text = ann.get(page_of(batch)).text
    assert [part in text for part in ("2 of 2 ended", "Of Ann", "Of Bob", "?batch=")] == [1, 1, 0, 0]
    assert (buttons(ann, batch), listed(ann, url("changelist", model="batch"))) == ([], [batch])
    assert ann.get(page_of(foreign)).status_code == 302
    assert bob.get(page_of(batch)).status_code == bob.get(url("changelist", model="batch")).status_code == 403

    viewer, operator = staff("vic", VIEW), staff("olga", *OPERATOR)
    text = viewer.get(page_of(batch)).text
    assert [part in text for part in ("2 of 2 ended", "Of Ann", "Of Bob", "Summary")] == [1, 0, 0, 0]
    assert "December" not in operator.get(f"{url('changelist')}?batch={batch.pk}").text
    for client in (ann, viewer, operator):
        for button in ("restart_failed", "cancel"):
            assert post(client, batch, button, _confirmed="finish").status_code == 403
    assert (counts(batch), batch.status) == ({"total": 2, "failed": 2}, "failed")


def test_a_second_click_on_restart_failed_restarts_nothing(queue, staff):
    operator = staff("olga", VIEW, *OPERATOR)
    batch = make_batch(2)
    assert buttons(operator, batch) == ["Cancel"]
    queue.run(failing("No address"))
    seen = Form(operator, page_of(batch)).data["_seen"]
    assert said(post(operator, batch, "restart_failed", _seen=seen)) == ["1 job was restarted."]
    queue.drain(failing("No address"))
    assert "sent twice" in said(post(operator, batch, "restart_failed", _seen=seen))[0]
    assert counts(batch) == {"total": 2, "failed": 2}
    seen = Form(operator, page_of(batch)).data["_seen"]
    assert said(post(operator, batch, "restart_failed", _seen=seen)) == ["2 jobs were restarted."]
    queue.drain()
    assert buttons(operator, batch) == []
    assert "had succeeded before the cancel" in said(post(operator, batch, "cancel", _confirmed="finish"))[0]


def test_restart_failed_is_not_offered_when_it_would_be_refused(queue, boss, make_user, monkeypatch):
    ann, bob = make_user("ann"), make_user("bob")
    batch = make_batch(1, user=ann, calls=[member(user=bob)])
    queue.drain(failing("No address"))
    bob.delete()
    assert buttons(boss, batch) == ["Restart Failed", "Cancel"]
    with monkeypatch.context() as patch:
        patch.setattr(paging, "MOST_COUNTED", 1)
        assert buttons(boss, batch) == ["Cancel"]
        assert "jobqueue restart --batch" in said(post(boss, batch, "restart_failed"))[0]
    with monkeypatch.context() as patch:
        patch.setattr(JobQueueEntryAdmin, "has_operate_permission", lambda *arguments: False)
        assert buttons(boss, batch) == ["Cancel"]
        assert "Not restarted: 2." in said(post(boss, batch, "restart_failed"))[0]
    ann.delete()
    assert buttons(boss, batch) == ["Cancel"]
    assert "no longer exists" in boss.get(page_of(batch)).context["restart_refusal"]


def test_cancel_asks_first_and_running_members_can_be_stopped_later(queue, boss):
    batch = make_batch(3)
    queue.run(failing("No address"))
    run = queue.claim()
    assert "Waiting: 1. Running: 1. Failed: 1." in post(boss, batch, "cancel").text
    assert counts(batch) == {"total": 3, "failed": 1, "running": 1, "waiting": 1}
    assert "is cancelled." in said(post(boss, batch, "cancel", _confirmed="finish"))[0]
    assert said(post(boss, batch, "cancel", _confirmed="finish")) == ["The batch is cancelled already."]
    assert not JobQueueLogEntry.objects.open().get().stop_requested
    assert "this run may finish" in boss.get(url("change", run.entry.pk)).text
    assert buttons(boss, batch) == ["Stop Running Jobs"]
    assert "was refused" in said(post(boss, batch, "restart_failed"))[0]

    post(boss, batch, "cancel", _confirmed="stop")
    assert JobQueueLogEntry.objects.open().get().stop_requested
    assert "being cancelled" in boss.get(url("change", run.entry.pk)).text
    assert buttons(boss, batch) == []


def test_a_partition_is_edited_and_filtered(queue, boss):
    entry, _other = queue.add(), queue.add()
    assert Form(boss, url("change", entry.pk)).submit(partition="R&D")
    assert 'href="?partition=R%26D"' in boss.get(url("changelist")).text
    assert listed(boss, url("changelist") + "?partition=R%26D") == [entry]
    assert Form(boss, url("change", entry.pk)).submit(partition="")
    assert fresh(entry).partition == ""


@pytest.mark.django_db
def test_a_categorys_limits_are_folded_until_they_are_used(boss):
    JobQueueCategory.objects.create(code="TAX")
    address = url("change", "TAX", model="category")
    form = Form(boss, address)
    assert "<details>" in form.response.text
    assert not form.submit(rate_limit="fast")
    assert (list(form.errors), "<details>" in form.response.text) == (["rate_limit"], False)
    assert form.submit(rate_limit="10/s", max_per_partition="2")
    form = Form(boss, address)
    assert "<details>" not in form.response.text
    assert (form.submit(claim_ahead="5"), list(form.errors)) == (False, ["claim_ahead"])
    assert "Rate limit: 10/s · At most 2 per partition" in boss.get(url("changelist", model="category")).text
    assert Form(boss, address).submit(rate_limit="")
    assert JobQueueCategory.objects.get().rate_limit == ""


def test_the_page_follows_the_batch_and_its_buttons_work(visit):
    queue = Queue(traveller=None)
    batch = make_batch(4, description=HOSTILE)
    phone = {"viewport": {"width": 390, "height": 800}}
    page = visit(url("changelist", model="batch"), "olga", VIEW, *OPERATOR, look=phone)
    check(page)
    follow(page, HOSTILE)
    expect(page.get_by_role("button", name="Restart Failed")).to_have_count(0)
    queue.run(), queue.run(failing(HOSTILE))
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "2")
    expect(page.locator("#jq-failures")).to_contain_text(HOSTILE)
    check(page)

    page.get_by_role("button", name="Restart Failed").dblclick()
    expect(page.locator(".messagelist")).to_contain_text("1 job was restarted.")
    queue.claim()
    press(page, "Cancel")
    press(page, "Cancel and stop running jobs")
    expect(page.locator("#jq-status")).to_contain_text("Being cancelled")
    assert counts(batch) == {"total": 4, "succeeded": 1, "running": 1, "cancelled": 2}
    assert JobQueueLogEntry.objects.open().get().stop_requested
