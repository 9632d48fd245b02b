from django.db import connection
from django_tenants.utils import schema_context

from django_jobqueue import codeunit


def note_schema(context):
    context["schema"] = connection.schema_name


def in_schema(run):
    def middleware(job):
        with schema_context(job.context["schema"]):
            return run(job)

    return middleware


@codeunit("tenants.stay")
def stay_in_alpha(job):
    connection.set_schema("alpha")
    connection.cursor().execute("SELECT 1")


@codeunit("tenants.look")
def look(job):
    return [connection.schema_name, job.user.username, job.record.text]
