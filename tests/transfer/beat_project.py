"""A project with the real django-celery-beat: `python beat_project.py TASKS_AS_JSON START`.

Prints its dumpdata, and when beat's own entries say that each task is due during a year.
"""

import io
import json
import sys
from datetime import datetime, timedelta

import django
import time_machine
from celery import Celery
from django.conf import settings
from django.core.management import call_command
from django.db import connection

SCHEDULES = ("crontab", "interval", "clocked", "solar")


def due_times(task, app, start):
    from django_celery_beat.schedulers import ModelEntry

    runs, now = [], start
    with time_machine.travel(now, tick=False) as clock:
        entry = ModelEntry(task, app=app)
        while now < start + timedelta(days=365) and entry.model.enabled:
            clock.move_to(now)
            is_due, seconds = entry.is_due()
            if is_due:
                runs.append(now.isoformat())
                entry = next(entry)
            else:
                # Beat looks every few seconds. Looking often only near a run gives the same times.
                now += timedelta(seconds=max(seconds - 7200, min(seconds, 1800), 1))
    return runs


def main(tasks, start):
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    settings.configure(
        INSTALLED_APPS=["django_celery_beat"], DATABASES={"default": database}, TIME_ZONE="UTC"
    )
    django.setup()
    app = Celery(broker="memory://")
    from django_celery_beat import models

    with connection.schema_editor() as editor:
        for model in django.apps.apps.get_models():
            editor.create_model(model)
    with time_machine.travel(start, tick=False):
        for name, fields in tasks.items():
            for kind in fields.keys() & SCHEDULES:
                fields[kind] = getattr(models, f"{kind.title()}Schedule").objects.create(**fields[kind])
            models.PeriodicTask.objects.create(**{"name": name, "task": "noop", **fields})
    dump = io.StringIO()
    call_command("dumpdata", "django_celery_beat", stdout=dump)
    compared = models.PeriodicTask.objects.filter(name__regex="^(same|differs) ")
    print(
        json.dumps(
            {"dump": dump.getvalue(), "runs": {task.name: due_times(task, app, start) for task in compared}}
        )
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), datetime.fromisoformat(sys.argv[2]))
