"""What the queue sets before it forks on macOS. Only the settings can be tested elsewhere."""

import os
import urllib.request

import pytest

from django_jobqueue.runtime import macos


@pytest.mark.parametrize(
    ("own", "of_system", "added"),
    [
        ({}, {}, {"PGGSSENCMODE": "disable", "no_proxy": "*"}),
        (
            {"PGGSSENCMODE": "require"},
            {"https": "http://proxy.example:8080"},
            {"https_proxy": "http://proxy.example:8080", "no_proxy": "localhost,127.0.0.1,::1,.local"},
        ),
        (
            {"PGGSSENCMODE": "require", "HTTP_PROXY": "http://own.example"},
            {"http": "http://proxy.example"},
            {},
        ),
    ],
)
def test_children_need_not_ask_the_system_and_the_projects_own_values_stay(
    monkeypatch, own, of_system, added
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(own))
        patch.setattr(urllib.request, "getproxies", lambda: of_system)
        macos.prepare_for_fork.__wrapped__()
        assert os.environ == own | added
        # With this, urllib does not ask the system.
        assert urllib.request.getproxies_environment()
