"""The backend, which registers tasks. `@task` may load this before the models, so they import late."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db.models.signals import post_save
from django.utils.module_loading import autodiscover_modules

from .. import registry
from ..job import Job
from .definition import JobQueueTask, entry_fields_of
from .framework import BaseTaskBackend, InvalidTask, Task, from_backport, known_tasks, task_backends

_SET_BY_THE_TASK = ("object_type", "object_id", "parameters", "priority", "earliest_start", "recurring")

#: They import and call the path that they are given.
_RUN_ANY_CODE = ("wagtail.tasks.delete_file_from_storage_task",)


class JobQueueBackend(BaseTaskBackend):  # type: ignore[misc, unused-ignore]
    """`OPTIONS` holds entry fields for every task that it enqueues."""

    task_class = JobQueueTask
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        if len(task.module_path) > registry.ID_LENGTH:
            raise InvalidTask(f"A task's dotted path can have at most {registry.ID_LENGTH} characters.")
        for name in entry_fields_of(task):
            if name in ("category", "category_id"):
                raise InvalidTask("A task's category is its queue_name.")
            if name in _SET_BY_THE_TASK:
                raise InvalidTask(f"@task cannot set {name!r}, which the backend fills in.")
        _register(task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        from . import lifecycle

        self.validate_task(task)
        return lifecycle.enqueue_task(self, task, args, kwargs)

    def get_result(self, result_id: str) -> Any:
        from . import results

        return results.find(self.alias, result_id)

    def check(self, **kwargs: Any) -> list[Any]:
        return [
            checks.Error(f"TASKS[{self.alias!r}]: {problem}", id="django_jobqueue.E021")
            for problem in self._problems()
        ]

    def _problems(self) -> Iterator[str]:
        if not apps.is_installed("django_jobqueue"):
            yield "The backend needs 'django_jobqueue' in INSTALLED_APPS."
            return
        from ..lifecycle import validation
        from ..models import JobQueueCategory

        for name in self.options:
            if name in _SET_BY_THE_TASK:
                yield f"OPTIONS cannot set {name!r}, which is up to each task."
        try:
            validation.check_defaults(self.options)
        except ValidationError as error:
            yield f"OPTIONS is wrong: {validation.as_text(error)}"
        for queue in sorted(self.queues):
            try:
                JobQueueCategory._meta.pk.clean(queue, None)
            except ValidationError as error:
                yield f"The queue {queue!r} cannot be a category: {validation.as_text(error)}"


def configured_backends() -> list[JobQueueBackend]:
    found = []
    for alias in task_backends:
        # A backend that cannot be loaded is for Django's own check to report.
        with suppress(ImproperlyConfigured):
            found.append(task_backends[alias])
    return [backend for backend in found if isinstance(backend, JobQueueBackend)]


def discover_tasks() -> None:
    if not configured_backends():
        return
    autodiscover_modules("tasks")
    # A task of another backend comes here through `.using(backend=...)`, which a worker never sees.
    packages = tuple(f"{app.name}.tasks." for app in apps.get_app_configs())
    classes = (Task, from_backport("base", "Task") or Task)
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(packages):
            for value in list(vars(module).values()):
                if issubclass(type(value), classes):
                    _register(value)


def _register(task: Any) -> None:
    path = task.module_path
    if path not in known_tasks or known_tasks[path].func is not task.func:
        known_tasks[path] = task
    if registry.find("task", path):
        return

    @wraps(task.func, updated=())
    def run(job: Job) -> Any:
        from . import lifecycle

        return lifecycle.run(job, *_backend_of(path))

    def needs_connection() -> bool:
        from . import lifecycle

        return lifecycle.needs_runs(path, _backend_of(path)[0])

    vars(run)["needs_connection"] = needs_connection
    defaults = {**entry_fields_of(task), "priority": int(task.priority)}
    registry.register(
        registry.RegisteredObject(
            type="task",
            id=path,
            caption=registry.caption_from(task.name),
            function=run,
            defaults=defaults,
            runs_any_code=path in _RUN_ANY_CODE,
        )
    )
    post_save.connect(_on_save, sender="django_jobqueue.JobQueueEntry")


def _on_save(instance: Any, raw: bool, **kwargs: Any) -> None:
    if instance.object_type == "task" and instance.object_id in known_tasks and not raw:
        from . import lifecycle

        if status := lifecycle.ending_status(instance):
            lifecycle.announce_end(instance, status, *_backend_of(instance.object_id))


def _backend_of(path: str) -> tuple[type[JobQueueBackend], str]:
    """The entry does not say which alias enqueued it: the task's own if that is ours, else the first."""
    own = known_tasks[path].backend
    backends = sorted(configured_backends(), key=lambda backend: backend.alias != own)
    return (type(backends[0]), backends[0].alias) if backends else (JobQueueBackend, own)
