"""django-tenants: a job runs in the schema that it was enqueued in, and in no other."""

import pytest
from django.conf import settings
from django.db import connection

from django_jobqueue.models import JobQueueEntry
from tests.support.commands import database_settings
from tests.support.testapp.models import Note

pytestmark = pytest.mark.only_on("postgresql")

ENQUEUE = """
from django.contrib.auth.models import User
from django_tenants.utils import schema_context
from django_jobqueue import enqueue
from tests.support.testapp.models import Note
from tests.support.tenants.jobs import look, stay_in_alpha

owner = User.objects.get()
for schema in ("public", "alpha", "public"):
    enqueue(stay_in_alpha)
    with schema_context(schema):
        enqueue(look, user=owner, record=Note.objects.get())
"""


@pytest.fixture
def project(transactional_db, make_user):
    """Alpha has a user and a note with the same keys as the public ones."""
    make_user("public user")
    Note.objects.create(text="public note")
    with connection.cursor() as cursor:
        cursor.execute("CREATE SCHEMA alpha")
        for table, column, value in (
            ("auth_user", "username", "alpha user"),
            ("testapp_note", "text", "alpha note"),
        ):
            cursor.execute(f"CREATE TABLE alpha.{table} AS SELECT * FROM {table}")
            cursor.execute(f"UPDATE alpha.{table} SET {column} = %s", [value])
    apps = ["django_tenants", *settings.INSTALLED_APPS, "tests.support.tenants"]
    yield {
        "DATABASES": {"default": database_settings(ENGINE="django_tenants.postgresql_backend")},
        "DATABASE_ROUTERS": ["django_tenants.routers.TenantSyncRouter"],
        "INSTALLED_APPS": apps,
        "SHARED_APPS": apps,
        "TENANT_APPS": ["django.contrib.auth", "tests.support.testapp"],
        "TENANT_MODEL": "tenants.Client",
        "TENANT_DOMAIN_MODEL": "tenants.Domain",
    }
    with connection.cursor() as cursor:
        cursor.execute("DROP SCHEMA alpha CASCADE")


@pytest.mark.parametrize(
    ("jobqueue", "second"),
    [
        ({}, ["public", "public user", "public note"]),
        (
            {
                "ENQUEUE_HOOKS": ["tests.support.tenants.jobs.note_schema"],
                "MIDDLEWARE": ["tests.support.tenants.jobs.in_schema"],
            },
            ["alpha", "public user", "alpha note"],
        ),
    ],
    ids=["plain", "with a hook and middleware"],
)
def test_a_tenant_ends_with_its_run_and_the_owner_is_the_public_one(project, manage, burst, jobqueue, second):
    assert manage("shell", "-c", ENQUEUE, overrides=project, jobqueue=jobqueue).wait() == 0
    burst("--workers", 1, overrides=project, jobqueue=jobqueue)
    looks = JobQueueEntry.objects.filter(object_id="tenants.look").order_by("pk")
    public = ["public", "public user", "public note"]
    assert [entry.last_run.result for entry in looks] == [public, second, public]
