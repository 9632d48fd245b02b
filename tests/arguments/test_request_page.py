"""The page and the API description that follow from the annotations."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from django.contrib import admin
from django.test import Client
from rest_framework.test import APIClient

from django_jobqueue.admin.entries import argument_form
from django_jobqueue.models import JobQueueEntry
from tests.admin.pages import EDITOR, Form, url
from tests.support.driver import fresh
from tests.support.testapp.models import Note
from tests.support.testapp.objects.arguments import Channel, everything, send_note


@pytest.fixture
def log_in(make_user):
    def log_in(name, *permissions):
        client = Client()
        client.force_login(make_user(name, *EDITOR, *permissions, is_staff=True))
        return client

    return log_in


def options(**typed):
    return {f"options-{name}": value for name, value in typed.items()}


@pytest.mark.parametrize("page", ["change", "request_page"])
def test_only_what_was_typed_is_written(log_in, note, other, page):
    entry = everything.enqueue(
        " a\nb ",
        True,
        ratio=1e-7,
        amount=Decimal("1.50"),
        moment=datetime(2027, 1, 4, 9, 0, 0, 123, UTC),
        hour=time(7, 0, 0, 1, UTC),
        pause=timedelta(seconds=-1),
        copies=0,
        urgent=False,
        note=note,
        notes=[other, note, other],
        lines=["", "a\nb"],
        days=[date(2027, 1, 4)],
        channels=[Channel.PORTAL, Channel.MAIL],
        extra={},
    )
    form = Form(log_in("ann", "view_note"), url(page, entry.pk))
    assert form.submit(**options(count="0"))
    assert fresh(entry).parameters == entry.parameters | {"count": 0}


def test_each_kind_can_be_typed_and_emptied(log_in, note, other):
    client = log_in("ann", "view_note")
    entry = everything.enqueue("a", True)
    typed = {
        "text": (" b\r\nc", " b\nc"),
        "count": ("7", 7),
        "ratio": ("0.25", 0.25),
        "amount": ("12.50", "12.50"),
        "day": ("2027-01-04", "2027-01-04"),
        "moment": ("2027-01-04T09:00", "2027-01-04T09:00:00+00:00"),
        "hour": ("07:30", "07:30:00"),
        "pause": ("2 h", "02:00:00"),
        "channel": ("portal", "portal"),
        "paper": ("A5", "A5"),
        "copies": ("0", 0),
        "urgent": ("false", False),
        "note": (other.pk, other.pk),
        "notes": ([note.pk], [note.pk]),
        "lines": ("a\r\n b\r\n", ["a", " b"]),
        "days": ("2027-01-04\r\n2027-01-05", ["2027-01-04", "2027-01-05"]),
        "channels": (["mail"], ["mail"]),
        "extra": ("{}", {}),
    }
    form = Form(client, url("request_page", entry.pk))
    sent = options(**{name: text for name, (text, _) in typed.items()})
    assert not form.submit(**sent | options(days="soon", extra="[]"))
    assert form.response.context["options"].form.errors.keys() == {"days", "extra"}
    assert form.submit(**sent)
    assert fresh(entry).parameters == {name: stored for name, (_, stored) in typed.items()} | {"flag": True}
    assert fresh(entry).record == other

    blank = dict.fromkeys(typed, "") | {"flag": None, "notes": [], "channels": []}
    assert Form(client, url("request_page", entry.pk)).submit(**options(**blank))
    with_defaults = {"count", "ratio", "pause", "channel", "copies"}
    emptied = dict.fromkeys(typed.keys() - with_defaults) | {"text": "", "flag": False}
    assert fresh(entry).parameters == emptied


def test_a_new_entry_gets_its_blank_arguments(log_in):
    assert Form(log_in("ann"), url("add") + "?object_id=arguments.everything").submit()
    assert JobQueueEntry.objects.get().parameters == {"text": "", "flag": False}


def test_rows_are_listed_only_to_those_who_may_view_them(log_in, note, other, monkeypatch):
    address = url("request_page", (entry := send_note.enqueue(note)).pk)
    viewer, stranger = log_in("ann", "view_note"), log_in("bob")
    assert ">second</option>" in viewer.get(address).text
    form = Form(stranger, address)
    assert "second" not in form.response.text
    assert not form.submit(**options(note=other.pk + 99))
    assert "does not exist" in form.response.text
    assert form.submit(**options(note=other.pk))
    assert fresh(entry).record == other

    class OnlySecond(admin.ModelAdmin):
        def get_queryset(self, request):
            return Note.objects.filter(text="second")

        def has_module_permission(self, request):
            return False  # the site's URLs were made without it

    monkeypatch.setitem(admin.site._registry, Note, OnlySecond(Note, admin.site))
    page = viewer.get(address).text
    assert (">second</option>" in page, ">first</option>" in page) == (True, False)
    monkeypatch.setattr(argument_form, "MOST_LISTED", 0)
    assert ">second</option>" not in viewer.get(address).text


@pytest.mark.urls("tests.api.urls")
def test_the_api_describes_and_validates_arguments(make_user, note, jobqueue):
    api = APIClient()
    api.force_authenticate(make_user("root", is_superuser=True))
    page = api.get("/api/jobqueue/objects/codeunit/arguments.everything/").json()["request_page"]
    fields = {field["name"]: field for field in page}
    assert [name for name in fields if fields[name]["required"]] == ["text", "flag"]
    assert (fields["pause"]["initial"], fields["extra"]["initial"]) == ("01:30:00", None)
    assert (fields["day"]["type"], fields["notes"]["model"]) == ("DateField", "testapp.note")
    assert fields["channel"]["choices"][0] == {"value": "mail", "label": "By mail"}
    assert "printer" not in fields
    assert "note, cc" in jobqueue("objects").text

    def post(**parameters):
        entry = {"object_id": "arguments.send_note", "parameters": parameters}
        return api.post("/api/jobqueue/entries/", entry, format="json")

    refused = post(note=note.pk, cc="a")
    assert (refused.status_code, "cc: Expected list" in refused.text) == (400, True)
    assert post(note=str(note.pk)).json()["record_id"] == str(note.pk)
