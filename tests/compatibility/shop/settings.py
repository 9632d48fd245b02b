import json
import os

SECRET_KEY = "tests"
USE_TZ = True
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django_jobqueue", "django_q", "shop"]
# Nothing is sent: the scheme names no service.
JOBQUEUE = {"POLL_SECONDS": 0.1, "ALERT_URLS": ["nowhere://secret"]}
