from importlib import metadata

import pytest

from django_jobqueue import tasks


@pytest.mark.parametrize("backport", [None, "0.7.0", "0.11.0", "0.12.0", "1.0a1"])
def test_django_5_needs_a_backport_that_matches_django_6(monkeypatch, backport):
    def version(name):
        if backport is None:
            raise metadata.PackageNotFoundError(name)
        return backport

    monkeypatch.setattr(tasks, "find_spec", lambda name: None)
    monkeypatch.setattr(metadata, "version", version)
    tasks.discover()
    if backport in ("0.12.0", "1.0a1"):
        assert tasks.JobQueueBackend.supports_defer
    else:
        with pytest.raises(ImportError, match=r"Django 6\.0, or django-tasks 0\.12"):
            from django_jobqueue.tasks import JobQueueBackend  # noqa: F401
