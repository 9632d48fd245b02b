import pytest
import time_machine
from django.db.models.signals import post_save

from django_jobqueue.db import sqlite
from django_jobqueue.models import JobQueueEntry

from .driver import START, Queue


@pytest.fixture
def queue(transactional_db, monkeypatch):
    # By a clock that stands still, the pause for other writers would come before every commit.
    monkeypatch.setattr(sqlite, "PAUSE_SECONDS", 0)
    with time_machine.travel(START, tick=False) as traveller:
        yield Queue(traveller)


@pytest.fixture
def listen():
    """Connects a `post_save` receiver for entries until the test ends."""
    connected = []

    def connect(function):
        def receiver(instance, **kwargs):
            function(instance)

        connected.append(receiver)
        post_save.connect(receiver, JobQueueEntry)

    yield connect
    for receiver in connected:
        post_save.disconnect(receiver, JobQueueEntry)


@pytest.fixture
def saves(listen):
    """The instance of each `post_save`."""
    seen = []
    listen(seen.append)
    return seen
