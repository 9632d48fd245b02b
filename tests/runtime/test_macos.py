"""What the queue sets before it forks on macOS. Only the settings can be tested elsewhere."""

import os
import sys
import urllib.request

import pytest

from django_jobqueue.runtime import forks, macos


@pytest.mark.parametrize(
    ("own", "of_system", "added"),
    [
        ({}, {}, {"PGGSSENCMODE": "disable", "no_proxy": "localhost,127.0.0.1,::1,.local"}),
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


def test_it_is_done_before_a_fork(monkeypatch):
    calls = []
    monkeypatch.setattr(macos, "prepare_for_fork", lambda: calls.append("prepare"))
    monkeypatch.setattr(forks.connections, "close_all", lambda: None)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fork", lambda: calls.append("fork") or 1)
        patch.setattr(sys, "platform", "darwin")
        forks.start(print)
    assert calls == ["prepare", "fork"]
