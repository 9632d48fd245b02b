"""One small project per queue, chosen through the environment."""

import json
import os

from .queues import QUEUES

QUEUE = os.environ["BENCH_QUEUE"]
DATABASES = {"default": {**json.loads(os.environ["BENCH_DATABASE"]), "CONN_MAX_AGE": None}}
SECRET_KEY = "benchmark"
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", *QUEUES[QUEUE].apps, "benchmarks.app"]
globals().update(QUEUES[QUEUE].settings(DATABASES["default"]["NAME"]))

if "BENCH_TASKS" in os.environ:
    TASKS = {"default": {"BACKEND": "django_jobqueue.tasks.JobQueueBackend"}}
    TASKS_ON_OURS = True

if "BENCH_SITE" in os.environ:
    INSTALLED_APPS += [f"django.contrib.{name}" for name in ("admin", "sessions", "messages")]
    INSTALLED_APPS += ["rest_framework", "django_filters"]
    ALLOWED_HOSTS = ["testserver"]
    ROOT_URLCONF = "benchmarks.app.urls"
    STATIC_URL = "/static/"
    MIDDLEWARE = [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ]
    _PROCESSORS = [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ]
    TEMPLATES = [
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": _PROCESSORS},
        }
    ]
