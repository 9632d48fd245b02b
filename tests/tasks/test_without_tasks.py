from importlib.util import find_spec

import pytest

from django_jobqueue import tasks


def test_the_tasks_module_imports_on_every_django():
    """Celery imports each app's `tasks`."""
    if find_spec("django.tasks"):
        assert tasks.JobQueueBackend.supports_defer
    else:
        with pytest.raises(ImportError, match=r"Django 6\.0"):
            from django_jobqueue.tasks import JobQueueBackend  # noqa: F401
