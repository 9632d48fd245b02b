"""Settings for a demonstration on this machine. They are not fit for a server."""

import os
from pathlib import Path

import django

#: The database, the reports, the outgoing mail and the EDI inbox.
DATA_DIR = Path(os.environ.get("EXAMPLE_DATA_DIR", Path(__file__).parent / "var"))
DATA_DIR.mkdir(parents=True, exist_ok=True)
EDI_INBOX = DATA_DIR / "edi"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_jobqueue",
    "django_q",
    "rest_framework",  # these two are for the REST API only
    "django_filters",
    "example_project.sales",
    "example_project.closing",
    "example_project.operations",
]

JOBQUEUE = {"WORKERS": 2, "COMMANDS": ["clean_up_edi_log"]}

DEBUG = True
SECRET_KEY = "only-for-the-demo"
ROOT_URLCONF = "example_project.urls"
TEST_RUNNER = "example_project.test_runner.ExampleTestRunner"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "db.sqlite3",
        # Pages can then be read while a job writes.
        "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL"},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "Europe/Berlin"
STATIC_URL = "static/"
MEDIA_ROOT = DATA_DIR / "media"
DEFAULT_FROM_EMAIL = "accounts@example.com"

_MAIL_TO_FILES = "django.core.mail.backends.filebased.EmailBackend"
if django.VERSION >= (6, 1):
    MAILERS = {"default": {"BACKEND": _MAIL_TO_FILES, "OPTIONS": {"file_path": DATA_DIR / "mail"}}}
else:
    EMAIL_BACKEND, EMAIL_FILE_PATH = _MAIL_TO_FILES, DATA_DIR / "mail"

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_jobqueue.middleware.WriteLockMiddleware",  # for SQLite only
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

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"alert": {"format": "%(asctime)s  ALERT    %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}},
    "handlers": {"alerts": {"class": "logging.StreamHandler", "formatter": "alert"}},
    "loggers": {
        "example_project.operations.alerts": {"handlers": ["alerts"]},
        # A line per request would bury the queue's lines in the demo's terminal.
        "django.server": {"level": "ERROR"},
    },
}
