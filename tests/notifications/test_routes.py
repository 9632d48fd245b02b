"""`ALERT_ROUTES`, with real Apprise."""

from uuid import uuid4

import pytest

from django_jobqueue import enqueue_many, notifications
from django_jobqueue.models import JobQueueCategory
from django_jobqueue.testing import run_due
from tests.notifications.failing import fail, rows
from tests.support.testapp.objects.basic import noop


@pytest.fixture
def route(alerts, webhook):
    """`route(FINANCE="a")` gives a category that path on the webhook; `default` is `ALERT_URLS`."""
    for code in ("FINANCE", "SALES"):
        JobQueueCategory.objects.create(code=code)

    def set_up(default=None, **paths):
        def urls(path):
            return [f"json://127.0.0.1:{webhook.port}/{path}"] if path else []

        alerts["ALERT_URLS"] = urls(default)
        alerts["ALERT_ROUTES"] = {code: {"urls": urls(path)} for code, path in paths.items()}

    webhook.start()
    return set_up


def heard(webhook):
    return sorted(
        (message["path"], *[word for word in ("Money", "Other") if word in message["message"]])
        for message in webhook.received
    )


def test_a_route_replaces_both_settings_and_the_owner_is_still_told(
    alerts, route, webhook, make_user, mailoutbox
):
    route(default="ops", FINANCE="finance")
    alerts["ALERT_ROUTES"]["FINANCE"]["emails"] = ["cfo@example.com", "Ann@example.com"]
    fail("Money", category="FINANCE", user=make_user("ann", email="ann@example.com"))
    assert sorted(mail.to[0] for mail in mailoutbox) == ["ann@example.com", "cfo@example.com"]
    fail("Other", category="SALES")
    assert mailoutbox[2].to == ["ops@example.com"]
    assert heard(webhook) == [("/finance", "Money"), ("/ops", "Other")]
    assert "/finance" not in str(list(rows.values()))


def test_an_empty_route_leaves_only_the_admin(alerts, route, webhook, mailoutbox):
    route(default="ops")
    alerts["ALERT_ROUTES"] = {"FINANCE": {}}
    fail("Money", category="FINANCE")
    assert (mailoutbox, webhook.received, rows.get().recipient) == ([], [], "")


def test_recoveries_and_late_runs_follow_the_route(alerts, route, webhook, later, mailoutbox):
    route(default="ops", FINANCE="finance")
    (entry,) = fail("Money", category="FINANCE")
    entry.refresh_from_db()
    entry.object_id = "noop"
    entry.save()
    entry.restart()
    later(minutes=16)
    notifications.alert_late_runs()
    run_due()
    assert sorted(rows.values_list("kind", "recipient")) == [
        (kind, "json:// #1 (FINANCE)") for kind in ("final_failure", "late", "recovered")
    ]


def test_a_route_hears_of_a_backlog_that_hides_its_entries(alerts, route, later):
    route(FINANCE="finance", SALES="sales")
    enqueue_many(noop, [{"priority": 9}] * 20 + [{"category": "FINANCE"}])
    later(minutes=16)
    notifications.alert_late_runs()
    assert list(rows.filter(kind="backlog").order_by("pk").values_list("recipient", flat=True)) == [
        "ops@example.com",
        "json:// #1 (FINANCE)",
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"default": "a", "FINANCE": "b"}, {"default": "a"}, [("/a", "Other")]),
        ({"default": "a", "FINANCE": "b"}, {"FINANCE": "b"}, [("/b", "Money")]),
        ({"default": "a", "FINANCE": "b"}, {"SALES": "c"}, []),
        (
            {"default": "a", "FINANCE": "b"},
            {"default": "c", "FINANCE": "d"},
            [("/c", "Other"), ("/d", "Money")],
        ),
        (
            {"default": "a", "FINANCE": "a"},
            {"default": "c", "FINANCE": "d"},
            [("/c", "Other"), ("/d", "Money")],
        ),
        ({"default": "a", "FINANCE": "a"}, {"default": "c"}, [("/c", "Other")]),
        ({"default": "a"}, {"default": "a", "FINANCE": "b"}, [("/a", "Money"), ("/a", "Other")]),
    ],
)
def test_a_waiting_message_stays_in_its_route(route, webhook, later, before, after, expected):
    route(**before)
    webhook.status = 503
    # Enough of each for a digest, which must not mix the routes either.
    fail(*["Money"] * 6, category="FINANCE")
    fail(*["Other"] * 6)
    route(**after)
    webhook.status = 200
    later(minutes=1)
    notifications.deliver_due()
    assert [(path, word) for path, *found in heard(webhook) for word in found] == expected


@pytest.mark.parametrize("has_new_key", [False, True])
def test_nor_does_it_follow_its_entry_to_another_category(route, webhook, later, settings, has_new_key):
    route(default="ops", FINANCE="finance", SALES="sales")
    webhook.status = 503
    (entry,) = fail("Money", category="FINANCE")
    entry.refresh_from_db()
    entry.category_id = "SALES"
    entry.save()
    if has_new_key:
        settings.SECRET_KEY = "another"
    webhook.status = 200
    later(minutes=1)
    notifications.deliver_due()
    assert heard(webhook) == [("/finance", "Money")]


def test_a_part_of_a_refused_digest_keeps_the_routes_apart_too(route, webhook, later):
    route(default="a", FINANCE="a")
    webhook.status = 503
    fail("Money", category="FINANCE")
    fail("Other")
    rows.update(part=uuid4())
    route(default="c", FINANCE="d")
    webhook.status = 200
    later(minutes=1)
    notifications.deliver_due()
    assert heard(webhook) == [("/c", "Other"), ("/d", "Money")]
