import os
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest

from django_jobqueue import clock
from tests.notifications.servers import MailServer, Webhook
from tests.support import evidence


@pytest.fixture
def alerts(settings, db):
    """The JOBQUEUE setting, with one address to alert."""
    settings.JOBQUEUE = {**settings.JOBQUEUE, "ALERT_EMAILS": ["ops@example.com"]}
    return settings.JOBQUEUE


@pytest.fixture
def later(monkeypatch):
    """Holds the queue's clock just after a full hour, on any machine. `later(minutes=5)` moves it on."""
    start, ticks = datetime.now(UTC).replace(minute=0, second=5) + timedelta(hours=1), count()
    monkeypatch.setattr(clock, "offset", timedelta())
    monkeypatch.setattr(clock, "now", lambda: start + clock.offset + timedelta(microseconds=next(ticks)))

    def move(**distance):
        clock.offset += timedelta(**distance)

    return move


@pytest.fixture
def bank_is_closed():
    def close(closed=True):
        gate = Path(os.environ[evidence.VARIABLE]) / "broken"
        gate.touch() if closed else gate.unlink()

    close()
    return close


@pytest.fixture
def mail_server(settings):
    server = MailServer()
    for name, value in server.settings.items():
        setattr(settings, name, value)
    yield server
    server.stop()


@pytest.fixture
def webhook(alerts, monkeypatch):
    server = Webhook()
    alerts["ALERT_URLS"] = [server.url]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.stop()
