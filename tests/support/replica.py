"""A primary/replica router whose replica refuses the queue's reads. `JOBQUEUE_TEST_REPLICA=1` turns it on."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PACKAGE = str(ROOT / "django_jobqueue")
_NOT_THE_QUEUE = (str(ROOT / "tests"), str(ROOT / "example_project"))
#: The project's own reads: logins, permissions, the admin's history, form choices and reports' querysets.
_PROJECTS_CHOICE = (
    "django/contrib/auth/__init__.py",
    "django/contrib/auth/backends.py",
    "django/contrib/contenttypes/models.py",
    "django/contrib/sessions/backends/db.py",
    "django_jobqueue/lifecycle/request_page.py",
    "django_jobqueue/reports/tables.py",
    # An async job's query, which runs in a thread that has none of the job's frames.
    "asgiref/sync.py",
    # They stream those querysets.
    "django_jobqueue/db/mysql.py",
    "django_jobqueue/db/sqlite.py",
)


class ReadFromReplica(BaseException):
    """Not an `Exception`, so that the queue's handlers do not hide it."""


class Router:
    def db_for_write(self, model, **hints):
        return "default"

    def db_for_read(self, model, **hints):
        frame = sys._getframe(1)
        # A related manager asks only to learn the database's features.
        if frame.f_back.f_code.co_name == "_apply_rel_filters":
            return "default"
        while frame:
            path = frame.f_code.co_filename
            if path.startswith(_NOT_THE_QUEUE) or path.endswith(_PROJECTS_CHOICE):
                break
            if path.startswith(_PACKAGE):
                raise ReadFromReplica(f"{model._meta.label} at {path}:{frame.f_lineno}")
            frame = frame.f_back
        return "default"
