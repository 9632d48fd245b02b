"""The test project. Processes that tests start use it too, steered through the environment.

JOBQUEUE_TEST_DATABASE is sqlite (the default), postgresql or mysql. Servers are found through the clients'
own variables: PGHOST, PGPORT and PGUSER; MYSQL_HOST, MYSQL_TCP_PORT and MYSQL_USER.
JOBQUEUE_TEST_REPLICA=1 puts everything behind a replica that raises when the queue reads from it.
JOBQUEUE_TEST_SETTINGS is a JSON object of settings to put on top.
"""

import gc
import json
import os
import tempfile
from pathlib import Path

from tests.support.memory import MEMORY

_ENGINE = os.environ.get("JOBQUEUE_TEST_DATABASE", "sqlite")
# Named after the process, so that several test runs can share a server.
_NAME = f"jobqueue_test_{os.getpid()}"
_SCRATCH = Path(tempfile.gettempdir()) / _NAME
_SQLITE = MEMORY / _NAME if MEMORY else _SCRATCH

DATABASES = {
    "default": {
        "sqlite": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": f"{_SCRATCH}.unused.sqlite3",
            "TEST": {"NAME": f"{_SQLITE}.sqlite3"},
        },
        "postgresql": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": "postgres",
            "TEST": {"NAME": _NAME},
        },
        "mysql": {
            "ENGINE": "django.db.backends.mysql",
            "NAME": "",
            "HOST": os.environ.get("MYSQL_HOST", "127.0.0.1"),
            "PORT": os.environ.get("MYSQL_TCP_PORT", "3306"),
            "USER": os.environ.get("MYSQL_USER", "root"),
            "TEST": {"NAME": _NAME, "CHARSET": "utf8mb4"},
        },
    }[_ENGINE]
}
if os.environ.get("JOBQUEUE_TEST_REPLICA"):
    DATABASE_ROUTERS = ["tests.support.replica.Router"]

SECRET_KEY = "tests"
ALLOWED_HOSTS = ["*"]
USE_TZ = True
TIME_ZONE = "UTC"
ROOT_URLCONF = "tests.urls"
STATIC_URL = "/static/"
MEDIA_ROOT = str(_SCRATCH / "media")
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "django_jobqueue",
    "django_q",
    "example_project.closing",
    "tests.support.testapp",
]

MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

JOBQUEUE = {"COMMANDS": ["check"], "POLL_SECONDS": 0.1}

globals().update(json.loads(os.environ.get("JOBQUEUE_TEST_SETTINGS", "{}")))

# A quarter of a process's start would go to collections. The test app sets this back when Django is ready.
USUAL_GC_THRESHOLD = gc.get_threshold()
if "tests.support.testapp" in INSTALLED_APPS:
    gc.set_threshold(200_000)
