"""System checks: mistakes in the set-up, reported at start-up, before a job fails on them."""

import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.files.storage import FileSystemStorage
from django.core.management import get_commands
from django.db import router
from django.utils.module_loading import import_string

from . import db, registry
from .arguments import signature
from .conf import OPTIONS, ROUTE_OPTIONS, setting
from .db import checks as database_checks
from .lifecycle import validation
from .models import JobQueueCategory
from .models.report_storage import private_storage

_CODE_LENGTH = JobQueueCategory._meta.pk.max_length or 0


def _error(number: int, message: str, hint: str | None = None) -> checks.Error:
    return checks.Error(message, hint=hint, id=f"django_jobqueue.E{number:03}")


@checks.register("django_jobqueue")
def check_set_up(**kwargs: object) -> list[checks.CheckMessage]:
    # The later checks read the settings, so they run only if those are valid.
    return [*_settings(), *_apps(), *database_checks.of_vendor()] or [
        *_commands(),
        *_dotted_paths(),
        *_one_database(),
        *_query_cache(),
        *_object_defaults(),
        *_signatures(),
    ]


@checks.register(checks.Tags.database)
def check_server(databases: Sequence[str] | None = None, **kwargs: object) -> list[checks.CheckMessage]:
    is_asked = db.alias() in (databases or ())
    return list(database_checks.of_server()) if is_asked and not any(_settings()) else []


def _settings() -> Iterator[checks.Error]:
    given = getattr(settings, "JOBQUEUE", {})
    if not isinstance(given, dict):
        yield _error(1, "The JOBQUEUE setting must be a dict.")
        return
    for key, value in given.items():
        if key not in OPTIONS:
            close = get_close_matches(str(key).upper(), OPTIONS, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(OPTIONS)}."
            yield _error(2, f"JOBQUEUE has no key {key!r}.", hint)
        elif not OPTIONS[key].accepts(value):
            shown = "" if key in ("ALERT_URLS", "ALERT_ROUTES", "MONITOR_TOKEN") else f", not {value!r}"
            yield _error(3, f"JOBQUEUE[{key!r}] must be {OPTIONS[key].expected}{shown}.")
        elif key == "ALERT_ROUTES":
            for code, route in value.items():
                yield from _route(code, route)


def _route(code: object, route: object) -> Iterator[checks.Error]:
    """A URL is a secret, and may have been put anywhere by mistake, so only a valid code is quoted."""
    hint = 'For example: {"FINANCE": {"emails": ["cfo@example.com"], "urls": []}}'
    if (
        not isinstance(code, str)
        or not 0 < len(code) <= _CODE_LENGTH
        or code != code.strip()
        or "://" in code
    ):
        yield _error(3, "Each key of JOBQUEUE['ALERT_ROUTES'] must be the code of a category.", hint)
        return
    name = f"JOBQUEUE['ALERT_ROUTES'][{code!r}]"
    if not isinstance(route, dict) or route.keys() - ROUTE_OPTIONS.keys():
        yield _error(3, f"{name} must be a dict with no other keys than 'emails' and 'urls'.", hint)
        return
    for key, value in route.items():
        if not ROUTE_OPTIONS[key].accepts(value):
            yield _error(3, f"{name}[{key!r}] must be {ROUTE_OPTIONS[key].expected}.", hint)


def _apps() -> Iterator[checks.Error]:
    for name in ("django_q", "django.contrib.auth", "django.contrib.contenttypes"):
        if not apps.is_installed(name):
            yield _error(4, f"django_jobqueue needs {name!r} in INSTALLED_APPS.")


def _commands() -> Iterator[checks.Error]:
    for name in setting("COMMANDS"):
        if name not in get_commands():
            yield _error(5, f"JOBQUEUE['COMMANDS'] lists {name!r}, which is not a management command.")


def _dotted_paths() -> Iterator[checks.Error]:
    for key in ("MIDDLEWARE", "ENQUEUE_HOOKS"):
        for path in setting(key):
            try:
                import_string(path)
            except ImportError as error:
                yield _error(6, f"JOBQUEUE[{key!r}] lists {path!r}, which cannot be imported: {error}")


def _one_database() -> Iterator[checks.Error]:
    home = db.alias()
    related = (apps.get_model(settings.AUTH_USER_MODEL), apps.get_model("contenttypes.ContentType"))
    for model in (*related, *apps.get_app_config("django_jobqueue").get_models()):
        if (other := router.db_for_write(model)) != home:
            yield _error(
                7,
                f"{model._meta.label} is routed to {other!r}, but the job queue's entries to {home!r}.",
                "The queue's tables must share one database with users and content types.",
            )


def _query_cache() -> Iterator[checks.Error]:
    """django-cachalot cannot see all of the queue's writes, and no queryset can opt out of it."""
    if not apps.is_installed("cachalot"):
        return
    cachalot = import_string("cachalot.settings.cachalot_settings")
    is_cachable = import_string("cachalot.utils.is_cachable")
    own = apps.get_app_config("django_jobqueue").get_models(include_auto_created=True)
    is_on = cachalot.CACHALOT_ENABLED and db.alias() in cachalot.CACHALOT_DATABASES
    if is_on and any(is_cachable(model._meta.db_table) for model in own):
        yield _error(
            11,
            "django-cachalot caches the job queue's tables, so entries would show an old status.",
            'Add to the settings: CACHALOT_UNCACHABLE_APPS = ["django_jobqueue"]',
        )


def _object_defaults() -> Iterator[checks.Error]:
    for obj in registry.all_objects():
        try:
            validation.check_defaults(obj.defaults)
        except ValidationError as error:
            yield _error(8, f"The defaults of {obj.name} are wrong: {validation.as_text(error)}")


def _signatures() -> Iterator[checks.CheckMessage]:
    for obj in registry.all_objects():
        for problem in signature.problems(obj):
            hint = "Annotate it with a type that can be stored, imported at run time, or give it a default."
            yield _error(12, f"No entry can call the {obj.name}. {problem}", hint)
        if obj.type != "task" and (first := signature.first_parameter_if_not_job(obj)):
            yield checks.Warning(
                f"The {obj.name} gets the job as {first.name!r}, which is annotated as something else.",
                hint="Put `job: Job` before the arguments.",
                id="django_jobqueue.W023",
            )


@checks.register("django_jobqueue")
def check_report_storage(**kwargs: object) -> list[checks.CheckMessage]:
    # Only a warning: the process that checks need not be one that stores reports.
    has_reports = any(obj.type == "report" for obj in registry.all_objects())
    problem = _report_storage_problem() if has_reports else ""
    return [checks.Warning(problem, id="django_jobqueue.W020")] if problem else []


def _report_storage_problem() -> str:
    try:
        storage = private_storage()
    except ImproperlyConfigured as error:
        return str(error)
    if isinstance(storage, FileSystemStorage):
        location = Path(storage.location)
        nearest = next(path for path in (location, *location.parents) if os.access(path, os.F_OK))
        if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
            return f"Reports cannot be written to {location}. Name another place in STORAGES['jobqueue']."
    return ""
