"""`django.tasks`, or on Django 5.2 its backport."""

import django

if django.VERSION >= (6,):
    from django.tasks import default_task_backend, signals, task, task_backends
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
else:
    from django_tasks import default_task_backend, signals, task, task_backends
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch

__all__ = [
    "IMMEDIATE",
    "OURS",
    "InvalidTask",
    "TaskResultDoesNotExist",
    "TaskResultMismatch",
    "default_task_backend",
    "signals",
    "task",
    "task_backends",
]

OURS = {"BACKEND": "django_jobqueue.tasks.JobQueueBackend", "QUEUES": ["default", "mail"]}
IMMEDIATE = {"BACKEND": f"{signals.__package__}.backends.immediate.ImmediateBackend"}
