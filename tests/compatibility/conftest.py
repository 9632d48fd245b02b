import pytest
from django.db import connection

from tests.support.commands import database_settings


@pytest.fixture
def empty_database(django_db_setup, django_db_blocker, tmp_path):
    """The settings of a new database, which the test's connection uses meanwhile."""
    usual = connection.settings_dict["NAME"]
    is_file = connection.vendor == "sqlite"
    name = str(tmp_path / "shop.sqlite3") if is_file else f"{usual}_shop"

    def execute(sql):
        if not is_file:
            with connection.cursor() as cursor:
                cursor.execute(sql)

    def use(database):
        connection.close()
        connection.settings_dict["NAME"] = database

    with django_db_blocker.unblock():
        execute(f"CREATE DATABASE {name}")
        use(name)
        yield database_settings()
        use(usual)
        execute(f"DROP DATABASE {name}")
