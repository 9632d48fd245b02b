import subprocess
import sys

from tests.support.commands import ROOT

# In a process of its own, because Sentry patches `logging` for good.
SCRIPT = """
import logging, django, sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration
from types import SimpleNamespace as Stub
django.setup()
from django_jobqueue.tasks import listeners
from django_jobqueue.tasks.framework import signals

sentry_sdk.init(
    integrations=[LoggingIntegration(event_level=logging.ERROR)],
    auto_enabling_integrations=False,
    before_send=lambda event, hint: print(event.get("logger")),
)
signals.task_finished.connect(lambda **kwargs: sentry_sdk.capture_message("A receiver's own"), weak=False)
failed = Stub(id="1", status="FAILED", task=Stub(module_path="shop.ship"))
listeners.send_finished(object, failed)
signals.log_task_finished(object, failed)
"""


def test_djangos_line_about_a_failure_is_no_second_event():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    # The receiver's event, then the line as another backend would log it.
    assert ended.stdout.replace("_", ".").split() == ["None", "django.tasks"], ended.stderr
