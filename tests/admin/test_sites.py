"""Where the console appears, and what it hides."""

import pytest
from django.conf import settings
from django.contrib.admin import AdminSite
from django.contrib.admin import site as admin_site
from django.http import HttpResponse
from django.urls import path

import django_jobqueue.admin
from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.support.testapp.objects.basic import noop

site = AdminSite(name="operations")
django_jobqueue.admin.register(site)
urlpatterns = [path("ops/", site.urls)]

REGISTERED = """
from django.contrib import admin
apps = {model._meta.app_label for model in admin.site._registry}
print("apps:", *sorted(apps & {"django_jobqueue", "django_q"}))
"""


@pytest.mark.urls(__name__)
def test_a_custom_site_has_every_page_and_links_only_to_itself(boss):
    entry, entries = enqueue(noop), "/ops/django_jobqueue/jobqueueentry/"
    for page in ("", "add/", "overview/", f"{entry.pk}/change/"):
        text = boss.get(entries + page).text
        assert "/ops/django_jobqueue/jobqueuelogentry/" in text and 'href="/admin/' not in text
    assert boss.post(f"{entries}{entry.pk}/do/set_on_hold/").url == f"{entries}{entry.pk}/change/"
    assert site.check(None) == []


def test_django_q_is_hidden_in_either_order_unless_the_project_uses_it(manage):
    others = [app for app in settings.INSTALLED_APPS if app != "django_q"]
    cluster = {"orm": "default", "timeout": 10, "retry": 20}
    projects = [
        ({"INSTALLED_APPS": ["django_q", *others]}, "apps: django_jobqueue\n"),
        ({"INSTALLED_APPS": [*others, "django_q"]}, "apps: django_jobqueue\n"),
        ({"Q_CLUSTER": cluster}, "apps: django_jobqueue django_q\n"),
    ]
    for overrides, expected in projects:
        command = manage("shell", "-v0", "-c", REGISTERED, overrides=overrides)
        assert command.wait() == 0
        assert expected in command.output


def test_the_package_works_without_the_admin(manage):
    apps = [app for app in settings.INSTALLED_APPS if app != "django.contrib.admin"]
    script = (
        "import sys, django_jobqueue; from django.template import engines;"
        "engines['django'].from_string('loads every tag library');"
        "print(django_jobqueue.enqueue(('codeunit', 'noop')).status, 'django_jobqueue.admin' in sys.modules)"
    )
    command = manage("shell", "-v0", "-c", script, overrides={"INSTALLED_APPS": apps})
    assert command.wait() == 0
    assert "ready False" in command.output


def test_a_subclass_can_replace_a_page(rf, admin_user):
    class Restricted(django_jobqueue.admin.JobQueueEntryAdmin):
        def export_view(self, request):
            return HttpResponse("Ask the office.")

    routes = {each.name: each for each in Restricted(JobQueueEntry, admin_site).urls}
    request = rf.get("/")
    request.user = admin_user
    assert routes["django_jobqueue_jobqueueentry_export"].callback(request).content == b"Ask the office."
