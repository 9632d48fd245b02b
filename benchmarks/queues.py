"""How each queue is set up and started. Pollers poll ten times a second, not at their slower defaults."""

from collections.abc import Callable
from typing import Any, NamedTuple

OURS, OX, HUEY = "django_jobqueue", "django-ox", "huey"


class Queue(NamedTuple):
    apps: list[str]
    #: Given the database's name.
    settings: Callable[[str], dict[str, Any]]
    #: The management commands that make up so many workers.
    commands: Callable[[int], list[str]]


def _tasks(backend: str) -> Callable[[str], dict[str, Any]]:
    return lambda database: {"TASKS": {"default": {"BACKEND": backend}}}


QUEUES = {
    OURS: Queue(
        ["django_jobqueue", "django_q"], lambda database: {}, lambda n: [f"run_jobqueue --workers {n} -v 0"]
    ),
    OX: Queue(
        ["django_ox"],
        _tasks("django_ox.backend.OxBackend"),
        lambda n: [f"ox_worker --processes {n} --interval 0.1 -v 0"],
    ),
    HUEY: Queue(
        ["huey.contrib.djhuey"],
        lambda database: {
            "HUEY": {
                "huey_class": "huey.PostgresHuey",
                "immediate": False,
                "results": False,
                "connection": {"dsn": f"dbname={database}"},
            }
        },
        lambda n: [f"run_huey --workers {n} --worker-type process --quiet --no-periodic"],
    ),
    "django-tasks-db": Queue(
        ["django_tasks_db"],
        _tasks("django_tasks_db.DatabaseBackend"),
        lambda n: ["db_worker --no-reload --no-startup-delay --interval 0.1 -v 0"] * n,
    ),
    "Procrastinate": Queue(
        ["procrastinate.contrib.django"], lambda database: {}, lambda n: ["procrastinate worker"] * n
    ),
    "django-q2": Queue(
        ["django_q"],
        lambda database: {
            "Q_CLUSTER": {
                "orm": "default",
                "workers": 2,
                "timeout": 600,
                "retry": 900,
                "bulk": 10,
                "poll": 0.1,
                "save_limit": -1,
                "recycle": 10**6,
                "log_level": "WARNING",
            }
        },
        lambda n: ["qcluster"],
    ),
}
