"""Steps that run inside the project, through `manage.py shell`."""

from datetime import datetime, timedelta

from django.core.management import call_command
from django.db import transaction
from django.test import Client
from django_q.models import Task
from django_q.tasks import async_task

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from tests.scenarios.awkward.jobs import hire, whoami
from tests.scenarios.awkward.models import Person
from tests.support.waiting import wait_for, wait_for_status


def set_up_and_run_with_own_workers():
    for alias in ("default", "queue"):
        call_command("migrate", database=alias, verbosity=0)
    call_command("check", fail_level="WARNING")
    ann = Person.objects.create(email="ann@example.com", is_staff=True, is_superuser=True)
    async_task("math.floor", 1.5)
    with transaction.atomic("queue"):
        enqueue(whoami, user=ann)
        transaction.set_rollback(True, "queue")
    now, hired = enqueue(whoami, user=ann), enqueue(hire, max_attempts=2)
    later = enqueue(whoami, user=ann, earliest_start=datetime.now() + timedelta(minutes=30))
    hourly = enqueue(whoami, user=ann, recurring=True, minutes_between_runs=60)
    call_command("run_jobqueue", "--burst", "--workers", "2")

    assert JobQueueEntry.objects.count() == 4
    assert now.last_run.result == [str(ann.pk), True]
    assert abs(now.last_run.started_at - datetime.now()) < timedelta(minutes=5)
    assert (hired.last_run.status, later.last_run, hourly.log_entries.count()) == ("success", None, 1)
    assert list(Person.objects.filter(is_staff=False).values_list("email")) == [("attempt2@example.com",)]
    assert not Task.objects.exists(), "The project's own task is its own cluster's business."

    client = Client()
    client.force_login(ann)
    assert client.get(f"/admin/django_jobqueue/jobqueueentry/{now.pk}/change/").status_code == 200
    response = client.post(f"/api/jobqueue/entries/{hourly.pk}/run-once/")
    assert response.status_code < 300, response.content
    wait_for(lambda: hourly.last_run.status == "success" and hourly.last_run.trigger == "run_once")


def run_beside_the_projects_own_tasks():
    entry = enqueue(whoami, user=Person.objects.get(is_staff=True))
    wait_for_status(entry, "finished", 60)
    wait_for(Task.objects.exists)
    assert [(task.func, task.result) for task in Task.objects.all()] == [("math.floor", 1)]
