import pytest

from django_jobqueue import registry
from django_jobqueue.tasks.framework import known_tasks
from tests.tasks.framework import OURS


@pytest.fixture(autouse=True)
def _backend(settings):
    settings.TASKS = {"default": OURS}
    yield
    # Some have wrong entry fields, which would fail every later system check.
    for path in [path for path in known_tasks if path.startswith("tests.tasks.")]:
        del known_tasks[path], registry._objects["task", path]
