import csv
import json
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from django.contrib.auth.models import User
from django.core import mail
from django.test import TestCase, override_settings
from django.urls import reverse
from django.utils import timezone
from openpyxl import load_workbook

from django_jobqueue import enqueue
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.testing import assert_enqueued, run_due

from ..sales.jobs import aged_receivables, post_invoices, send_invoice, send_reminders
from ..sales.models import Customer, EdiLogLine, Invoice


class SalesTests(TestCase):
    def setUp(self):
        self.inbox = Path(self.enterContext(TemporaryDirectory()))
        self.enterContext(override_settings(EDI_INBOX=self.inbox, MEDIA_ROOT=self.inbox / "media"))
        self.customer = Customer.objects.create(number="C1", name="Café am Markt", email="cafe@example.com")
        # Declared entries exist in the test database too. Each test lets only its own job run.
        for entry in JobQueueEntry.objects.all():
            entry.set_on_hold()

    def invoice(self, overdue_days, amount=100, posted=True):
        today = timezone.localdate()
        return Invoice.objects.create(
            number=f"I{overdue_days}",
            customer=self.customer,
            amount=amount,
            due_on=today - timedelta(overdue_days),
            posted_on=today if posted else None,
        )

    def test_an_invoice_is_sent_ten_minutes_after_the_request(self):
        invoice = self.invoice(0, amount="12.50")
        self.client.force_login(User.objects.create_superuser("clerk"))
        asked = self.client.post(f"/invoices/{invoice.pk}/send/", {"cc": "ap@example.com"})
        assert_enqueued(send_invoice, parameters={"invoice": invoice, "cc": ["ap@example.com"]})
        page = self.client.get(reverse("admin:sales_invoice_change", args=[invoice.pk]))
        self.assertContains(page, ">Ready</span>")
        self.assertEqual(run_due(timedelta(minutes=9)), [])
        run_due(timedelta(minutes=1))
        self.assertEqual(mail.outbox[0].recipients(), ["cafe@example.com", "ap@example.com"])
        self.assertEqual(self.client.get(asked["Location"]).json(), {"amount": "12.50"})

    def test_a_reminder_waits_for_the_grace_and_is_sent_once(self):
        self.invoice(overdue_days=5)
        self.invoice(overdue_days=6)
        enqueue(send_reminders)
        enqueue(send_reminders)
        self.assertEqual([run.result for run in run_due()], [{"sent": 1}, {"sent": 0}])
        self.assertEqual([message.subject for message in mail.outbox], ["Reminder: invoice I6"])

    def test_the_edi_import_sets_bad_files_aside_and_then_goes_idle(self):
        good = {"number": "W1", "customer": "C1", "amount": "9.90", "due_on": "2027-01-31"}
        (self.inbox / "good.json").write_text(json.dumps(good))
        (self.inbox / "stranger.json").write_text(json.dumps({**good, "number": "W2", "customer": "C9"}))
        (self.inbox / "torn.json").write_text('{"number": ')
        entry = JobQueueEntry.objects.get(key="sales.edi")
        entry.set_status_to_ready()
        results = [run.result for run in run_due(advance=60)]
        self.assertEqual(results, [{"imported": 1, "rejected": 2}, {"imported": 0, "rejected": 0}])
        self.assertEqual(JobQueueEntry.objects.get(key="sales.edi").status, "on_hold_inactive")
        self.assertEqual(Invoice.objects.get().number, "W1")
        self.assertIn("customer", EdiLogLine.objects.get(file_name="stranger.json").problem)

    def test_the_admin_posts_in_the_background_and_only_once(self):
        self.invoice(overdue_days=0, amount=250, posted=False)
        clerk = User.objects.create_superuser("clerk")
        self.client.force_login(clerk)
        action = {"action": "post_in_background", "_selected_action": [self.customer.pk]}
        for _ in range(2):
            self.client.post(reverse("admin:sales_customer_changelist"), action)
        assert_enqueued(post_invoices, user=clerk, record=self.customer, category="POSTING")
        self.assertEqual([run.result for run in run_due()], [{"posted": 1}, {"posted": 0}])
        self.assertEqual(Customer.objects.get().sales, 250)

    def test_the_clean_up_keeps_new_lines_and_problems(self):
        EdiLogLine.objects.create(file_name="old")
        EdiLogLine.objects.create(file_name="old problem", problem="Not JSON")
        EdiLogLine.objects.update(received_at=timezone.now() - timedelta(31))
        EdiLogLine.objects.create(file_name="new")
        JobQueueEntry.objects.get(key="sales.edi_log").run_now()
        (run,) = run_due()
        self.assertEqual(run.output.strip(), "Log lines deleted: 1.")
        self.assertCountEqual(map(str, EdiLogLine.objects.all()), ["old problem", "new"])

    def test_receivables_are_aged_as_the_request_page_says(self):
        for overdue_days, amount in [(0, 1), (1, 2), (10, 4), (11, 8), (31, 16)]:
            self.invoice(overdue_days, amount)
        self.invoice(overdue_days=2, amount=1000, posted=False)
        enqueue(aged_receivables, parameters={"period_days": 10}, report_output_type="csv")
        (run,) = run_due()
        with run.report.file.open() as file:
            (row,) = csv.DictReader(file.read().decode("utf-8-sig").splitlines())
        self.assertEqual(
            row,
            {
                "No.": "C1",
                "Customer": "Café am Markt",
                "Not due": "1.00",
                "1-10 days": "6.00",
                "11-20 days": "8.00",
                "21-30 days": "0.00",
                "Over 30 days": "16.00",
                "Balance": "31.00",
            },
        )

    def test_the_aged_receivables_say_what_they_cover(self):
        self.invoice(overdue_days=1, amount=1200)
        self.invoice(overdue_days=40, amount=34)
        enqueue(aged_receivables, report_output_type="xlsx")
        (run,) = run_due()
        with run.report.file.open() as file:
            table, options = load_workbook(file)
        self.assertEqual(list(table.values)[-1], ("Total", None, 0, 1200, 34, 0, 0, 1234))
        options = dict(options.values)
        self.assertEqual((options["As of"].date(), options["Customers"]), (timezone.localdate(), "All"))
