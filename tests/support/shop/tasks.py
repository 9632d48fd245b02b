import os
from importlib import import_module

from django_jobqueue import GiveUp
from django_jobqueue.tasks import _is_available
from tests.support import evidence

if _is_available():
    import django
    from django.dispatch import receiver

    FRAMEWORK = "django.tasks" if django.VERSION >= (6,) else "django_tasks"
    signals, task = import_module(f"{FRAMEWORK}.signals"), import_module(FRAMEWORK).task

    class Shop:
        class Closed(Exception):
            pass

    @task
    def add(a, b=0):
        return a + b

    @task
    async def echo(value):
        return value

    @task(takes_context=True)
    def flaky(context):
        if context.attempt < 3:
            raise Shop.Closed
        return context.task_result.id

    @task
    def misbehave(how):
        match how:
            case "crash":
                os._exit(9)
            case "object":
                return object()
            case "huge":
                return "x" * 2**21
            case "group":
                raise ExceptionGroup("Several", [KeyError(1)])
            case "give up":
                raise GiveUp("No: never.")
            case "quote":
                raise OSError('Remote:\n  File "x.py", line 1\nKeyError: 1')
        try:
            return {}[how]
        except KeyError as error:
            raise ValueError("Unknown") from error

    @receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
    def note_signal(sender, task_result, **kwargs):
        stored = task_result.task.get_result(task_result.id) if sender.supports_get_result else task_result
        facts = {"status": task_result.status, "stored": stored.status, "sender": sender.__name__}
        evidence.note("task", id=task_result.id, **facts)
