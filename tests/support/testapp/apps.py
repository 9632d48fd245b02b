import gc

from django.apps import AppConfig
from django.conf import settings


class TestAppConfig(AppConfig):
    name = "tests.support.testapp"

    def ready(self):
        # The settings put collections off. Jobs run with Python's usual ones, which skip what is loaded.
        gc.freeze()
        gc.set_threshold(*settings.USUAL_GC_THRESHOLD)
