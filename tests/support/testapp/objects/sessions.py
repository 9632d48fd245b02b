"""Jobs that say what their process has asked of the database."""

import multiprocessing
import os
from contextvars import ContextVar

from django.db import connection
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from django_jobqueue import codeunit

TENANT = ContextVar("tenant", default="none")
STATEMENTS = []


def count_statements():
    """Those that reach the driver since the last call. The first call starts the count."""
    import psycopg

    usual = psycopg.Cursor.execute
    if usual.__module__ != __name__:

        def execute(cursor, sql, *args, **kwargs):
            STATEMENTS.append(sql)
            return usual(cursor, sql, *args, **kwargs)

        psycopg.Cursor.execute = execute
    count = len(STATEMENTS)
    STATEMENTS.clear()
    return count


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def session_id(_=None):
    return ask("SELECT pg_backend_pid()" if connection.vendor == "postgresql" else "SELECT CONNECTION_ID()")


@codeunit("sessions.count")
def count(job):
    if job.parameter_string:
        ask(job.parameter_string)
    return count_statements()


@codeunit("sessions.guarded", permissions=["auth.view_group"])
def guarded(job):
    return job.parameter_string or count_statements()


@codeunit("sessions.owner")
def name_the_owner(job):
    return [job.user.first_name, os.getpid()]


@codeunit("sessions.session")
def name_the_session(job):
    return session_id()


@codeunit("sessions.tenant")
def read_the_tenant(job):
    if job.parameter_string:
        TENANT.set(job.parameter_string)
        connection.close()
    return ask("SELECT name FROM tenant")


@codeunit("sessions.fork")
def fork(job):
    before = session_id() if job.parameter_string else None
    with multiprocessing.get_context("fork").Pool(1) as pool:
        (other,) = pool.map(session_id, [0])
    return other != session_id() and before in (None, session_id())


class UntidyBackend:
    def has_perm(self, user, permission, obj=None):
        ask("CREATE TEMPORARY TABLE checked (n integer)")
        return True


if os.environ.get("SESSIONS_TENANT"):

    @receiver(connection_created)
    def set_up_the_session(connection, **kwargs):
        """It fails on a session that it has set up before."""
        with connection.cursor() as cursor:
            cursor.execute(f"CREATE TEMPORARY TABLE tenant AS SELECT '{TENANT.get()}' AS name")
