"""Loads every module of `objects/`, so that each area of the tests keeps its own jobs and receivers."""

import os
from importlib import import_module
from pkgutil import iter_modules

from django.db.models.signals import post_save

from django_jobqueue.lifecycle import receivers
from django_jobqueue.models import JobQueueEntry
from tests.support.testapp import objects

for module in iter_modules(objects.__path__):
    import_module(f"{objects.__name__}.{module.name}")

# Without receivers of the project's, PostgreSQL records and claims outside any transaction.
if os.environ.get("JOBQUEUE_TEST_NO_RECEIVERS"):
    for receiver in receivers.connected(post_save):
        if not receivers.is_own(receiver):
            assert post_save.disconnect(receiver, JobQueueEntry)
