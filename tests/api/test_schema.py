import json
import os
import subprocess
import sys

import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema
from hypothesis import HealthCheck, Phase, given, seed
from hypothesis import settings as hypothesis_settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from django_jobqueue.api.openapi import document
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory
from django_jobqueue.urls import urlpatterns
from tests.support.batches import make_batch
from tests.support.commands import ROOT
from tests.support.rows import make_entry, make_notification, make_report, make_run

#: Per operation and mode. Raise it for a deeper search.
EXAMPLES = int(os.environ.get("JOBQUEUE_TEST_EXAMPLES", 5))


def test_the_schema_is_valid_and_made_without_a_warning(api, settings):
    GENERATOR_STATS.reset()
    own = api.get("schema/").json()
    validate_schema(own)
    settings.REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}
    of_the_project = SchemaGenerator().get_schema(public=True)
    assert json.loads(json.dumps(of_the_project["paths"], default=str)) == own["paths"]
    assert not GENERATOR_STATS


def test_the_urls_import_with_no_extra_installed():
    script = """
import sys
sys.modules.update(dict.fromkeys(
    "drf_spectacular prometheus_client holidays apprise openpyxl xlsxwriter fpdf yaml uritemplate".split()))
import django; django.setup()
from types import SimpleNamespace
from django.urls import resolve
from rest_framework.test import APIRequestFactory, force_authenticate
for name in ("schema", "metrics"):
    request = APIRequestFactory().get(f"/api/jobqueue/{name}/")
    force_authenticate(request, SimpleNamespace(is_authenticated=True, is_active=True, has_perm=bool))
    response = resolve(request.path, "tests.api.urls").func(request)
    print(response.status_code, response.data["detail"])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "501 This needs the openapi extra: pip install 'drf-spectacular>=0.28'",
        "501 This needs the metrics extra: pip install 'prometheus-client>=0.20'",
    ], done.stderr


@pytest.fixture
def application(db):
    """The real WSGI stack, inside the test's transaction."""
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (signals.request_started, signals.request_finished):
        signal.connect(close_old_connections)


@pytest.mark.timeout(900)
def test_schemathesis_finds_no_error_and_no_answer_outside_the_schema(root, application):
    entry = make_entry(user=root, recurring=True, minutes_between_runs=5)
    existing = {
        "entries": {"id": str(entry.pk)},
        "batches": {"id": str(make_batch(1).pk)},
        "logs": {"id": make_run(entry, cause="exception").pk},
        "notifications": {"id": make_notification(user=root, entry=entry).pk},
        "reports": {"id": make_report(user=root).pk},
        "categories": {"code": JobQueueCategory.objects.create(code="POST").pk},
        "calendars": {"code": JobQueueCalendar.objects.create(code="HQ").pk},
        "objects": {"object_type": "codeunit", "object_id": "api.dunning"},
    }
    schema = schemathesis.openapi.from_dict(
        json.loads(json.dumps(document(urlpatterns, "/api/jobqueue/"), default=str))
    )
    schema.app = application
    checks = [status_code_conformance, content_type_conformance, response_schema_conformance]
    statuses = set()

    def attempt(case):
        if isinstance(case.body, dict) and "object_id" in case.body:
            case.body |= {"object_type": "codeunit", "object_id": "noop"}
        with transaction.atomic():
            response = case.call(headers={"Authorization": "Basic cm9vdDpyb290"})
            transaction.set_rollback(True)
        statuses.add(response.status_code)
        # With no dispatcher, health/ rightly answers 503.
        case.validate_response(response, checks=checks + [not_a_server_error] * ("health" not in case.path))

    for operation in (result.ok() for result in schema.get_all_operations()):
        keys = {"path_parameters": existing[operation.path.split("/")[3]]} if "{" in operation.path else {}
        takes_input = bool(list(operation.body) or list(operation.query))
        for mode in list(schemathesis.GenerationMode)[: 1 + takes_input]:
            limits = hypothesis_settings(
                max_examples=EXAMPLES if takes_input else 1,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            seed(5)(limits(given(case=operation.as_strategy(generation_mode=mode, **keys))(attempt)))()
    assert statuses >= {200, 201, 204, 400, 409}
