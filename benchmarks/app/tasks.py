"""The job in each queue's own words, and `submit()`, which enqueues one."""

from collections.abc import Callable
from functools import partial

from django.conf import settings

from ..queues import HUEY, OURS
from .stamps import stamp

submit: Callable[[], object]


def noop() -> None:
    stamp()


if settings.QUEUE == OURS and not hasattr(settings, "TASKS_ON_OURS"):
    from django_jobqueue import enqueue

    submit = partial(enqueue, ("codeunit", "noop"))
elif settings.QUEUE == HUEY:
    from huey.contrib.djhuey import task

    submit = task()(noop)
elif settings.QUEUE == "Procrastinate":
    from procrastinate.contrib.django import app

    submit = app.task(noop).defer
elif settings.QUEUE == "django-q2":
    from django_q.tasks import async_task

    submit = partial(async_task, "benchmarks.app.tasks.noop")
else:
    from django.tasks import task

    noop = task(noop)
    submit = noop.enqueue
