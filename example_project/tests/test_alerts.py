from django.test import TestCase

from django_jobqueue import enqueue
from django_jobqueue.testing import entry_change, run_due

from ..operations.alerts import alert_on_final_failure
from ..operations.jobs import send_payments
from ..operations.models import Alert


class WholeCycleTests(TestCase):
    def test_only_the_fifth_attempt_alerts_and_a_later_edit_does_not(self):
        self.enterContext(self.assertLogs("django_jobqueue", "ERROR"))  # each attempt's traceback
        entry = enqueue(send_payments)
        for attempt, wait in enumerate([0, 10, 10, 10], 1):
            run_due(advance=wait)
            self.assertEqual((entry.log_entries.count(), Alert.objects.count()), (attempt, 0))

        with self.assertLogs("example_project.operations.alerts") as logged:
            run_due(advance=10)
        self.assertEqual((entry.log_entries.count(), Alert.objects.count(), len(logged.output)), (5, 1, 1))
        self.assertIn("The bank does not answer.", Alert.objects.get().message)

        entry.refresh_from_db()
        entry.description = "Ask the bank about this"
        entry.save()
        run_due(advance=600)
        self.assertEqual((entry.log_entries.count(), Alert.objects.count()), (5, 1))


class ReceiverTests(TestCase):
    """Calls the receiver with the instance that it would get. No job runs."""

    def alerts_after(self, attempts, was="in_process", object_type="codeunit", object_id="70101"):
        before = {"object_type": object_type, "object_id": object_id, "max_attempts": 5, "status": was}
        alert_on_final_failure(entry_change(before=before, after={"status": "error", "attempts": attempts}))
        return Alert.objects.count()

    def test_attempts_one_to_four_are_silent_and_five_is_not(self):
        self.assertEqual([self.alerts_after(attempts) for attempts in range(1, 6)], [0, 0, 0, 0, 1])

    def test_saving_a_failed_entry_again_is_silent(self):
        self.assertEqual(self.alerts_after(5, was="error"), 0)

    def test_only_codeunits_above_50000_alert(self):
        self.assertEqual(self.alerts_after(5, object_id="50000"), 0)
        self.assertEqual(self.alerts_after(5, object_id="billing.reminders"), 0)
        self.assertEqual(self.alerts_after(5, object_type="report"), 0)
        self.assertEqual(self.alerts_after(5, object_id="50001"), 1)
