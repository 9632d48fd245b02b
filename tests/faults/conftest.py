import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueLogEntry
from tests.support import servers
from tests.testapp.models import Note

_VENDOR = settings.DATABASES["default"]["ENGINE"].rpartition(".")[2]
_ONLY_FOR = {
    "test_sqlite.py": ["sqlite3"],
    "test_outages.py": ["postgresql", "mysql"],
    "test_postgresql.py": ["postgresql"],
    "test_redis.py": ["postgresql"],
    "test_mariadb.py": ["mysql"],
    "test_reload.py": ["sqlite3"],
}
collect_ignore = [name for name, vendors in _ONLY_FOR.items() if _VENDOR not in vendors]


@pytest.fixture(scope="module")
def _throwaway_server():
    with {"postgresql": servers.PostgreSQL, "mysql": servers.MariaDB}[_VENDOR]() as server:
        server.is_migrated = False
        yield server


@pytest.fixture
def server(transactional_db, _throwaway_server):
    """A database server to break. The test and its commands use it instead of the shared one.

    Name it before `runner`, so that the runners end first.
    """
    usual = dict(connection.settings_dict)
    connection.close()
    connection.settings_dict.update(_throwaway_server.database())
    try:
        if not _throwaway_server.is_migrated:
            call_command("migrate", run_syncdb=True, verbosity=0)
            _throwaway_server.is_migrated = True
        yield _throwaway_server
        connection.close()
        if _throwaway_server.process:
            _throwaway_server.thaw()
        _throwaway_server.start()
        for model in (JobQueueLogEntry, JobQueueEntry, JobQueueCategory, Note):
            model.objects.all().delete()
    finally:
        connection.close()
        connection.settings_dict.update(usual)
