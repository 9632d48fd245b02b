import pytest
from django.test import Client


@pytest.fixture
def staff(make_user):
    """`staff("ann", *permissions)` is a logged-in client, with its `user`."""

    def log_in(name, *permissions, **fields):
        client = Client()
        client.user = make_user(name, *permissions, is_staff=True, **fields)
        client.force_login(client.user)
        return client

    return log_in


@pytest.fixture
def boss(staff):
    return staff("boss", is_superuser=True)
