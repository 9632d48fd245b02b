import pytest

from django_jobqueue import enqueue
from django_jobqueue.testing import run_due
from tests.support.testapp.objects import outbox


@pytest.fixture(autouse=True)
def media(settings, tmp_path):
    settings.MEDIA_ROOT = str(tmp_path / "media")
    return tmp_path / "media"


@pytest.fixture
def run_report(db, monkeypatch):
    """Runs a report that returns the given value, and gives its log row."""

    def run(returned, output="csv", **fields):
        monkeypatch.setitem(outbox.given, "returned", returned)
        enqueue(outbox.given_report, report_output_type=output, **fields)
        (log,) = run_due()
        return log

    return run
