import os
from typing import Any

from django.db.backends.signals import connection_created
from django.db.models.signals import post_save

from django_jobqueue import Job, codeunit
from django_jobqueue.models import JobQueueEntry

from .stamps import stamp


@codeunit("noop")
def noop(job: Job) -> None:
    stamp()


@codeunit("fresh", fresh_process=True)
def fresh(job: Job) -> None:
    stamp()


@codeunit("fail")
def fail(job: Job) -> None:
    stamp()
    raise RuntimeError("As planned.")


def alert(instance: JobQueueEntry, **kwargs: Any) -> None:
    if instance.is_final_failure() and instance.object_number > 50000:
        raise AssertionError("No object of the benchmark has such a number.")


def count_statements(connection: Any, **kwargs: Any) -> None:
    def counted(execute: Any, *arguments: Any) -> Any:
        stamp()
        return execute(*arguments)

    connection.execute_wrappers[:] = [counted]


if "BENCH_NO_RECEIVER" not in os.environ:
    post_save.connect(alert, JobQueueEntry)
if "BENCH_COUNT_STATEMENTS" in os.environ:
    connection_created.connect(count_statements)
