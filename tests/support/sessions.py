"""The other sessions on the test's PostgreSQL database."""

from django.db import connection


def count_sessions(condition="TRUE"):
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()"
            f" AND backend_type = 'client backend' AND pid <> pg_backend_pid() AND {condition}"
        )
        return cursor.fetchone()[0]
