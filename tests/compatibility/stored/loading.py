"""Stores rows through the models of a past migration, which `loaddata` cannot do."""

from django.core.management.color import no_style
from django.db import connection, transaction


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
