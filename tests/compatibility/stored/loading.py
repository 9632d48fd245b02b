"""Stores rows through the models of a past migration, which `loaddata` cannot do."""

from contextlib import contextmanager
from datetime import UTC, datetime

import time_machine
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from django_jobqueue.db import transactions
from django_jobqueue.lifecycle import maintenance
from django_jobqueue.models import JobQueueLogEntry

STORED_AT = datetime(2026, 1, 5, 9, tzinfo=UTC)


@transaction.atomic
def load(rows, apps):
    links = []
    with connection.constraint_checks_disabled():
        for row in rows:
            model = apps.get_model(row["model"])
            columns = {"pk": model._meta.pk.to_python(row["pk"])}
            for name, value in row["fields"].items():
                field = model._meta.get_field(name)
                if field.many_to_many:
                    links.append((model, row["pk"], name, value))
                else:
                    columns[field.attname] = None if value is None else field.to_python(value)
            model._base_manager.bulk_create([model(**columns)])
    for model, pk, name, targets in links:
        if targets:
            getattr(model._base_manager.get(pk=pk), name).add(*targets)
    connection.check_constraints()
    with connection.cursor() as cursor:
        models = {apps.get_model(row["model"]) for row in rows}
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


@contextmanager
def migrated_from(migration, rows, django_db_blocker):
    """A test database that held the rows at that migration, and is now at the newest."""
    with django_db_blocker.unblock():
        original = connection.settings_dict["NAME"]
        # Django's public way to make a test database migrates it all the way.
        empty = connection.creation._create_test_db(verbosity=0, autoclobber=True)
        connection.close()
        connection.settings_dict["NAME"] = empty
    try:
        with django_db_blocker.unblock(), time_machine.travel(STORED_AT):
            executor = MigrationExecutor(connection)
            targets = [*executor.loader.graph.leaf_nodes("auth"), ("django_jobqueue", migration)]
            load(rows, executor.migrate(targets).apps)
            call_command("migrate", run_syncdb=True, verbosity=0)
        yield
    finally:
        with django_db_blocker.unblock():
            connection.creation.destroy_test_db(original, verbosity=0)


def recover_the_run_under_way():
    (lapsed,) = JobQueueLogEntry.objects.lapsed()
    with transactions.write():
        maintenance.recover_runs([lapsed.pk])
