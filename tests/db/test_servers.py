"""Databases that the queue cannot use are refused, and those that it can use behave alike."""

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from django_jobqueue.lifecycle import lanes, maintenance
from django_jobqueue.models import JobQueueState
from django_jobqueue.runtime.dispatcher.heartbeat import Heartbeat
from django_jobqueue.runtime.dispatcher.troubles import Troubles


def test_an_unsupported_vendor_fails_a_check(monkeypatch):
    monkeypatch.setattr(connection, "vendor", "oracle")
    with pytest.raises(CommandError, match=r"django_jobqueue\.E009.*oracle"):
        call_command("check", tags=["django_jobqueue"])


@pytest.mark.only_on("mysql", "postgresql")
def test_a_server_without_skip_locked_fails_a_check_and_a_runner(transactional_db, monkeypatch):
    call_command("check", databases=["default"], tags=["database"])
    monkeypatch.setattr(connection.features, "has_select_for_update_skip_locked", False)
    with pytest.raises(CommandError, match=r"django_jobqueue\.E010.*SKIP LOCKED"):
        call_command("check", databases=["default"], tags=["database"])
    with pytest.raises(CommandError, match="SKIP LOCKED"):
        Heartbeat(lanes.Claimant(), 1, Troubles(), brief=True).beat()


@pytest.mark.parametrize("here", ["Production", "production ", "prodüction"])
def test_environments_are_compared_exactly(queue, settings, here):
    JobQueueState.change(environment="production")
    queue.add()
    settings.JOBQUEUE = {"ENVIRONMENT": here}
    assert (queue.claim(), maintenance.read_due().is_other_environment) == (None, True)
    JobQueueState.change(environment=here)
    assert queue.claim()
    assert not maintenance.read_due().is_other_environment
