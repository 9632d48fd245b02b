import json
from io import StringIO

import pytest
from django.core.management import call_command

from django_jobqueue import enqueue


def command(*arguments):
    call_command("jobqueue", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


@pytest.fixture
def entry(make_user):
    entry = enqueue(("codeunit", "noop"), user=make_user("ann"))
    entry.user.username = "anna"
    entry.user.save()
    return entry


@pytest.fixture
def owned_by(admin_client):
    """As the command line and the API agree."""

    def find(name):
        listed = json.loads(command("list", "--owner", name, "--json"))
        assert listed == admin_client.get(f"/api/jobqueue/entries/?owner_name={name}").json()["results"]
        return [(each["id"], each["owner_name"]) for each in listed]

    return find


def test_a_renamed_owner_goes_by_the_new_name(entry, owned_by, make_user):
    make_user("ann")
    assert (owned_by("anna"), owned_by("ann")) == ([(str(entry.pk), "anna")], [])
    assert "anna" in command("show", str(entry.pk))


def test_a_deleted_owner_goes_by_the_last_name(entry, owned_by):
    entry.user.delete()
    assert (owned_by("anna"), owned_by("ann")) == ([(str(entry.pk), "anna")], [])
