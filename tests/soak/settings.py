"""For the soak's driver and its runners."""

import json
import os

DATABASES = {"default": json.loads(os.environ["SOAK_DATABASE"])}
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django_jobqueue",
    "django_q",
    "tests.soak.app",
]
SECRET_KEY = "soak"
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
JOBQUEUE = {"LEASE_SECONDS": 3, "SHUTDOWN_GRACE_SECONDS": 1}
