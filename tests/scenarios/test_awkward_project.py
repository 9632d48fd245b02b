"""Everything at once: the queue on a second database, ATOMIC_REQUESTS, USE_TZ = False far from UTC,
a user model with a UUID key, and a Q_CLUSTER (on the ORM broker) with tasks of its own.
"""

import pytest
from django.conf import settings
from django.db import connection

from tests.support.commands import database_settings

APP = "tests.scenarios.awkward"


@pytest.fixture
def second_database(transactional_db, tmp_path):
    if connection.vendor == "sqlite":
        yield database_settings(NAME=tmp_path / "queue.sqlite3")
        return
    name = f"{connection.settings_dict['NAME']}_queue"
    is_mysql = connection.vendor == "mysql"
    connection.cursor().execute(f"CREATE DATABASE {name}{' CHARSET utf8mb4' * is_mysql}")
    yield database_settings(NAME=name)
    connection.cursor().execute(f"DROP DATABASE {name}{'' if is_mysql else ' WITH (FORCE)'}")


def test_an_awkward_project(second_database, manage, tmp_path):
    default = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "default.sqlite3"}
    atomic = {"ATOMIC_REQUESTS": True}
    project = {
        "INSTALLED_APPS": [*(app for app in settings.INSTALLED_APPS if app != "tests.support.testapp"), APP],
        "AUTH_USER_MODEL": "awkward.Person",
        "DATABASES": {"default": default | atomic, "queue": second_database | atomic},
        "DATABASE_ROUTERS": [f"{APP}.routing.QueueApart"],
        "USE_TZ": False,
        "TIME_ZONE": "Pacific/Auckland",
        "Q_CLUSTER": {"orm": "default", "workers": 1, "timeout": 30, "retry": 60},
    }

    def tell(step):
        shell = manage("shell", "-v0", "-c", f"from {APP} import story; story.{step}()", overrides=project)
        assert shell.wait(150) == 0, shell.output

    tell("set_up_and_run_with_own_workers")
    manage("run_jobqueue", "--workers", 0, overrides=project), manage("qcluster", overrides=project)
    tell("run_beside_the_projects_own_tasks")
