import os

_DIRECTORY = os.environ["WAGTAIL_SITE_DIRECTORY"]

SECRET_KEY = "tests"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{_DIRECTORY}/db.sqlite3"}}
MEDIA_ROOT = f"{_DIRECTORY}/media"
STATIC_URL = "/static/"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "taggit",
    "wagtail",
    "wagtail.admin",
    "wagtail.documents",
    "wagtail.search",
    "django_jobqueue",
    "django_q",
]
TASKS = {"default": {"BACKEND": "django_jobqueue.tasks.JobQueueBackend"}}
JOBQUEUE = {"POLL_SECONDS": 0.1}
